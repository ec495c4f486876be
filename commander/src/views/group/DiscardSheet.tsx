// Asks before worktrees are removed, and again if that would delete work.
import type { ReactNode } from "react";
import { count } from "../../model/format";
import type { Kept } from "../../protocol/wire";
import { Spinner } from "../shell/Empty";
import { Sheet } from "../shell/Sheet";
import { FileList } from "./FileList";

interface Props {
  question: string;
  /** The laptop's answer to the first yes, if it has found such work. */
  warning: Kept | null;
  busy: boolean;
  nameOf(session: string): string;
  onDiscard(confirm: string | null): void;
  onClose(): void;
  children: ReactNode;
}

export function DiscardSheet({ question, warning, busy, nameOf, onDiscard, onClose, children }: Props) {
  // The two buttons swap sides, so that a double tap on the first question backs out of the second.
  const footer = (
    <div className="choices" data-reversed={warning !== null}>
      <button type="button" className="button" disabled={busy} onClick={onClose}>
        Cancel
      </button>
      <button
        type="button"
        className={warning ? "button danger" : "button primary"}
        disabled={busy}
        onClick={() => onDiscard(warning?.confirm ?? null)}
      >
        {busy && <Spinner />} {warning ? "Delete that work" : "Continue"}
      </button>
    </div>
  );
  return (
    <Sheet title={warning ? "This work was never committed" : question} onClose={onClose} footer={footer}>
      {!warning && (
        <p>
          {children} A branch that holds commits stays, and you are asked first about work that was not
          committed.
        </p>
      )}
      {warning?.unsaved.map(({ session, files, count: total }) => (
        <FileList
          key={session}
          caption={`${count(total, "file")} in ${nameOf(session)}`}
          files={files}
          total={total}
        />
      ))}
    </Sheet>
  );
}
