import { flushSync } from "react-dom";
import { createRoot, type Root } from "react-dom/client";
import { registry, relay } from "./app";
import { watchBack } from "./device/back";
import { chooseManifest, watchInstallOffer } from "./device/platform";
import { watchNotifications } from "./device/push";
import { route, watchRoute } from "./device/route";
import { watchShortcuts } from "./device/shortcuts";
import { watchTaps } from "./device/taps";
import { checkForUpdate, registerWorker } from "./device/updates";
import { followViewport } from "./device/viewport";
import { pause } from "./link/relay";
import { openLink, watchPairing } from "./pairing";
import { asFirstFrame } from "./views/cards/layout-stable";
import { App, preloadPages } from "./views/shell/App";
import { Empty } from "./views/shell/Empty";
import "./styles/index.css";

/** The rest of the app is fetched only after the first cards have had the connection to themselves. */
const SETTLE_MS = 2500;
/**
 * How long the start page stays empty, so as to open on a new card and not have it push in under a thumb.
 * The news takes two round trips.
 */
const FIRST_NEWS_MS = 1500;

async function draw(root: Root): Promise<void> {
  const { machines } = registry.store.getState();
  if (route.getState().page === "home" && machines.every(({ cards }) => cards.length === 0)) {
    root.render(<App isOpening />);
    await Promise.race([Promise.all(machines.map(({ link }) => link.greeted)), pause(FIRST_NEWS_MS)]);
  }
  asFirstFrame(() => flushSync(() => root.render(<App />)));
}

function watchConnectivity(): void {
  document.addEventListener("visibilitychange", () => {
    if (document.visibilityState === "visible") registry.wake();
    else registry.save();
  });
  addEventListener("online", () => registry.wake());
  addEventListener("offline", () => registry.wake());
}

function watchForUpdates(): void {
  registerWorker();
  document.addEventListener("visibilitychange", () => document.hidden || checkForUpdate());
  // An upgrade restarts the relay, so a connection that comes back is the moment to look.
  registry.store.subscribe((now, before) => {
    const live = ({ machines }: typeof now) => machines.filter(({ status }) => status === "live").length;
    if (live(now) > live(before)) void checkForUpdate();
  });
}

async function start(): Promise<void> {
  chooseManifest();
  const root = createRoot(document.getElementById("app") as HTMLElement);
  try {
    await registry.load();
  } catch {
    root.render(
      <Empty title="Pulse cannot store its keys in this browser">
        Allow this site to store data, then reload.
      </Empty>,
    );
    return;
  }
  watchBack();
  watchRoute(openLink);
  watchPairing();
  watchConnectivity();
  watchNotifications(registry, relay);
  watchInstallOffer();
  watchShortcuts();
  followViewport();
  await watchTaps(registry);
  await draw(root);
  setTimeout(() => {
    preloadPages();
    watchForUpdates();
  }, SETTLE_MS);
}

void start();
