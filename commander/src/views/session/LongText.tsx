import { type ReactNode, useContext, useState } from "react";
import type { Text } from "../../protocol/wire";
import { useWholeText } from "../hooks/commands";
import { Sought } from "../text/Marked";
import { useScope } from "./scope";

/** Shows the part of a text that has arrived, says how much is missing, and fetches that on request. */
export function LongText({ start, children }: { start: Text; children(text: string): ReactNode }) {
  const { machine, session } = useScope();
  const [asked, setWanted] = useState(false);
  const wanted = useContext(Sought) !== null || asked;
  const { text, complete, error } = useWholeText(machine.link.channel, session.id, start, wanted);
  return (
    <>
      {children(text)}
      {!complete && (
        <button type="button" className="unfold" disabled={wanted} onClick={() => setWanted(true)}>
          {error ??
            (wanted ? "Loading" : `Truncated. Load all ${start.size.toLocaleString("en")} characters`)}
        </button>
      )}
    </>
  );
}
