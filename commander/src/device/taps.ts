// Goes where a tapped notification leads. The service worker leaves that in storage.
import type { MachineRegistry } from "../link/registry";
import { LAST_TAP, tapStorage } from "../link/worker-storage";

/** A tap that opened no page must not take over a later visit. */
const FRESH_MS = 60_000;

async function follow(registry: MachineRegistry): Promise<void> {
  const [tap] = await tapStorage.all();
  if (!tap) return;
  await tapStorage.remove(LAST_TAP);
  if (Date.now() - tap.at >= FRESH_MS) return;
  const { machine, card } = tap.push ?? {};
  const view = registry.store.getState().machines.find(({ id }) => id === machine);
  if (card?.sealed) view?.link.showPushed(card.sealed);
  location.hash = tap.href;
}

/** Resolves once the tap that opened the page, if any, has been followed. */
export function watchTaps(registry: MachineRegistry): Promise<void> {
  const look = () => follow(registry).catch(console.warn);
  navigator.serviceWorker?.addEventListener("message", look);
  // A page that iOS had suspended may miss the message.
  document.addEventListener("visibilitychange", () => document.hidden || look());
  return look();
}
