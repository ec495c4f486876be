import { TriangleAlert, Undo2 } from "lucide-react";
import type { Card } from "../../protocol/wire";
import { Literal } from "../text/Literal";

/** What each destructive part of the call would lose, and whether Undo would bring that back. */
export function Stakes({ card: { stakes, preview } }: { card: Card }) {
  return (
    <ul className="stakes" aria-label="At stake">
      {stakes.map(({ part, text, undo }, index) => (
        <li key={index} data-undo={undo}>
          {part && part !== preview.body.text && (
            <code className="path">
              <Literal text={part} />
            </code>
          )}
          <p>
            <Literal text={text} />
          </p>
          <strong>
            {undo ? <Undo2 /> : <TriangleAlert />} {undo ? "Undo covers this" : "Undo does not cover this"}
          </strong>
        </li>
      ))}
    </ul>
  );
}
