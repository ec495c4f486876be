// Goes where a tapped notification leads. The service worker leaves that in storage.
import { LAST_TAP, tapStorage } from "../link/worker-storage";

/** A tap that opened no page must not take over a later visit. */
const FRESH_MS = 60_000;

async function follow(): Promise<void> {
  const [tap] = await tapStorage.all();
  if (!tap) return;
  await tapStorage.remove(LAST_TAP);
  if (Date.now() - tap.at < FRESH_MS) location.hash = tap.href;
}

export function watchTaps(): void {
  const look = () => follow().catch(console.warn);
  navigator.serviceWorker?.addEventListener("message", look);
  // A page that iOS had suspended may miss the message.
  document.addEventListener("visibilitychange", () => document.hidden || look());
  void look();
}
