// Shows each push, and carries out what is tapped on it.
import { Channel } from "../link/channel";
import { postDecision } from "../link/rest";
import { openKeyValueStore } from "../link/storage";
import { LAST_TAP, type NotificationData, relayStorage, showBadge, tapStorage } from "../link/worker-storage";
import { outcomeText } from "../model/receipts";
import { PulseError } from "../protocol/errors";
import type { Pairing } from "../protocol/pairing";
import type { Card, Push, PushedCard } from "../protocol/wire";
import { pushTitle } from "./titles";

declare const self: ServiceWorkerGlobalScope;

/** A browser ends a worker that takes much longer over a tap. */
const DECIDE_MS = 20_000;

const DENY = { action: "deny", title: "Deny" };
const APPROVE = { action: "approve", title: "Approve" };
const REVIEW = { action: "open", title: "Review" };

function notify(
  title: string,
  data: NotificationData,
  more: NotificationOptions & { actions?: object[]; renotify?: boolean },
): Promise<void> {
  const { body, machine, tag } = data.push;
  return self.registration.showNotification(title, {
    body,
    tag: `${machine}/${tag}`,
    icon: "icon-192.png",
    data,
    ...more,
  });
}

export async function show(push: Push): Promise<void> {
  const actions = push.card ? [DENY, push.card.approvable ? APPROVE : REVIEW] : [];
  // A reminder has the tag of the notification that it replaces, and would otherwise do so without a sound.
  await notify(
    await pushTitle(push).catch(() => push.title),
    { push, at: Date.now() },
    { actions, renotify: true },
  );
  await showBadge(push.machine, push.pending);
}

/** iOS opens the app at its start whatever address it is given (WebKit bug 259212), so the page looks the place up. */
async function open(push: Push): Promise<void> {
  const { machine, session, card } = push;
  const place = card ? `c/${machine}/${card.id}/${session}` : session ? `s/${machine}/${session}` : "";
  const href = `#/${place}`;
  await tapStorage.put(LAST_TAP, { href, at: Date.now(), push }).catch(console.warn);
  const [window] = await self.clients.matchAll({ type: "window", includeUncontrolled: true });
  window?.postMessage("tapped");
  await (window ? window.focus() : self.clients.openWindow(self.registration.scope + href)).catch(
    console.warn,
  );
}

async function decide(
  { push, at }: NotificationData,
  session: string,
  card: PushedCard,
  approve: boolean,
): Promise<Card> {
  const [[relay], pairings] = await Promise.all([
    relayStorage.all(),
    openKeyValueStore<Pairing>("pairings").all(),
  ]);
  const pairing = pairings.find(({ machine }) => machine === push.machine);
  if (!relay || !pairing)
    throw new PulseError("revoked", "This device is no longer paired with that machine.");
  const signal = AbortSignal.timeout(DECIDE_MS);
  const channel = new Channel(pairing, postDecision(relay, pairing, session, signal));
  channel.skew = push.now - at / 1000;
  return channel.call("decide", { session, card: card.id, digest: card.digest, approve }, { signal });
}

export async function act(notification: Notification, action: string): Promise<void> {
  const shown = notification.data as NotificationData;
  const { machine, session, card, pending } = shown.push;
  const approve = action === APPROVE.action && card?.approvable === true;
  if (!session || !card || !(approve || action === DENY.action)) {
    notification.close();
    return open(shown.push);
  }
  // The notification stays and says how far the answer got, since one that vanished would look like success.
  const answer = approve ? "approval" : "denial";
  await notify(`Sending ${answer}`, shown, { silent: true });
  try {
    const { status, by } = await decide(shown, session, card, approve);
    const isOpen = status === "pending" || status === "desk" || status === "sent";
    await notify(isOpen ? `Sent ${answer}` : outcomeText(status, by), shown, { silent: true });
    await showBadge(machine, Math.max(0, pending - 1));
  } catch (error) {
    if (error instanceof PulseError)
      await notify("Your answer was not applied", shown, { body: error.message });
    else
      await notify("Your answer was not confirmed", shown, {
        body: "The laptop did not reply. Open Pulse to check.",
      });
  }
}
