// How a search hit is shown.
import type { JournalEvent } from "../protocol/types";

const SOURCES: Partial<Record<JournalEvent["type"], string>> = {
  prompt: "You",
  text: "Agent",
  thinking: "Thinking",
  tool_result: "Result",
  printed: "Result",
  decision: "Decision",
  turn_end: "Summary",
};

export function sourceOf(event: JournalEvent): string {
  if (event.type === "tool_call") return event.tool;
  return event.type === "mail" ? event.sender : (SOURCES[event.type] ?? "Notice");
}

/** Finds a query in a text as it is shown, where Markdown's marks may have gone. */
export function patternOf(query: string): RegExp {
  const literal = (word: string) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&").replace(/\\\*|`/g, "$&?");
  const words = query.trim().split(/\s+/).map(literal);
  return new RegExp(words.join("[*_`]*\\s[\\s*_`]*"), "gi");
}
