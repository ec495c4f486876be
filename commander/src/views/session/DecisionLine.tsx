import { outcomeText } from "../../model/receipts";
import type { Decision } from "../../protocol/wire";

export function DecisionLine({ decision }: { decision: Pick<Decision, "outcome" | "by" | "note"> }) {
  const { outcome, by, note } = decision;
  return (
    <p className="decision" data-outcome={outcome}>
      {outcomeText(outcome, by)}
      {note && `${outcome === "passed" ? "." : ":"} ${note}`}
    </p>
  );
}
