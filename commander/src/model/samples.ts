// Events and sessions for tests. `journal` numbers the events.

import { completeSession } from "../protocol/defaults";
import type { JournalEvent } from "../protocol/types";
import type { Session, Text } from "../protocol/wire";

type Draft = {
  [K in JournalEvent["type"]]: { type: K } & Partial<Extract<JournalEvent, { type: K }>>;
}[JournalEvent["type"]];

export const text = (words: string): Text => ({ text: words, size: words.length, blob: null });

export const journal = (...drafts: Draft[]): JournalEvent[] =>
  drafts.map((draft, index) => ({ seq: index + 1, at: index, subagent: null, ...draft }) as JournalEvent);

export const session = (fields: Partial<Session> = {}): Session =>
  completeSession({
    id: "s",
    agent: "claude",
    title: "",
    cwd: "/home/ada/shop",
    branch: null,
    group: null,
    state: "idle",
    detail: "",
    created_at: 0,
    started_at: 0,
    updated_at: 0,
    last_seq: 0,
    seen_seq: 0,
    ...fields,
  } as Session);
