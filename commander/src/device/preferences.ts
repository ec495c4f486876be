// Small texts that this browser remembers: drafts and choices. An empty text is not stored.
import { createStore } from "zustand/vanilla";

const PREFIX = "pulse/";

function stored(): Record<string, string> {
  const entries = Object.entries(localStorage).filter(([key]) => key.startsWith(PREFIX));
  return Object.fromEntries(entries.map(([key, value]) => [key.slice(PREFIX.length), value]));
}

export const preferences = createStore<Record<string, string>>(stored);

export function remember(key: string, value: string): void {
  preferences.setState({ [key]: value });
  try {
    if (value) localStorage.setItem(PREFIX + key, value);
    else localStorage.removeItem(PREFIX + key);
  } catch {
    // Storage is full. The text still lasts as long as the page.
  }
}

export const NEW_TASK_DRAFT = "draft/new";
export const FAN_DRAFT = "draft/fan";
export const LOW_DATA = "low-data";
/** `session` may also be a group. */
export const draftKey = (machine: string, session: string): string => `draft/${machine}/${session}`;

/** Where a card's note and answers are kept, and why the last answer to it was refused. */
export function cardKeys(machine: string, { id, digest }: { id: string; digest: string }) {
  const card = draftKey(machine, `card/${id}`);
  // Answers belong to the questions as they were asked.
  return { note: `${card}/note`, answers: `${card}/${digest}`, refusal: `${card}/refusal` };
}

export function forgetDrafts(machine: string): void {
  for (const key of Object.keys(stored())) if (key.startsWith(draftKey(machine, ""))) remember(key, "");
}
