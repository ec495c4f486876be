// Subscribing to Web Push, and keeping notifications and the badge true while the page is open.
import { createStore } from "zustand/vanilla";
import type { MachineRegistry, MachineView } from "../link/registry";
import { openKeyValueStore } from "../link/storage";
import { type NotificationData, relayStorage, showBadge } from "../link/worker-storage";
import { needs } from "../model/attention";
import { decode, encode } from "../protocol/crypto";
import type { DeviceStatus, Subscription, Switches } from "../protocol/wire";
import { isInstalled, isIos } from "./platform";
import { preferences, remember } from "./preferences";

interface VapidKeys {
  secret: string;
  public: string;
}

const keyStorage = openKeyValueStore<VapidKeys>("push");

/** Holds the endpoint that the machine was last given. */
export const endpointKey = ({ link }: MachineView): string => `push/${link.pairing.device}`;

/** Set once the user has said that they want no notifications from the machine. */
export const declinedKey = ({ link }: MachineView): string => `push-declined/${link.pairing.device}`;

/** By device id: whether the machine's subscription has ended without the user asking for that. */
export const lapses = createStore<Record<string, boolean>>(() => ({}));

const noteLapse = ({ link }: MachineView, hasLapsed: boolean) =>
  lapses.setState({ [link.pairing.device]: hasLapsed });

export function noteStatus(machine: MachineView, { switches }: DeviceStatus): void {
  noteLapse(machine, switches === null && Boolean(preferences.getState()[endpointKey(machine)]));
}

/** Why this page cannot get pushes, if it cannot. */
export function pushUnavailableReason(): string | undefined {
  if (!isSecureContext)
    return "Notifications need HTTPS. Set SIDECAR_NUDGE_URL on the laptop to be notified through a webhook instead.";
  if (isIos && !isInstalled()) return "On iOS, notifications need the app on the Home Screen.";
  if (!("PushManager" in window)) return "This browser has no push notifications.";
  return Notification.permission === "denied"
    ? "Notifications are blocked in this site's settings."
    : undefined;
}

async function vapidKeys(): Promise<VapidKeys> {
  const [held] = await keyStorage.all();
  if (held) return held;
  const pair = await crypto.subtle.generateKey({ name: "ECDSA", namedCurve: "P-256" }, true, ["sign"]);
  const keys = {
    secret: (await crypto.subtle.exportKey("jwk", pair.privateKey)).d as string,
    public: encode(new Uint8Array(await crypto.subtle.exportKey("raw", pair.publicKey))),
  };
  await keyStorage.put("vapid", keys);
  return keys;
}

/** The browser's present subscription, made if there is none. */
async function subscription(): Promise<Subscription> {
  const [keys, { pushManager }] = await Promise.all([vapidKeys(), navigator.serviceWorker.ready]);
  const made = await pushManager.subscribe({
    userVisibleOnly: true,
    applicationServerKey: new Uint8Array(decode(keys.public)),
  });
  const { p256dh = "", auth = "" } = made.toJSON().keys ?? {};
  return { endpoint: made.endpoint, p256dh, auth, vapid_key: keys.secret };
}

/** A browser goes on handing out a subscription that its push service has ended. */
async function dropSubscription(machine: MachineView): Promise<void> {
  const lapsed = preferences.getState()[endpointKey(machine)];
  const held = await (await navigator.serviceWorker.ready).pushManager.getSubscription();
  if (held && held.endpoint === lapsed) await held.unsubscribe();
}

/** Null switches pushes from this machine off. Call it from a tap: the browser may have to ask. */
export async function setPush(
  machine: MachineView,
  switches: Partial<Switches> | null,
): Promise<DeviceStatus> {
  if (
    switches &&
    Notification.permission !== "granted" &&
    (await Notification.requestPermission()) !== "granted"
  ) {
    throw new Error("Notifications were not allowed.");
  }
  if (switches && lapses.getState()[machine.link.pairing.device]) await dropSubscription(machine);
  const wanted = switches && { ...(await subscription()), switches };
  const status = await machine.link.channel.call("subscribe", { subscription: wanted });
  remember(endpointKey(machine), wanted?.endpoint ?? "");
  remember(declinedKey(machine), wanted ? "" : "yes");
  noteLapse(machine, false);
  return status;
}

/** Browsers replace a subscription without notice, and a machine drops one that has lapsed. */
async function renew(machine: MachineView): Promise<void> {
  const registered = preferences.getState()[endpointKey(machine)];
  if (!registered) return;
  if (pushUnavailableReason() || Notification.permission !== "granted") return noteLapse(machine, true);
  const status = await machine.link.channel.call("device", {});
  const present = await subscription().catch(() => null);
  if (present?.endpoint === registered) noteStatus(machine, status);
  else await setPush(machine, status.switches ?? {}).catch(() => noteLapse(machine, true));
}

async function closeEnded(registry: MachineRegistry): Promise<void> {
  // A notification that arrives meanwhile may be of a card that this page has yet to hear of.
  const { machines } = registry.store.getState();
  const asOf = Date.now();
  const registration = await navigator.serviceWorker?.getRegistration();
  for (const notification of (await registration?.getNotifications?.()) ?? []) {
    const { push, at } = notification.data as NotificationData;
    const machine = machines.find(({ id, status }) => id === push.machine && status !== "revoked");
    const hasEnded =
      machine?.status === "live" && push.card && !machine.cards.some(({ id }) => id === push.card?.id);
    if (at < asOf && (!machine || hasEnded)) notification.close();
  }
}

const cardIds = ({ cards }: MachineView): string => cards.map(({ id, status }) => id + status).join();

export function watchNotifications(registry: MachineRegistry, relay: string): void {
  relayStorage.put("url", relay).catch(console.warn);
  const renewAll = () => {
    for (const machine of registry.store.getState().machines)
      if (machine.status === "live") renew(machine).catch(console.warn);
  };
  document.addEventListener("visibilitychange", () => document.hidden || renewAll());
  // The machines share one subscription, so a new one for the machine that saw it lapse ends the others' too.
  lapses.subscribe((now, before) => Object.keys(now).some((id) => before[id] && !now[id]) && renewAll());
  registry.store.subscribe(({ machines }, { machines: earlier }) => {
    for (const { id } of earlier) {
      if (!machines.some((machine) => machine.id === id && machine.status !== "revoked"))
        Promise.all([showBadge(id, 0), closeEnded(registry)]).catch(console.warn);
    }
    for (const machine of machines.filter(({ status }) => status === "live")) {
      const before = earlier.find(({ id, status }) => id === machine.id && status === "live");
      const waiting = needs(machine).length;
      if (!before) renew(machine).catch(console.warn);
      if (before && cardIds(before) === cardIds(machine) && needs(before).length === waiting) continue;
      Promise.all([showBadge(machine.id, waiting), closeEnded(registry)]).catch(console.warn);
    }
  });
}
