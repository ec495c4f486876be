import type { AuditEntry } from "../protocol/wire";

/** Each decision by itself, and each run of passed calls as one list, so that those cannot bury the decisions. */
export function gatherPassed(entries: AuditEntry[]): (AuditEntry | AuditEntry[])[] {
  const rows: (AuditEntry | AuditEntry[])[] = [];
  for (const entry of entries) {
    const last = rows.at(-1);
    if (entry.outcome !== "passed") rows.push(entry);
    else if (Array.isArray(last)) last.push(entry);
    else rows.push([entry]);
  }
  return rows;
}
