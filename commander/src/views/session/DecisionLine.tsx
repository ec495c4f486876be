import { outcomeText } from "../../model/receipts";
import type { Decision } from "../../protocol/wire";

const QUESTION_TOOLS = ["ask_user", "AskUserQuestion"];

export function DecisionLine({ decision }: { decision: Pick<Decision, "outcome" | "by" | "note" | "tool"> }) {
  const { outcome, by, note, tool } = decision;
  const isAnswer = outcome === "approved" && QUESTION_TOOLS.includes(tool);
  return (
    <p className="decision" data-outcome={outcome}>
      {isAnswer ? `Answered by ${by}` : outcomeText(outcome, by)}
      {note && `${outcome === "passed" ? "." : ":"} ${note}`}
    </p>
  );
}
