import { expect, test, vi } from "vitest";
import type { JournalEvent } from "../protocol/types";
import { Feed, PAGE, WINDOW } from "./feed";

const run = (first: number, last: number) =>
  Array.from(
    { length: Math.max(0, last - first + 1) },
    (_, index) => ({ seq: first + index }) as JournalEvent,
  );

async function open(last: number) {
  const laptop = { first: 1, last };
  const feed = new Feed("s", {
    lastSeq: () => laptop.last,
    resume: () => {},
    async page({ after, before }) {
      const all = run(laptop.first, laptop.last);
      if (typeof after === "number") return all.filter(({ seq }) => seq > after).slice(0, PAGE);
      return all.filter(({ seq }) => seq < (before ?? Number.POSITIVE_INFINITY)).slice(-PAGE);
    },
  });
  await feed.showLatest();
  return { feed, laptop, held: () => feed.store.getState().events };
}

test.each([
  { stored: run(90, 100), asked: [], held: run(90, 100) },
  { stored: run(90, 95), asked: [95], held: run(90, 100) },
  { stored: run(1, 5), asked: [undefined], held: run(81, 100) },
  { stored: run(90, 120), asked: [undefined], held: run(81, 100) },
])(
  "stored events show at once, and only what is missing is fetched (%#)",
  async ({ stored, asked, held }) => {
    const page = vi.fn(async ({ after }: { after?: number | null }) => run((after ?? 80) + 1, 100));
    const feed = new Feed("s", { lastSeq: () => 100, resume: () => {}, page });
    void feed.open(stored);
    expect(feed.store.getState().events).toEqual(stored);
    await vi.waitFor(() => expect(feed.store.getState().events).toEqual(held));
    expect(page.mock.calls.map(([range]) => range.after)).toEqual(asked);
  },
);

test("repeated and overlapping batches add each event once", async () => {
  const { feed, held } = await open(3);
  for (const batch of [run(2, 5), run(4, 5), run(5, 6)]) feed.receive(batch);
  expect(held()).toEqual(run(1, 6));
});

test("a skipped event is paged from the laptop, in order", async () => {
  const { feed, laptop, held } = await open(3);
  laptop.last = 700;
  feed.receive(run(700, 700));
  expect(held()).toEqual(run(1, 3));
  await vi.waitFor(() => expect(held()).toEqual(run(1, 700)));
});

test("far behind, it jumps to the newest", async () => {
  const { feed, laptop, held } = await open(3);
  laptop.last = 9000;
  feed.catchUp();
  await vi.waitFor(() => expect(held()).toEqual(run(9001 - PAGE, 9000)));
});

test.each([
  { isReadingBack: false, pages: 2, first: 96 },
  { isReadingBack: true, pages: 19, first: 1 },
])("when pages come cut short, it jumps to the newest unless that is being read (%#)", async (wanted) => {
  let last = 5;
  const page = vi.fn(async ({ after }: { after?: number | null }) =>
    run((after ?? 95) + 1, (after ?? 95) + 5),
  );
  const feed = new Feed("s", { lastSeq: () => last, resume: () => {}, page });
  await feed.open(run(1, 5));
  feed.isReadingBack = wanted.isReadingBack;
  last = 100;
  feed.catchUp();
  await vi.waitFor(() => expect(feed.store.getState().events).toEqual(run(wanted.first, 100)));
  expect(page).toHaveBeenCalledTimes(wanted.pages);
});

test("events that the laptop has dropped leave no hole", async () => {
  const { feed, laptop, held } = await open(3);
  Object.assign(laptop, { first: 50, last: 60 });
  feed.catchUp();
  await vi.waitFor(() => expect(held()).toEqual(run(50, 60)));
});

test("all history can be paged, both ways, through a bounded window", async () => {
  const { feed, held } = await open(5000);
  const check = () => {
    expect(held().length).toBeLessThanOrEqual(WINDOW + PAGE);
    expect(held()).toEqual(run(held()[0]?.seq ?? 0, held().at(-1)?.seq ?? 0));
  };
  while (feed.store.getState().hasOlder) await feed.loadOlder().then(check);
  expect(held()[0]?.seq).toBe(1);
  expect(feed.cursor()).toBeNull();
  while (!feed.store.getState().atEnd) await feed.loadNewer().then(check);
  expect(feed.cursor()).toBe(5000);
});

test("a full window drops its start, unless that is being read", async () => {
  const [following, reading] = [await open(1), await open(1)];
  reading.feed.isReadingBack = true;
  for (let seq = 2; seq < 3000; seq += 100)
    for (const { feed } of [following, reading]) feed.receive(run(seq, seq + 99));
  expect(following.held().at(-1)?.seq).toBe(3001);
  expect(reading.held()[0]?.seq).toBe(1);
  for (const { held } of [following, reading]) expect(held().length).toBeLessThan(WINDOW + 2 * PAGE);
});

test("the last place asked for wins", async () => {
  const { feed, held } = await open(5000);
  await Promise.all([feed.reveal(1000), feed.reveal(300)]);
  expect(held().at(-1)?.seq).toBe(300);
});

test("an older page that is asked for during a catch-up arrives, and so does the catch-up", async () => {
  const { feed, laptop, held } = await open(500);
  laptop.last = 510;
  feed.catchUp();
  await feed.loadOlder();
  await vi.waitFor(() => expect(held()).toEqual(run(501 - 2 * PAGE, 510)));
});
