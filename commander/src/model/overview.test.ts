import { expect, test } from "vitest";
import type { Card, LastTask, Session } from "../protocol/wire";
import { hasTaskUnderWay, needs } from "./attention";
import { byProject, byStatus, entriesOf, isReviewed, matching, nested, sectionOf } from "./overview";
import { session } from "./samples";

const ended = (outcome: LastTask["outcome"], seen_seq = 0) => ({
  last_task: { outcome, seq: 9, at: 0 },
  seen_seq,
});
const machine = (name: string, ...sessions: Partial<Session>[]) => ({
  id: name,
  name,
  info: {
    home: "/home/ada",
    groups: [{ id: "g", title: "", cwd: "/home/ada/api", sessions: [], max_budget_usd: null }],
  },
  sessions: sessions.map((fields) => session(fields)),
});
const ids = (entries: { session: Session }[]) => entries.map((entry) => entry.session.id);

test.each<[Partial<Session>, string]>([
  [{ state: "waiting", archived: true, helper: true }, "needs"],
  [{ state: "blocked", ...ended("blocked", 9) }, "blocked"],
  [{ state: "failed", ...ended("failed", 9) }, "failed"],
  [{ state: "ended", ...ended("failed") }, "failed"],
  [{ state: "paused", ...ended("paused") }, "paused"],
  [{ state: "idle", ...ended("done", 8) }, "review"],
  [{ state: "stopped", ...ended("stopped") }, "review"],
  [{ state: "idle", ...ended("stopped") }, "failed"],
  [{ state: "background", ...ended("done") }, "review"],
  [{ state: "background", ...ended("done", 9) }, "working"],
  [{ state: "background", ...ended("background") }, "working"],
  [{ state: "stopping", ...ended("done") }, "working"],
  [{ state: "idle", ...ended("done", 9) }, "rest"],
  [{ state: "idle", last_seq: 4 }, "rest"],
  [{ state: "working", helper: true }, "helpers"],
  [{ state: "failed", archived: true, helper: true }, "archived"],
])("%j stands under %s", (fields, kind) => expect(sectionOf(session(fields))).toBe(kind));

test("machines share the sections, and activity does not reorder what is working", () => {
  const sections = byStatus(
    entriesOf([
      machine("desk", { id: "old", state: "working", started_at: 1, updated_at: 99 }, { id: "idle" }),
      machine("mini", { id: "new", state: "working", started_at: 2 }, { id: "stuck", state: "blocked" }),
    ]),
  );
  expect(sections.map(({ title, entries }) => [title, ...ids(entries)])).toEqual([
    ["Blocked", "stuck"],
    ["Working", "new", "old"],
    ["Earlier", "idle"],
  ]);
});

test("a search needs every word, in any field and any case", () => {
  const entries = entriesOf([
    machine(
      "desk",
      { id: "a", title: "Fix (login)", branch: "oauth" },
      { id: "b", agent: "codex", last_words: "Login works.", cwd: "/home/ada/blog" },
    ),
  ]);
  const found = ["LOGIN", "login  codex", "oauth shop", "(login", "ada"].map((query) =>
    ids(matching(entries, query)),
  );
  expect(found).toEqual([["a", "b"], ["b"], ["a"], ["a"], []]);
});

test("projects are told apart, led by the most urgent, and a group's runs belong to its repository", () => {
  const sections = byProject(
    entriesOf([
      machine(
        "desk",
        { id: "run", cwd: "/state/worktrees/1", group: "g" },
        { id: "fork", cwd: "/home/ada/forks/api", state: "failed" },
        { id: "here" },
        { id: "hook", helper: true },
      ),
      machine("mini", { id: "there", state: "blocked" }),
    ]),
  );
  expect(sections.map(({ title, entries }) => [title, ...ids(entries)])).toEqual([
    ["~/shop · mini", "there"],
    ["forks/api", "fork"],
    ["~/api", "run"],
    ["~/shop · desk", "here"],
    ["Helper runs", "hook"],
  ]);
});

test("only what is finished and read is archived in bulk", () => {
  const queue = [{ id: "m" }] as Session["queue"];
  const all = [ended("done", 9), ended("done"), { ...ended("done", 9), queue }, { state: "failed" as const }];
  expect(all.map((fields) => isReviewed(session(fields)))).toEqual([true, false, false, false]);
});

test("cards, dialogs and blocked tasks need the user, and an answered card does not", () => {
  const cards = [
    { session: "a", status: "pending" },
    { session: "b", status: "sent" },
  ] as Card[];
  const { sessions } = machine(
    "desk",
    { id: "a", state: "waiting" },
    { id: "c", state: "waiting", dialog: { text: "", since: 0, modal: true } },
    { id: "d", state: "blocked" },
    { id: "e", state: "paused" },
  );
  expect(needs({ cards, sessions })).toEqual(["a", "c", "d"]);
});

test("a job that outlives its task is no task to wait for", () => {
  expect(hasTaskUnderWay(session({ state: "background", ...ended("background") }))).toBe(true);
  expect(hasTaskUnderWay(session({ state: "background", ...ended("done") }))).toBe(false);
});

test("an asked session stands under its parent, which takes on its need for the user", () => {
  const laptop = machine(
    "laptop",
    { id: "other", state: "working" },
    { id: "asker", state: "idle" },
    { id: "old", parent: "asker", started_at: 1 },
    { id: "new", parent: "asker", started_at: 2, state: "working" },
    { id: "inner", parent: "new", state: "waiting" },
    { id: "orphan", parent: "deleted" },
  );
  const [asker, ...rest] = nested(entriesOf([laptop]));
  expect([asker?.session.id, asker?.kind, ids(rest)]).toEqual(["asker", "needs", ["other", "orphan"]]);
  expect(asker?.asked?.map(({ session, asked }) => [session.id, ids(asked ?? [])])).toEqual([
    ["new", ["inner"]],
    ["old", []],
  ]);
});
