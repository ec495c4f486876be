// Reaching the relay: one connection attempt, and waiting until another is worth making.
import { io, type Socket } from "socket.io-client";
import { PulseError } from "../protocol/errors";
import type { DeviceAuth, PairingAuth, Problem } from "../protocol/wire";

/** Five round trips with TLS, on a link where each takes three seconds. */
const CONNECT_MS = 18_000;
const PROBE_EVERY_MS = 800;
/** A browser opens six connections to a host, so no more probes than that may hang at once. */
const PROBE_MS = 3200;
const HIDDEN_PROBE_EVERY_MS = 15_000;

export const pause = (ms: number) => new Promise<void>((resolve) => setTimeout(resolve, ms));

/** The relay answered and said no. Any other error means that it was not reached. */
export class Refusal extends PulseError {}

/** A socket that never reconnects, so that nothing it buffered can go out late. */
export function dial(
  relay: string,
  machine: string,
  credentials: (connection: string) => DeviceAuth | PairingAuth,
  signal: AbortSignal,
): Promise<Socket> {
  const socket: Socket = io(relay, {
    transports: ["websocket"],
    // A relay admits an app from another origin only if it names one of the relay's machines.
    query: { machine },
    forceNew: true,
    reconnection: false,
    auth: (send) => send(credentials(socket.io.engine.id)),
  });
  return new Promise((resolve, reject) => {
    const fail = (error: Error) => {
      clearTimeout(deadline);
      reject(error);
      socket.close();
    };
    const giveUp = () => fail(new Error("The relay does not answer"));
    const deadline = setTimeout(giveUp, CONNECT_MS);
    signal.addEventListener("abort", giveUp);
    socket.on("disconnect", giveUp);
    socket.on("connect_error", (error: Error & { data?: Problem }) =>
      fail(error.data?.code ? new Refusal(error.data.code, error.data.message) : error),
    );
    socket.on("connect", () => {
      clearTimeout(deadline);
      resolve(socket);
    });
  });
}

export async function answers(relay: string, timeoutMs = CONNECT_MS): Promise<boolean> {
  const response = await fetch(new URL("/health", relay), {
    mode: "no-cors",
    cache: "no-store",
    // Omitting credentials also keeps the probe off the connections that the page's own files left idle, which may all be dead.
    credentials: "omit",
    signal: AbortSignal.timeout(timeoutMs),
  }).catch(() => null);
  // A proxy answers 5xx for a relay that is down. Another origin's answer has status 0.
  return response !== null && response.status < 500;
}

/**
 * Resolves once the relay answers over HTTP, or on `signal`. Retrying the WebSocket itself would be slower:
 * browsers queue handshakes behind one that hangs, and delay them by seconds after a run of failures.
 */
export function reachable(relay: string, isVisible: () => boolean, signal: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    let lastProbe = 0;
    let isWaitingLong = false;
    const finish = () => {
      clearInterval(timer);
      resolve();
    };
    const probe = async () => {
      if (!isVisible() && Date.now() - lastProbe < HIDDEN_PROBE_EVERY_MS) return;
      lastProbe = Date.now();
      // One probe at a time waits long enough for a link with a long round trip.
      const isLong = !isWaitingLong;
      isWaitingLong = true;
      if (await answers(relay, isLong ? CONNECT_MS : PROBE_MS)) finish();
      if (isLong) isWaitingLong = false;
    };
    const timer = setInterval(probe, PROBE_EVERY_MS);
    signal.addEventListener("abort", finish);
    void probe();
  });
}
