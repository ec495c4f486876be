import { expect, test } from "vitest";
import { mentionAt, pathFrom, withMention } from "./mentions";

/** `|` is the caret. */
function complete(typed: string, path: string) {
  const text = typed.replace("|", "");
  const mention = mentionAt(text, typed.indexOf("|"));
  if (!mention) return null;
  const [next, caret] = withMention(text, mention, path);
  return [mention.query, `${next.slice(0, caret)}|${next.slice(caret)}`];
}

test.each([
  ["@|", "a.py", ["", "@a.py |"]],
  ["see @ma|in now", "src/main.py", ["ma", "see @src/main.py |now"]],
  ["@ma|", "main.c++", ["ma", '@"main.c++" |']],
  ["@|", "日本語", ["", '@"日本語" |']],
  ["see @a|", "a#b.txt", ["a", "see `a#b.txt` |"]],
  ["@C|", "C#/", ["C", "@C#/|"]],
  ["@C#/|", "C#/a.cs", ["C#/", "`C#/a.cs` |"]],
  ["@say|", 'say "hi".txt', ["say", '`say "hi".txt` |']],
  ["@my|", "my notes/", ["my", '@"my notes/|']],
  ['@"my notes/|', "my notes/a.md", ["my notes/", '@"my notes/a.md" |']],
  ['@"my notes/a.md" and|', "x", null],
  ["ada@example|", "x", null],
  ["@a.py |", "x", null],
])("%s", (typed, path, expected) => expect(complete(typed, path)).toEqual(expected));

test("a path outside the agent's folder stays whole", () => {
  expect(["/p/app/a", "/p/apple"].map((path) => pathFrom("/p/app", path))).toEqual(["a", "/p/apple"]);
});
