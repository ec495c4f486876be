import { useState } from "react";
import { redirect } from "../../device/route";
import type { MachineView } from "../../link/registry";
import type { Group, Kept } from "../../protocol/wire";
import { useCommand } from "../hooks/commands";
import { Sheet } from "../shell/Sheet";
import { DiscardSheet } from "./DiscardSheet";
import { MergeStatus, useMerge } from "./merging";

interface Props {
  machine: MachineView;
  group: Group;
  /** The session to keep. Null keeps none. */
  session: string | null;
  onClose(): void;
}

interface OutcomeProps extends Pick<Props, "machine" | "session"> {
  kept: Kept;
  /** The user was asked about uncommitted work first. */
  afterWarning: boolean;
}

/** The laptop's report, and the offer to merge the run that was kept. */
function Outcome({ machine, session, kept, afterWarning }: OutcomeProps) {
  const { plan, busy, button } = useMerge(machine, session, kept.merge);
  const leave = () => redirect("#/");

  // Merge is on the side that Cancel had, so that a double tap on the question before does not merge.
  const footer = button && (
    <div className="choices" data-reversed={!afterWarning}>
      <button type="button" className="button" disabled={busy} onClick={leave}>
        Not now
      </button>
      {button}
    </div>
  );
  return (
    <Sheet title="The group has ended" onClose={leave} footer={footer}>
      {plan?.state !== "merged" && <p className="verbatim">{kept.report}</p>}
      {plan && <MergeStatus plan={plan} />}
      {button && (
        <p className="hint">
          To merge it later, open its session, or run <code>pulse group merge {session?.slice(0, 8)}</code>
        </p>
      )}
    </Sheet>
  );
}

/** Ends a group. The sheet stays open afterwards, to show the outcome. */
export function KeepSheet({ machine, group, session, onClose }: Props) {
  const { busy, run } = useCommand(machine.link.channel, "Nothing was removed");
  const [answer, setAnswer] = useState<Kept | null>(null);
  const [warned, setWarned] = useState(false);
  const nameOf = (id: string) => `run ${group.sessions.indexOf(id) + 1}`;

  async function keep(confirm: string | null) {
    setWarned(confirm !== null);
    setAnswer((await run("keep", { group: group.id, session, confirm })) ?? answer);
  }

  if (answer && answer.unsaved.length === 0)
    return <Outcome machine={machine} session={session} kept={answer} afterWarning={warned} />;
  return (
    <DiscardSheet
      question={session ? `Keep ${nameOf(session)} and discard the rest?` : "Discard every run?"}
      warning={answer}
      busy={busy}
      nameOf={nameOf}
      onDiscard={keep}
      onClose={onClose}
    >
      Discarded runs lose their worktrees.
    </DiscardSheet>
  );
}
