// The pairing link and the sealed exchange that follows it.
import {
  channelKey,
  context,
  decode,
  derive,
  encode,
  exchangeKey,
  isSigned,
  newSecret,
  seal,
  signerId,
  unseal,
  VERSION,
} from "./crypto";
import { PulseError } from "./errors";
import type { PairEnvelope, PairGrant, PairRequest } from "./wire";

export interface Invitation {
  machine: string;
  secret: Uint8Array;
}

/** All that a device needs to talk to one machine. Keys are base64url. */
export interface Pairing {
  machine: string;
  name: string;
  device: string;
  seed: string;
  channelKey: string;
  permit: string;
  /** The origin of the machine's relay. Absent for the app's own relay, which may move. */
  relay?: string;
}

export const relayOf = (pairing: Pick<Pairing, "relay">, own: string): string => pairing.relay ?? own;

export function parseLink(link: string): Invitation {
  const [, version, rest = ""] = /#pair=(\d+)\.(.*)$/.exec(link.trim()) ?? [];
  if (version && version !== String(VERSION)) {
    throw new PulseError(
      "invalid",
      "This link is from another version of Pulse. Update both sides and try again.",
    );
  }
  const [, machine, secret] = /^([\w-]{43})\.([\w-]{43})$/.exec(rest) ?? [];
  if (!machine || !secret) {
    throw new PulseError("invalid", "That pairing link is incomplete. Run `pulse pair` for a new one.");
  }
  return { machine, secret: decode(secret) };
}

/** What a Content-Security-Policy can name. A URL's host may also hold `*`, `;` and quotes. */
const NAMEABLE = /^https?:\/\/[a-z0-9.-]+(:\d+)?$/;

const isLoopback = (origin: string): boolean => /^(localhost|127\.[\d.]+)$/.test(new URL(origin).hostname);

function originOf(address: string): string {
  try {
    return new URL(address).origin;
  } catch {
    throw new PulseError(
      "invalid",
      "That pairing link has no usable address. Copy all of it, from `http` on.",
    );
  }
}

/**
 * The relay of the link's machine, or undefined if that is the app's own. A link to the app's own origin always
 * means its own relay, so a link that opens the app cannot choose another: the user has to bring that one in.
 */
export function otherRelay(link: string, app: { origin: string; relay: string }): string | undefined {
  const [address] = link.trim().split("#");
  if (!address || originOf(address) === app.origin) return undefined;
  const relay = originOf(new URL(address).searchParams.get("relay") ?? address);
  if (relay === app.relay) return undefined;
  const refuse = (cause: string) =>
    new PulseError("invalid", `${cause} Run \`pulse up --tailscale\` on that machine, and pair again.`);
  if (!NAMEABLE.test(relay)) throw refuse("That link's relay needs a plain host name or an IPv4 address.");
  if (isLoopback(relay) && !isLoopback(app.origin))
    throw refuse(`That link is for ${relay}, which only a browser on that machine can reach.`);
  if (relay.startsWith("http:") && app.origin.startsWith("https:"))
    throw refuse(
      `This app came over HTTPS, so the browser will not let it reach ${relay}, which is plain HTTP.`,
    );
  return relay;
}

export const invitationId = (secret: Uint8Array): string => encode(derive(secret, context("invitation")));
export const invitationKey = (secret: Uint8Array): Uint8Array => derive(secret, context("pairing"));

/** Makes this device's keys for one machine. `envelope` may be sent again if the answer is lost. */
export function beginPairing({ machine, secret }: Invitation, name: string, origin: string) {
  const [seed, exchangeSecret] = [newSecret(), newSecret()];
  const [invitation, key] = [invitationId(secret), invitationKey(secret)];
  const request: PairRequest = {
    device: signerId(seed),
    exchange_key: exchangeKey(exchangeSecret),
    name,
    origin,
  };
  const body = seal(key, request, context("pair", machine, invitation));
  const envelope: PairEnvelope = { v: VERSION, invitation, body };

  function finish(answer: string): Pairing {
    const grant = unseal<PairGrant>(key, answer, context("grant", machine, invitation));
    const binding = context("binding", grant.exchange_key, request.device, request.exchange_key);
    if (!isSigned(machine, binding, grant.binding)) {
      throw new PulseError(
        "unauthorized",
        "Pairing failed: the reply came from a different machine than the link is for.",
      );
    }
    return {
      machine,
      name: grant.name,
      device: request.device,
      seed: encode(seed),
      channelKey: encode(channelKey(exchangeSecret, grant.exchange_key, machine, request.device)),
      permit: grant.permit,
    };
  }

  return { envelope, finish };
}
