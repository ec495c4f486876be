// What kind of device this is, and how the app gets onto its home screen.
import { createStore } from "zustand/vanilla";

interface InstallPrompt extends Event {
  prompt(): Promise<unknown>;
}

const agent = navigator.userAgent;
// An iPad calls itself a Mac.
const isIpad = /iPad/.test(agent) || (/Macintosh/.test(agent) && navigator.maxTouchPoints > 1);

export const isIos = isIpad || /iPhone/.test(agent);

export const isInstalled = (): boolean => matchMedia("(display-mode: standalone)").matches;

/** On iOS only the Home Screen app gets notifications, and it shares no keys with the browser. */
export const needsInstalling = (): boolean => isIos && isSecureContext && !isInstalled();

/** With a manifest that has no `start_url`, an app starts at the address that it was installed from: the link. */
export function chooseManifest(): void {
  const carriesLink = needsInstalling() && location.hash.startsWith("#pair=");
  const name = carriesLink ? "from-link.webmanifest" : "manifest.webmanifest";
  document.querySelector("link[rel=manifest]")?.setAttribute("href", name);
}

export function deviceName(): string {
  if (isIos) return isIpad ? "iPad" : "iPhone";
  if (/Android/.test(agent)) return /Mobile/.test(agent) ? "Android phone" : "Android tablet";
  return `${/Mac|Windows|Linux/.exec(agent)?.[0] ?? "Web"} browser`;
}

export const installOffer = createStore<{ offer: InstallPrompt | null }>(() => ({ offer: null }));

export function watchInstallOffer(): void {
  addEventListener("beforeinstallprompt", (event) => {
    event.preventDefault();
    installOffer.setState({ offer: event as InstallPrompt });
  });
}
