import { expect, test } from "vitest";
import { folderName } from "./folders";
import { session } from "./samples";

function names(...folders: string[]): string[] {
  const machine = {
    info: { home: "/home/ada", groups: [] },
    sessions: folders.map((cwd) => session({ cwd })),
  };
  return folders.map((folder) => folderName(machine, folder));
}

test("a folder is named with its parent, even when it has no namesake", () => {
  expect(names("/home/ada/code/acme/app", "/home/ada/shop", "/home/ada", "/srv", "/srv/www", "/")).toEqual([
    "acme/app",
    "~/shop",
    "~",
    "/srv",
    "/srv/www",
    "/",
  ]);
});

test("namesakes get as much of their paths as tells them apart", () => {
  expect(
    names("/home/ada/a/old/web/app", "/home/ada/a/new/web/app", "/home/ada/web/app", "/web/app"),
  ).toEqual(["old/web/app", "new/web/app", "~/web/app", "/web/app"]);
});
