// The ends of the conversations that were opened last, so that they open again at once, and offline.
import type { JournalEvent } from "../protocol/types";
import type { Session } from "../protocol/wire";
import type { LargeStore } from "./storage";

export const MAX_CONVERSATIONS = 20;
const MAX_EVENTS = 200;
export const MAX_CHARACTERS = 200_000;

export interface StoredConversation {
  key: string;
  /** A session that was deleted and came back has the same id, and numbers its events anew. */
  createdAt: number;
  savedAt: number;
  events: JournalEvent[];
}

type SessionName = Pick<Session, "id" | "created_at">;

const keyOf = (device: string, session: string): string => `${device}/${session}`;

function lastThatFit(events: JournalEvent[]): JournalEvent[] {
  const last = events.slice(-MAX_EVENTS);
  let room = MAX_CHARACTERS;
  const tooFar = last.findLastIndex((event) => {
    room -= JSON.stringify(event).length;
    return room < 0;
  });
  return last.slice(tooFar + 1);
}

export class Conversations {
  constructor(private readonly storage: LargeStore<StoredConversation>) {}

  async read(device: string, session: SessionName): Promise<JournalEvent[]> {
    const stored = await this.storage.get(keyOf(device, session.id));
    return stored?.createdAt === session.created_at ? stored.events : [];
  }

  async save(device: string, session: SessionName, events: JournalEvent[]): Promise<void> {
    const key = keyOf(device, session.id);
    await this.storage.put(key, {
      key,
      createdAt: session.created_at,
      savedAt: Date.now(),
      events: lastThatFit(events),
    });
    if ((await this.storage.keys()).length <= MAX_CONVERSATIONS) return;
    const newestFirst = (await this.storage.all()).sort((a, b) => b.savedAt - a.savedAt);
    await Promise.all(newestFirst.slice(MAX_CONVERSATIONS).map((old) => this.storage.remove(old.key)));
  }

  /** Deletes every conversation but these. */
  async keepOnly(listed: { device: string; session: string }[]): Promise<void> {
    const kept = new Set(listed.map(({ device, session }) => keyOf(device, session)));
    const gone = (await this.storage.keys()).filter((key) => !kept.has(key));
    await Promise.all(gone.map((key) => this.storage.remove(key)));
  }
}
