import { useContext } from "react";
import { count, relativeTo } from "../../model/format";
import { hidesWhenRendered } from "../../model/hidden";
import type { Preview } from "../../protocol/wire";
import { DiffView } from "./DiffView";
import { Literal } from "./Literal";
import { Sought } from "./Marked";
import { Prose } from "./Prose";

const DIFF_LINES = 14;
const SEARCHED_LINES = 1500;

/** What a call will do. Only a diff is ever folded: the danger in a command may be its last word. */
export function PreviewView({ preview, text, cwd }: { preview: Preview; text: string; cwd: string }) {
  const { format, flags } = preview;
  const path = preview.path && relativeTo(cwd, preview.path);
  const isRendered = format === "markdown" && !hidesWhenRendered(text);
  const lines = format === "command" ? text.split("\n").length : 0;
  const foldAt = useContext(Sought) === null ? DIFF_LINES : SEARCHED_LINES;
  return (
    <div className="preview">
      {format !== "diff" && path && preview.path !== text && (
        <p className="path">
          <Literal text={path} />
        </p>
      )}
      {format === "diff" && <DiffView diff={text} path={path} foldAt={foldAt} />}
      {isRendered && <Prose text={text} />}
      {lines > 5 && <p className="hint">{count(lines, "line")}</p>}
      {format !== "diff" && !isRendered && text && (
        <pre className="code" data-format={format}>
          <Literal text={text} />
        </pre>
      )}
      {flags.map((flag) => (
        <p key={flag} className="flag">
          <Literal text={flag} />
        </p>
      ))}
    </div>
  );
}
