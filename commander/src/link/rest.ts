// A decision over HTTP, for the service worker: it lives too briefly to hold a socket.
import { context, decode, sign } from "../protocol/crypto";
import { type Pairing, relayOf } from "../protocol/pairing";
import type { Ask } from "./channel";

export function postDecision(ownRelay: string, pairing: Pairing, session: string, signal: AbortSignal): Ask {
  const { machine, device, permit, seed } = pairing;
  const path = `/api/sessions/${encodeURIComponent(session)}/approve?machine=${machine}`;
  return async (_, envelope) => {
    const proof = sign(decode(seed), context("request", envelope.body));
    try {
      const response = await fetch(new URL(path, relayOf(pairing, ownRelay)), {
        method: "POST",
        headers: {
          Authorization: `Pulse ${[machine, device, permit, proof].join(".")}`,
          "Content-Type": "application/json",
        },
        body: JSON.stringify(envelope),
        signal,
      });
      return await response.json();
    } catch {
      return null;
    }
  };
}
