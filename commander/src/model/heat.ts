// The files that a session touched, as a tree.
import type { FileHeat } from "../protocol/wire";
import { relativeTo } from "./format";

const HALF_LIFE_SECONDS = { least: 5, most: 600 };

interface TreeRow {
  key: string;
  name: string;
  depth: number;
  /** Null for a folder. */
  file: FileHeat | null;
  count: number;
  lastAt: number;
}

interface Leaf {
  parts: string[];
  file: FileHeat;
}

/** Maps the time of a touch to 1 at `now`, falling towards 0. A short session cools faster, so that it too shows a range. */
export function heatScale(files: FileHeat[], now: number): (lastAt: number) => number {
  const span = now - Math.min(now, ...files.map((file) => file.last_at));
  const halfLife = Math.min(Math.max(span / 3, HALF_LIFE_SECONDS.least), HALF_LIFE_SECONDS.most);
  return (lastAt) => 0.5 ** (Math.max(0, now - lastAt) / halfLife);
}

/** Folders first. A folder that holds only one folder shares its row, to save width. */
export function fileTree(files: FileHeat[], cwd: string, closed: ReadonlySet<string>): TreeRow[] {
  function level(leaves: Leaf[], prefix: string, depth: number): TreeRow[] {
    const folders = new Map<string, Leaf[]>();
    const rows: TreeRow[] = [];
    for (const { parts, file } of leaves) {
      const [name = "", ...rest] = parts;
      if (rest.length === 0)
        rows.push({ key: file.path, name, depth, file, count: file.count, lastAt: file.last_at });
      else folders.set(name, [...(folders.get(name) ?? []), { parts: rest, file }]);
    }
    return [...[...folders].flatMap(([name, inside]) => folder(`${name}/`, inside, prefix, depth)), ...rows];
  }

  function folder(name: string, inside: Leaf[], prefix: string, depth: number): TreeRow[] {
    const only = inside[0]?.parts[0];
    if (inside.every(({ parts }) => parts.length > 1 && parts[0] === only)) {
      const deeper = inside.map(({ parts, file }) => ({ parts: parts.slice(1), file }));
      return folder(`${name}${only}/`, deeper, prefix, depth);
    }
    const key = prefix + name;
    const count = inside.reduce((sum, { file }) => sum + file.count, 0);
    const lastAt = Math.max(...inside.map(({ file }) => file.last_at));
    return [
      { key, name, depth, file: null, count, lastAt },
      ...(closed.has(key) ? [] : level(inside, key, depth + 1)),
    ];
  }

  const sorted = files.toSorted((a, b) => a.path.localeCompare(b.path));
  return level(
    sorted.map((file) => ({ parts: relativeTo(cwd, file.path).split("/"), file })),
    "",
    0,
  );
}
