// Narrows the page's Content-Security-Policy to the relays that the user has accepted.
//
// The server cannot know them, so its policy allows a relay's paths on any host. A page can add a policy but never
// take one back, so a new relay needs a new page.

const ACCEPTED = "pulse-accepted-relay";

/** The relay that the page was reloaded for, and the link to pair with there. */
export const accepted: { relay: string; link: string } | null = JSON.parse(
  sessionStorage.getItem(ACCEPTED) ?? "null",
);
sessionStorage.removeItem(ACCEPTED);

let allowed: string[] | undefined;

export const isAllowed = (relay: string): boolean => allowed?.includes(relay) ?? false;

/** The first call sets the policy. A later one that names a new relay reloads the page, and returns false. */
export function allowRelays(relays: string[]): boolean {
  if (!allowed) {
    allowed = [...new Set(accepted ? [...relays, accepted.relay] : relays)];
    const sources = allowed.flatMap((relay) => [relay, relay.replace("http", "ws")]);
    const policy = document.createElement("meta");
    policy.httpEquiv = "Content-Security-Policy";
    policy.content = `connect-src 'self' ${sources.join(" ")}`;
    document.head.append(policy);
  }
  if (relays.every(isAllowed)) return true;
  location.reload();
  return false;
}

export function reloadToPair(relay: string, link: string): void {
  sessionStorage.setItem(ACCEPTED, JSON.stringify({ relay, link }));
  location.reload();
}
