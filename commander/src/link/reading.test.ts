import { afterEach, beforeEach, expect, test, vi } from "vitest";
import { session } from "../model/samples";
import type { Channel } from "./channel";
import { REPORT_MS, Reading, WORKING_REPORT_MS } from "./reading";

beforeEach(() => vi.useFakeTimers());
afterEach(() => vi.useRealTimers());

/** A laptop on which every event is a command. `known` is the page's copy of the session, which may lag. */
function setUp(events: number) {
  const laptop = { last: events, seen: 0, alert: 0 };
  const known = session({ last_seq: events });
  async function call(kind: string, args: { after?: number | null; sessions?: { s: number } }) {
    if (kind === "seen") laptop.seen = args.sessions?.s ?? 0;
    const after = args.after ?? laptop.seen;
    return { after, command_count: laptop.last - after, file_count: 0, failure_count: 0, decision_count: 0 };
  }
  const reading = new Reading(
    { call } as Pick<Channel, "call">,
    "s",
    () => known,
    () => laptop.alert,
  );
  return {
    laptop,
    reading,
    known,
    missed: () => reading.store.getState().digest?.command_count,
    happen(more: number) {
      laptop.last += more;
      known.last_seq = laptop.last;
    },
    async look() {
      const looking = new AbortController();
      void reading.look(looking.signal);
      await vi.advanceTimersByTimeAsync(0);
      return () => looking.abort();
    },
  };
}

const wait = () => vi.advanceTimersByTimeAsync(2 * REPORT_MS);

test("what happened during a lock is shown, though the page had not heard of it, and is kept current", async () => {
  const { laptop, missed, happen, look } = setUp(0);
  (await look())();
  laptop.last = 3;
  await look();
  expect(missed()).toBe(3);
  happen(2);
  await wait();
  expect([missed(), laptop.seen]).toEqual([5, 5]);
});

test("nothing is reported as seen while the user is away", async () => {
  const { laptop, happen, look } = setUp(1);
  (await look())();
  happen(4);
  await wait();
  expect(laptop.seen).toBe(1);
});

test("while the agent works, reports are rare, but an alert, the end and leaving are reported at once", async () => {
  const { laptop, known, happen, look } = setUp(1);
  known.state = "working";
  const leave = await look();
  happen(1);
  await wait();
  expect(laptop.seen).toBe(1);
  await vi.advanceTimersByTimeAsync(WORKING_REPORT_MS);
  expect(laptop.seen).toBe(2);

  laptop.alert = 3;
  await wait();
  expect(laptop.seen).toBe(3);
  happen(2);
  known.state = "idle";
  await wait();
  expect(laptop.seen).toBe(4);
  happen(1);
  leave();
  expect(laptop.seen).toBe(5);
});

test("what the user watched is not news, even if the laptop was not told in time", async () => {
  const { laptop, missed, happen, look } = setUp(0);
  const leave = await look();
  happen(2);
  leave();
  laptop.seen = 0;
  await look();
  happen(1);
  await wait();
  expect(missed()).toBeUndefined();
});

test("a digest outlasts an absence with no news, but not its dismissal", async () => {
  const { reading, missed, happen, look } = setUp(2);
  (await look())();
  await look();
  expect(missed()).toBe(2);
  reading.dismiss();
  happen(1);
  await wait();
  expect(missed()).toBeUndefined();
});
