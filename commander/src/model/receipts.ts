// The words for what the laptop has confirmed.
import type { Card, Decision, Session } from "../protocol/wire";
import { baseName, count } from "./format";

const OUTCOME_NAMES: Record<Decision["outcome"], string> = {
  approved: "Approved",
  denied: "Denied",
  expired: "Expired unanswered",
  withdrawn: "No longer needed",
  passed: "Let through",
};

export function outcomeText(outcome: Decision["outcome"], by: string | null): string {
  const hasAuthor = outcome !== "expired" && outcome !== "withdrawn";
  return OUTCOME_NAMES[outcome] + (hasAuthor && by ? ` by ${by}` : "");
}

export function cardSubject({ kind, tool, preview, questions }: Card): string {
  if (kind === "plan") return "The plan";
  if (kind === "question") return questions[0]?.text ?? "The question";
  return preview.format === "command"
    ? preview.body.text.slice(0, 120)
    : `${tool} ${baseName(preview.path ?? "")}`;
}

/** A stop of all answers with the sessions in which it stopped something. A stop of one answers with that one. */
export function stopText(sessions: Session[], isOfAll: boolean): string {
  const stopped = sessions.filter(({ state }) => isOfAll || state === "stopping" || state === "stopped");
  if (stopped.length === 0) return "Nothing was running";
  const verb = stopped.some(({ state }) => state === "stopping") ? "Stopping" : "Stopped";
  return `${verb} ${count(stopped.length, "session")}`;
}
