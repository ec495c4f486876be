// What the page and the service worker leave for each other. The worker has no socket and no `<meta>` to read.
import type { Push } from "../protocol/wire";
import { openKeyValueStore } from "./storage";

/** The app's own relay. */
export const relayStorage = openKeyValueStore<string>("relay");

/** Where the last tapped notification leads, until a page has gone there. */
export const tapStorage = openKeyValueStore<{ href: string; at: number; push?: Push }>("tap");
export const LAST_TAP = "last";

/** How many things need the user on each machine, as last known to the page or the worker. */
const badgeStorage = openKeyValueStore<number>("badge");

/** A notification's `data`. */
export interface NotificationData {
  push: Push;
  /** When the push arrived, in milliseconds on this device's clock. */
  at: number;
}

export async function showBadge(machine: string, waiting: number): Promise<void> {
  await badgeStorage.put(machine, waiting);
  const total = (await badgeStorage.all()).reduce((sum, count) => sum + count, 0);
  // An app that is not installed has no badge, and some browsers say so by refusing.
  await navigator.setAppBadge?.(total).catch(() => {});
}
