import { Undo2 } from "lucide-react";
import { useSheets } from "../files/sheets";
import { useScope } from "./scope";

/** For a call that the gate passed. Undo works by turns, so this says how much more it takes back. */
export function UndoPassed({ turn }: { turn: number }) {
  const { undone } = useScope().session.checkpoints;
  const { open } = useSheets();
  if (undone.includes(turn)) return <p className="hint">Turn {turn} was undone.</p>;
  return (
    <div className="line undo-passed">
      <button type="button" className="quiet" onClick={() => open({ kind: "undo", turn })}>
        <Undo2 /> Undo
      </button>
      <span className="hint">Takes back all of turn {turn}</span>
    </div>
  );
}
