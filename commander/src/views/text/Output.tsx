import { type CSSProperties, memo } from "react";
import { type Style, styledOutput } from "../../model/output";
import { CopyButton } from "./CopyButton";

/** More elements than this would stall a phone, so such an output stays plain. */
const MAX_RUNS = 20_000;

/** A program chose its colours for a terminal that it never saw, so each is drawn towards this theme's ink. */
const readable = (colour: string): string =>
  colour.startsWith("rgb") ? `color-mix(in oklab, ${colour} 35%, var(--ink))` : `var(--ansi-${colour})`;

const cssOf = ({ fg, bg, bold, italic, underline, struck }: Style): CSSProperties => ({
  color: bg ? "var(--ink)" : fg && readable(fg),
  background: bg && `color-mix(in oklab, ${readable(bg)} 22%, transparent)`,
  fontWeight: bold ? 700 : undefined,
  fontStyle: italic ? "italic" : undefined,
  textDecoration: struck ? "line-through" : underline ? "underline" : undefined,
});

/** What a command printed, in its colours. */
export const Output = memo(function Output({ text }: { text: string }) {
  const runs = styledOutput(text);
  const plain = runs.map((run) => run.text).join("");
  return (
    <div className="with-copy">
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it */}
      <pre className="code output" tabIndex={0}>
        {runs.length > MAX_RUNS
          ? plain
          : runs.map((run, index) => (
              <span key={index} style={cssOf(run.style)}>
                {run.text}
              </span>
            ))}
      </pre>
      <CopyButton text={plain} label="Copy output" />
    </div>
  );
});
