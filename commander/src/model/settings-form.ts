// A session's `Config` as the text in a form, and back.
import type { Config } from "../protocol/wire";

export type ConfigField = keyof Config;
export type Edits = Partial<Record<ConfigField, string>>;

export function fieldText(config: Config, field: ConfigField): string {
  const value = config[field];
  return Array.isArray(value) ? value.join(", ") : String(value ?? "");
}

export const toolNames = (text: string): string[] => text.split(/[\s,]+/).filter(Boolean);

function fieldValue(field: ConfigField, text: string): Config[ConfigField] {
  if (field === "allow_tools" || field === "deny_tools") return toolNames(text);
  if (field === "auto_accept_edits") return text === "true";
  if (text.trim() === "") return null;
  return field === "max_turns" || field === "max_budget_usd" ? Number(text) : text;
}

/** Only the fields that differ, so that a change made elsewhere to another field stands. */
export function changesTo(config: Config, edits: Edits): Partial<Config> {
  const changed = (Object.entries(edits) as [ConfigField, string][])
    .map(([field, text]) => [field, fieldValue(field, text)] as const)
    .filter(([field, value]) => JSON.stringify(value) !== JSON.stringify(config[field]));
  return Object.fromEntries(changed);
}
