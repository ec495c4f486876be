// The page's place lives in its URL's fragment, so each window has its own and any static host will do.
import { createStore } from "zustand/vanilla";

const TABS = ["chat", "files", "terminal", "config"] as const;
export type Tab = (typeof TABS)[number];

const PLAIN_PAGES = ["new", "settings", "pair", "audit", "rules"] as const;

export type Route =
  | { page: (typeof PLAIN_PAGES)[number] }
  | { page: "home"; card?: { machine: string; id: string; session?: string } }
  | { page: "group"; machine: string; group: string }
  | { page: "session"; machine: string; session: string; tab: Tab };

function parseRoute(hash: string): Route {
  const [, page, machine, id, last] = hash.split("/");
  if (machine && id) {
    if (page === "s")
      return { page: "session", machine, session: id, tab: TABS.find((name) => name === last) ?? "chat" };
    if (page === "g") return { page: "group", machine, group: id };
    if (page === "c") return { page: "home", card: { machine, id, session: last } };
  }
  return { page: PLAIN_PAGES.find((name) => name === page) ?? "home" };
}

export const groupHref = (machine: string, group: string): string => `#/g/${machine}/${group}`;

export const sessionHref = (machine: string, session: string, tab: Tab = "chat"): string =>
  `#/s/${machine}/${session}${tab === "chat" ? "" : `/${tab}`}`;

export const route = createStore<Route>(() => parseRoute(location.hash));

/** Goes there without leaving the present page in the history. */
export function redirect(href: string): void {
  history.replaceState(history.state, "", href === "#/" ? location.pathname : href);
  route.setState(parseRoute(href), true);
}

export function watchRoute(onPairingLink: (link: string) => void): void {
  const read = () => {
    const { hash, href } = location;
    if (!hash.startsWith("#pair=")) return route.setState(parseRoute(hash), true);
    // The secret must not stay in the address bar or the history.
    redirect("#/");
    onPairingLink(href);
  };
  addEventListener("hashchange", read);
  read();
}
