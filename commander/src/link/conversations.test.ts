import { expect, test, vi } from "vitest";
import type { JournalEvent } from "../protocol/types";
import { Conversations, MAX_CHARACTERS, MAX_CONVERSATIONS, type StoredConversation } from "./conversations";

function inMemory() {
  const records = new Map<string, StoredConversation>();
  return new Conversations({
    all: async () => [...records.values()],
    keys: async () => [...records.keys()],
    get: async (key) => records.get(key),
    put: async (key, value) => void records.set(key, value),
    remove: async (key) => void records.delete(key),
  });
}

const session = (id: string | number, created_at = 1) => ({ id: String(id), created_at });
const said = (seq: number, text = "") => ({ seq, text }) as JournalEvent;

test("only the end of a large conversation is kept, without a hole", async () => {
  const store = inMemory();
  await store.save("d", session(1), [said(1), said(2, "x".repeat(MAX_CHARACTERS)), said(3), said(4)]);
  expect(await store.read("d", session(1))).toEqual([said(3), said(4)]);
});

test("the conversation that was opened longest ago makes room", async () => {
  vi.useFakeTimers();
  const store = inMemory();
  for (const id of [...Array(MAX_CONVERSATIONS).keys(), 0, "new"]) {
    await store.save("d", session(id), [said(1)]);
    vi.advanceTimersByTime(1);
  }
  vi.useRealTimers();
  const kept = await Promise.all([0, 1, 2, "new"].map((id) => store.read("d", session(id))));
  expect(kept.map((events) => events.length)).toEqual([1, 0, 1, 1]);
});

test("a session that has begun anew under its id does not get the old events", async () => {
  const store = inMemory();
  await store.save("d", session(1), [said(1)]);
  expect(await store.read("d", session(1, 2))).toEqual([]);
});
