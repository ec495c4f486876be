import { expect, test } from "vitest";
import { journal, text } from "./samples";
import { patternOf } from "./search";
import { buildTimeline, condense, flatten, pathTo, splitQueue } from "./timeline";

const keys = (items: { key: string }[]) => items.map(({ key }) => key);

test("pieces of a reply join, and stand before the call that they introduce", () => {
  const items = buildTimeline(
    journal(
      { type: "tool_call", id: "t" },
      { type: "text", id: "a", text: "Let me ", before: "t" },
      { type: "text", id: "a", text: "look." },
    ),
  );
  expect(items).toMatchObject([{ text: "Let me look." }, { key: "tool:t" }]);
});

test("a call takes its decision and result, and one without a result settles with its turn", () => {
  const items = buildTimeline(
    journal(
      { type: "tool_call", id: "a" },
      { type: "tool_call", id: "b" },
      { type: "decision", call: "a", outcome: "approved" },
      { type: "tool_result", id: "a", status: "ok" },
      { type: "turn_end" },
      { type: "tool_call", id: "c" },
    ),
  );
  expect(items).toMatchObject([
    { decision: { outcome: "approved" }, result: { status: "ok" } },
    { settled: true },
    { type: "turn_end" },
    { settled: false },
  ]);
});

test("mail shows once, with its latest status, where the agent took it up", () => {
  const items = buildTimeline(
    journal(
      { type: "mail", id: "m", status: "queued", sender: "iPhone" },
      { type: "text", id: "a", text: "Still on the last task" },
      { type: "prompt", message: "m" },
      { type: "mail", id: "m", status: "delivered", sender: "iPhone" },
    ),
  );
  expect(items).toMatchObject([{ type: "speech" }, { event: { status: "delivered", sender: "iPhone" } }]);
});

test("a subagent's events nest under it, even when its start is outside the window", () => {
  const items = buildTimeline(
    journal(
      { type: "tool_call", id: "t", subagent: "x" },
      { type: "text", id: "a", text: "Meanwhile" },
      { type: "subagent", id: "x", name: "Explore", status: "finished" },
    ),
  );
  expect(items[0]).toMatchObject({ name: "Explore", finished: true });
  expect(flatten(items, new Set()).length).toBe(2);
  expect(flatten(items, new Set(["subagent:x"])).map(({ depth }) => depth)).toEqual([0, 1, 0]);
});

test("condensing folds runs of calls, and an event can still be found inside them", () => {
  const items = condense(
    buildTimeline(
      journal(
        { type: "tool_call", id: "a" },
        { type: "tool_call", id: "b", subagent: "x" },
        { type: "text", id: "s", text: "So" },
        { type: "tool_call", id: "c" },
      ),
    ),
  );
  expect(keys(items)).toEqual(["steps:tool:a", "speech:s", "steps:tool:c"]);
  expect(pathTo(items, 2)).toEqual(["steps:tool:a", "subagent:x", "tool:b"]);
});

test("a query is found as it is shown, whatever its case, spacing and Markdown", () => {
  expect("Run npm\n test (twice)".match(patternOf("`NPM  test` (twice"))).toEqual(["npm\n test (twice"]);
  expect("a+b".match(patternOf("a.b"))).toBeNull();
});

test("thinking that is reported late stands before its reply or call", () => {
  const items = buildTimeline(
    journal(
      { type: "text", id: "a", text: "Hello" },
      { type: "tool_call", id: "t" },
      { type: "thinking", before: "a" },
      { type: "thinking", before: "t" },
    ),
  );
  expect(keys(items)).toEqual(["event:3", "speech:a", "event:4", "tool:t"]);
});

test("a rewind stands before the prompt that revealed it, and marks what it dropped", () => {
  const items = buildTimeline(
    journal(
      { type: "prompt" },
      { type: "prompt" },
      { type: "text", id: "a", text: "Wrong" },
      { type: "prompt" },
      { type: "marker", kind: "rewound", dropped_from: 2, before: 4 },
    ),
  );
  expect(keys(items)).toEqual(["event:1", "event:2", "speech:a", "event:5", "event:4"]);
  expect(keys(items.filter(({ rewound }) => rewound))).toEqual(["event:2", "speech:a"]);
});

test("an interruption is shown once, by the task's summary if there is one", () => {
  const marker = { type: "marker", kind: "interrupted", dropped_from: null, before: null } as const;
  const summary = { type: "turn_end", outcome: "interrupted" } as const;
  const types = (...events: Parameters<typeof journal>) =>
    buildTimeline(journal(...events)).map(({ type }) => type);
  expect([types(marker), types(marker, summary), types(summary, marker)]).toEqual([
    ["marker"],
    ["turn_end"],
    ["turn_end"],
  ]);
});

test("a message is shown once, whichever of the journal and the queue hears of it first", () => {
  const queue = [{ id: "m", text: text("Then lint"), after: true, editable: true, reason: "" }];
  const places = (statuses: ("queued" | "delivered" | "withdrawn")[], listed: typeof queue) => {
    const events = journal(...statuses.map((status) => ({ type: "mail" as const, id: "m", status })));
    const { items, queue } = splitQueue(buildTimeline(events), listed);
    return [items.length, queue.length];
  };
  expect(places([], queue)).toEqual([0, 1]);
  expect(places(["queued", "queued"], queue)).toEqual([0, 1]);
  expect(places(["queued"], [])).toEqual([1, 0]);
  expect(places(["queued", "delivered"], queue)).toEqual([1, 0]);
  expect(places(["queued", "withdrawn"], queue)).toEqual([1, 0]);
});

test("a message that waited for a task stands after it, with its last text", () => {
  const items = buildTimeline(
    journal(
      { type: "mail", id: "m", status: "queued", text: "Lint" },
      { type: "mail", id: "m", status: "queued", text: "Lint and test" },
      { type: "turn_end" },
      { type: "mail", id: "m", status: "delivered", text: "Lint and test" },
    ),
  );
  expect(items).toMatchObject([{ type: "turn_end" }, { event: { text: "Lint and test" } }]);
});
