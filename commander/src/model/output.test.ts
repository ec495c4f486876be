import { expect, test } from "vitest";
import { plainOutput, styledOutput } from "./output";

test("colours, links and redrawn lines are reduced to their text", () => {
  const printed = "\x1b[1;32mready\x1b[0m at \x1b]8;;http://a\x1b\\a\x1b]8;;\x07\r\n\n10%\r\x1b[2K90%\r";
  expect(plainOutput(printed)).toBe("ready at a\n\n90%");
});

test("colour codes become styles, which last until they are switched off", () => {
  const printed = "\x1b[1;31ma\x1b[22mb\x1b[38;5;196;44mc\x1b[38:2::1:2:3md\x1b[39;49;92me\x1b[mf";
  expect(styledOutput(printed)).toEqual([
    { text: "a", style: { bold: true, fg: "red" } },
    { text: "b", style: { fg: "red" } },
    { text: "c", style: { fg: "rgb(255 0 0)", bg: "blue" } },
    { text: "d", style: { fg: "rgb(1 2 3)", bg: "blue" } },
    { text: "e", style: { fg: "green" } },
    { text: "f", style: {} },
  ]);
});
