// The offer to merge the work in a session's worktree.
import { useState } from "react";
import type { MachineView } from "../../link/registry";
import { count } from "../../model/format";
import type { MergePlan } from "../../protocol/wire";
import { useCommand } from "../hooks/commands";
import { Spinner } from "../shell/Empty";
import { FileList } from "./FileList";

const LISTS = {
  clean: "would change",
  merged: "changed",
  conflicts: "in conflict",
  blocked: "in the way",
  nothing: "",
};

/** `button` merges or checks again. It is null while there is nothing to merge. */
export function useMerge(machine: MachineView, session: string | null, first: MergePlan | null | undefined) {
  const { busy, run } = useCommand(machine.link.channel, "The merge did not go through");
  const [latest, setLatest] = useState<MergePlan | null>(null);
  const plan = latest ?? first;
  if (!session || !plan || plan.state === "merged" || plan.state === "nothing")
    return { plan, busy, button: null };

  const { confirm } = plan;
  const advance = async () =>
    setLatest(
      (await (confirm ? run("merge", { session, confirm }) : run("plan_merge", { session }))) ?? plan,
    );
  const button = (
    <button type="button" className={confirm ? "button primary" : "button"} disabled={busy} onClick={advance}>
      {busy && <Spinner />} {confirm ? "Merge" : "Check again"}
    </button>
  );
  return { plan, busy, button };
}

export function MergeStatus({ plan }: { plan: MergePlan }) {
  const isTroubled = plan.state === "conflicts" || plan.state === "blocked";
  return (
    <>
      <p
        className={isTroubled ? "callout verbatim" : "verbatim"}
        data-tone={plan.state === "conflicts" ? "bad" : undefined}
        role="status"
      >
        <strong>{plan.reason}</strong>
        {plan.confirm && plan.uncommitted > 0 && " Merging commits its changes first."}
      </p>
      {plan.count > 0 && (
        <FileList
          caption={`${count(plan.count, "file")} ${LISTS[plan.state]}`}
          files={plan.files}
          total={plan.count}
        />
      )}
    </>
  );
}
