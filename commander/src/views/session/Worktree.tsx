// Merges the work of a session that has a worktree of its own, and removes that.
import { GitMerge } from "lucide-react";
import { useState } from "react";
import { isRunning } from "../../model/attention";
import type { Kept } from "../../protocol/wire";
import { toast } from "../../toasts";
import { DiscardSheet } from "../group/DiscardSheet";
import { MergeStatus, useMerge } from "../group/merging";
import { useCommand, useQuery } from "../hooks/commands";
import { Awaiting } from "../shell/Empty";
import { Sheet } from "../shell/Sheet";
import { Chip } from "./Chip";
import { useScope } from "./scope";

function MergeSheet({ onRemove, onClose }: { onRemove(): void; onClose(): void }) {
  const { machine, session } = useScope();
  const { data, error } = useQuery(machine.link.channel, "plan_merge", { session: session.id });
  const { plan, busy, button } = useMerge(machine, session.id, data);

  // Remove keeps to the side of Cancel in the question that follows, so that a double tap removes nothing.
  const footer = plan && (
    <div className="choices">
      <button type="button" className="button" disabled={busy} onClick={onRemove}>
        Remove
      </button>
      {button ?? (
        <button type="button" className="button" onClick={onClose}>
          Done
        </button>
      )}
    </div>
  );
  return (
    <Sheet title="Worktree" onClose={onClose} footer={footer}>
      {plan && plan.state !== "merged" && <p className="verbatim">{plan.work}</p>}
      {plan ? <MergeStatus plan={plan} /> : <Awaiting machine={machine} error={error} />}
    </Sheet>
  );
}

function RemoveSheet({ onClose }: { onClose(): void }) {
  const { machine, session } = useScope();
  const { busy, run } = useCommand(machine.link.channel, "Nothing was removed");
  const [warning, setWarning] = useState<Kept | null>(null);

  async function remove(confirm: string | null) {
    const answer = await run("remove_worktree", { session: session.id, confirm });
    if (!answer) return;
    if (answer.unsaved.length > 0) return setWarning(answer);
    toast("good", "Worktree removed");
    onClose();
  }

  return (
    <DiscardSheet
      question="Remove the worktree?"
      warning={warning}
      busy={busy}
      nameOf={() => "the worktree"}
      onDiscard={remove}
      onClose={onClose}
    >
      The session then takes no more messages.
    </DiscardSheet>
  );
}

/** A group's page does this for its runs. */
export function Worktree() {
  const { session } = useScope();
  const [sheet, setSheet] = useState<"merge" | "remove">();
  const close = () => setSheet(undefined);
  return (
    <>
      {session.worktree_of && !session.group && !isRunning(session) && (
        <Chip
          icon={<GitMerge />}
          title="Worktree"
          detail="Merge or remove"
          onOpen={() => setSheet("merge")}
        />
      )}
      {sheet === "merge" && <MergeSheet onRemove={() => setSheet("remove")} onClose={close} />}
      {sheet === "remove" && <RemoveSheet onClose={close} />}
    </>
  );
}
