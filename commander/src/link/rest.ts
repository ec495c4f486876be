// Commands over HTTP, which takes two round trips fewer than a new socket.
import { context, decode, sign } from "../protocol/crypto";
import { type Pairing, relayOf } from "../protocol/pairing";
import type { Answer } from "../protocol/types";
import type { CommandEnvelope, StateEnvelope, Welcome } from "../protocol/wire";
import { type Ask, Channel } from "./channel";

/** Null if no JSON came back. */
export async function post<T>(url: URL, body: unknown, signal: AbortSignal, headers = {}): Promise<T | null> {
  const request = { method: "POST", headers: { "Content-Type": "application/json", ...headers } };
  try {
    return await (await fetch(url, { ...request, body: JSON.stringify(body), signal })).json();
  } catch {
    return null;
  }
}

function authorization({ machine, device, permit, seed }: Pairing, { body }: CommandEnvelope) {
  const proof = sign(decode(seed), context("request", body));
  return { Authorization: `Pulse ${[machine, device, permit, proof].join(".")}` };
}

/** For the service worker: it lives too briefly to hold a socket. */
export function postDecision(ownRelay: string, pairing: Pairing, session: string, signal: AbortSignal): Ask {
  const path = `/api/sessions/${encodeURIComponent(session)}/approve?machine=${pairing.machine}`;
  const url = new URL(path, relayOf(pairing, ownRelay));
  return (_, envelope) => post(url, envelope, signal, authorization(pairing, envelope));
}

const HELLO_MS = 10_000;

interface Greeting {
  welcome: Welcome;
  states: StateEnvelope[];
  skew: number;
}

/** Tried once: the socket asks for all of this too. Null on any failure, as with a relay that lacks the route. */
export async function postHello(relay: string, pairing: Pairing, held: number[]): Promise<Greeting | null> {
  const url = new URL("/api/hello", relay);
  const failed = new AbortController();
  const signal = AbortSignal.timeout(HELLO_MS);
  signal.addEventListener("abort", () => failed.abort());
  let states: StateEnvelope[] = [];
  const channel = new Channel(pairing, async (_, envelope) => {
    const headers = authorization(pairing, envelope);
    const answer = await post<Answer & Pick<Greeting, "states">>(url, { ...envelope, held }, signal, headers);
    if (answer && "body" in answer) states = answer.states;
    else failed.abort();
    return answer;
  });
  const welcome = await channel.call("hello", {}, { signal: failed.signal }).catch(() => null);
  return welcome && { welcome, states, skew: channel.skew };
}
