// The steps from a pairing link to a paired machine. Only the last one spends the link, or contacts its relay.
import { createStore } from "zustand/vanilla";
import { relay as ownRelay, registry } from "./app";
import { chooseManifest, deviceName, isInstalled, isIos, needsInstalling } from "./device/platform";
import { accepted, isAllowed, reloadToPair } from "./device/policy";
import { preferences, remember } from "./device/preferences";
import { redirect, route } from "./device/route";
import { messageOf, PulseError } from "./protocol/errors";
import { otherRelay, parseLink } from "./protocol/pairing";
import { toast } from "./toasts";

type Step =
  | { step: "enter"; error?: string; retry?: string }
  | { step: "install"; link: string }
  | { step: "confirm"; link: string; relay: string }
  | { step: "busy" };

/** Holds the end of the link that an iOS app was installed from: enough to know it again, too little to use it. */
const START_LINK = "start-link";
const START_LINK_END = 8;

export const pairingStep = createStore<Step>(() => ({ step: "enter" }));

/** `address` is what the address bar shows meanwhile. */
function show(step: Step, address = "#/pair"): void {
  redirect("#/pair");
  history.replaceState(history.state, "", address);
  chooseManifest();
  pairingStep.setState(step, true);
}

function fail(error: unknown, link: string): void {
  const isUnspent = error instanceof PulseError && error.code === "offline";
  show({ step: "enter", error: messageOf(error), retry: isUnspent ? link : undefined });
}

async function exchangeKeys(link: string, relay?: string): Promise<void> {
  show({ step: "busy" });
  try {
    const name = await registry.pair(parseLink(link), deviceName(), relay);
    if (route.getState().page === "pair") redirect("#/");
    pairingStep.setState({ step: "enter" }, true);
    toast("good", `Paired with ${name}`);
  } catch (error) {
    fail(error, link);
  }
}

/** A device that has a machine already has chosen to use Pulse where it is. */
export function pairWith(link: string, skipInstalling = registry.store.getState().machines.length > 0): void {
  try {
    parseLink(link);
    const relay = otherRelay(link, { origin: location.origin, relay: ownRelay });
    const isInUse = registry.store.getState().machines.some((each) => each.link.pairing.relay === relay);
    if (needsInstalling() && !skipInstalling)
      show({ step: "install", link }, relay ? undefined : link.slice(link.indexOf("#")));
    else if (relay && !isInUse) show({ step: "confirm", link, relay });
    else void exchangeKeys(link, relay);
  } catch (error) {
    fail(error, link);
  }
}

export function acceptRelay(link: string, relay: string): void {
  if (isAllowed(relay)) void exchangeKeys(link, relay);
  else reloadToPair(relay, link);
}

export const cancelPairing = (): void => show({ step: "enter" });

/** For a link in the page's address. An iOS app that was installed from one starts there every time. */
export function openLink(link: string): void {
  if (isIos && isInstalled()) {
    const end = link.slice(-START_LINK_END);
    if (preferences.getState()[START_LINK] === end) return;
    remember(START_LINK, end);
  }
  pairWith(link);
}

/** Goes on with the pairing that the page was reloaded for. A question that the user walks away from is dropped. */
export function watchPairing(): void {
  if (accepted) void exchangeKeys(accepted.link, accepted.relay);
  route.subscribe(({ page }) => {
    if (page !== "pair" && pairingStep.getState().step !== "busy")
      pairingStep.setState({ step: "enter" }, true);
  });
}
