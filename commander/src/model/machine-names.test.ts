import { expect, test } from "vitest";
import { nameSuffix, toldApart } from "./machine-names";

const MACHINES = [
  { id: "aaaa1", name: "MacBook" },
  { id: "bbbb2", name: "macbook" },
  { id: "cccc3", name: "Tower" },
];

test("only machines that share a name are marked", () => {
  expect(toldApart(MACHINES).map(({ name }) => name)).toEqual(["MacBook (aaaa)", "macbook (bbbb)", "Tower"]);
});

test("a machine that is no longer paired gets no mark", () => {
  expect(nameSuffix("dddd4", MACHINES)).toBe("");
});
