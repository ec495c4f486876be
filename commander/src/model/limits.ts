// Checks text against the laptop's limits before it is sent, so that the user can still shorten it.
import { LIMITS } from "../protocol/wire";
import { count } from "./format";

const NAMES = {
  answer: "The answer",
  keys: "The text",
  message: "The message",
  name: "The name",
  note: "The note",
  query: "The search text",
  systemPrompt: "The system prompt",
  task: "The task",
  title: "The title",
};

/** Says by how much the text is too long, if it is. */
export function tooLong(field: keyof typeof NAMES, text: string): string | undefined {
  const limit = LIMITS[field];
  if (text.length <= limit) return undefined;
  // The laptop counts code points, and `length` counts an emoji twice.
  const excess = [...text].length - limit;
  if (excess <= 0) return undefined;
  return `${NAMES[field]} is ${count(excess, "character")} too long: the limit is ${limit.toLocaleString("en")}.`;
}
