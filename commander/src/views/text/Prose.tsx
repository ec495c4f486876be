import { memo, type ReactNode } from "react";
import { Boundary } from "../shell/Boundary";
import { preloadable } from "../shell/preloadable";

export const Markdown = preloadable(() => import("./Markdown"));

/** Parsing more than this would stall a phone. */
const MAX_CHARACTERS = 60_000;

/** Markdown, readable as plain text until the renderer has loaded. `children` take the place of that renderer. */
export const Prose = memo(function Prose({ text, children }: { text: string; children?: ReactNode }) {
  const plain = <p className="verbatim">{text}</p>;
  return (
    <div className="prose">
      {text.length > MAX_CHARACTERS ? (
        plain
      ) : (
        <Boundary loading={plain} failed={plain}>
          {children ?? <Markdown text={text} />}
        </Boundary>
      )}
    </div>
  );
});
