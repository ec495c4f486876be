// Lets Back close what lies over a page, the topmost first.
//
// Each layer has a history entry with its page's address. One that is closed in another way leaves its entry behind,
// since going back is asynchronous and would race with a link. The next layer reuses it, or Back passes over it.
import { newId } from "../protocol/crypto";
import { route } from "./route";

interface Entry {
  /** The same for a page's own entry and those of its layers. */
  visit: string;
  depth: number;
}

const layers: { close(): void }[] = [];
let current: Entry | null = history.state;

/** Returns the function to call once the layer has closed, for whatever reason. */
export function closeOnBack(close: () => void): () => void {
  const layer = { close };
  layers.push(layer);
  if (!current) {
    current = { visit: newId(), depth: 0 };
    history.replaceState(current, "");
  }
  if (current.depth < layers.length) {
    current = { ...current, depth: current.depth + 1 };
    history.pushState(current, "");
  }
  return () => layers.splice(layers.indexOf(layer), 1);
}

export function watchBack(): void {
  let address = location.href;
  route.subscribe(() => {
    address = location.href;
  });
  addEventListener("keydown", ({ key }) => key === "Escape" && layers.at(-1)?.close());
  addEventListener("popstate", () => {
    const left = current;
    current = history.state;
    if (!left || current?.visit !== left.visit || current.depth >= left.depth) return;
    // A redirect has changed the address of the upper entry only.
    history.replaceState(current, "", address);
    const top = layers.at(-1);
    if (top) top.close();
    else history.go(-current.depth - 1);
  });
}
