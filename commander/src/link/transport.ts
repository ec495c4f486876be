// Keeps one machine's socket up. Delivery is at most once: a caller that needs more resends on `opened`.
import type { Socket } from "socket.io-client";
import { context, decode, sign } from "../protocol/crypto";
import { type Pairing, relayOf } from "../protocol/pairing";
import type { Answer } from "../protocol/types";
import type {
  BatchEnvelope,
  CommandEnvelope,
  DeviceAuth,
  Presence,
  Problem,
  Replay,
  StateEnvelope,
} from "../protocol/wire";
import type { Authenticate } from "./channel";
import { dial, pause, Refusal, reachable } from "./relay";
import { SideSocket } from "./side-socket";

/** The silence after which the link is probed, while something waits for an answer. */
const BUSY_SILENCE_MS = 1500;
/** And while nothing does. The relay's own ping comes every 25 seconds, so an idle page need send none. */
const IDLE_SILENCE_MS = 27_000;
/** How long a ping may go unanswered beyond two round trips, routinely and just after the page wakes. */
const PING_TIMEOUT_MS = 2500;
const WAKE_PING_TIMEOUT_MS = 1000;
/** What a ping gets on top when it queues behind a page of history or the whole state. */
const QUEUED_PING_MS = 15_000;
/** A large batch on a slow link holds up pings too, so each timeout doubles the next, up to this many times. */
const MAX_TIMEOUTS = 4;
/** TCP, the upgrade to WebSocket, and the credentials. */
const DIAL_ROUND_TRIPS = 3;
/** These mostly lead to a download, so its socket is opened ahead of it. */
const BEFORE_DOWNLOADS = ["changes", "list_files"];
/** Reads whose answer is mostly short. One that is not is asked for again, as a download. */
const MAY_BE_LONG = ["audit", "changes", "list_files", "moment", "read_job", "search"];
/** What a card may have to wait behind: under a second at 50 kB/s. */
const SHORT_BYTES = 40_000;
const ANSWER_MS = 60_000;
const RETRY_MS = 250;
const MAX_RETRY_MS = 1500;

interface Listener {
  opened(): void;
  /** `problem` is set when the relay itself refused the connection. */
  closed(problem?: Problem): void;
  /** `changed` when the relay announces it, and not when it only answers a ping. */
  presence(presence: Presence, changed: boolean): void;
  states(envelopes: StateEnvelope[]): void;
  batches(envelopes: BatchEnvelope[]): void;
  replayed(replay: Replay): void;
}

/** What the link needs from the page around it. */
export interface Host {
  /** The app's own relay. */
  relay: string;
  /** Lets the page connect to these relays. False if it must load again first. */
  allow(relays: string[]): boolean;
  isVisible(): boolean;
  authenticate: Authenticate;
}

export class Transport {
  /** When the relay last sent anything. Wall time, since a phone's timers stop while it sleeps. */
  heardAt = 0;
  readonly relay: string;
  private readonly side = new SideSocket((signal) => this.dial(signal, false));
  private roundTripMs = 0;
  private socket: Socket | null = null;
  /** Aborted to end the present connection, attempt or wait. */
  private attempt = new AbortController();
  private stopped = false;
  private received = 0;
  private inFlight = 0;
  private largeInFlight = 0;
  private timeouts = 0;
  private pinging = false;

  constructor(
    private readonly host: Host,
    private readonly pairing: Pairing,
    private readonly listener: Listener,
  ) {
    this.relay = relayOf(pairing, host.relay);
  }

  async run(): Promise<void> {
    let failures = 0;
    while (!this.stopped) {
      this.attempt = new AbortController();
      try {
        const start = performance.now();
        const socket = await this.dial(this.attempt.signal, true);
        this.roundTripMs = (performance.now() - start) / DIAL_ROUND_TRIPS;
        await this.serve(socket);
        failures = 0;
        this.listener.closed();
      } catch (error) {
        failures += 1;
        this.listener.closed(error instanceof Refusal ? error : undefined);
      }
      await pause(Math.min(failures * RETRY_MS, MAX_RETRY_MS));
      if (this.stopped) return;
      this.attempt = new AbortController();
      await reachable(this.relay, this.host.isVisible, this.attempt.signal);
    }
  }

  stop(): void {
    this.stopped = true;
    this.attempt.abort();
  }

  /** The page came back or the network changed: what looks connected may not be. */
  wake(): void {
    if (this.socket) void this.ping(WAKE_PING_TIMEOUT_MS);
    else this.attempt.abort();
  }

  /** The relay's acknowledgement, or null if the link failed first. */
  async ask<T>(event: string, payload: unknown, mayBeLarge = false): Promise<T | null> {
    if (!this.socket) return null;
    // The probe goes first, so that its answer does not queue behind this one.
    this.probeAfter(BUSY_SILENCE_MS);
    this.inFlight += 1;
    this.largeInFlight += Number(mayBeLarge);
    const answer = await acknowledgement<T>(this.socket, event, payload);
    this.inFlight -= 1;
    this.largeInFlight -= Number(mayBeLarge);
    if (answer && this.inFlight === 0) this.timeouts = 0;
    return answer;
  }

  async command(event: string, envelope: CommandEnvelope, isBulky: boolean): Promise<Answer | null> {
    if (!this.socket) return null;
    if (BEFORE_DOWNLOADS.includes(envelope.kind)) void this.side.open();
    if (MAY_BE_LONG.includes(envelope.kind)) {
      const answer = await this.ask<Answer>(event, { ...envelope, at_most: SHORT_BYTES });
      if (!(answer && "error" in answer && answer.error.code === "too_large")) return answer;
    } else if (!isBulky) return this.ask(event, envelope, envelope.kind === "history");
    this.probeAfter(BUSY_SILENCE_MS);
    const socket = await this.side.open();
    return socket && acknowledgement(socket, event, envelope);
  }

  private dial(signal: AbortSignal, listens: boolean): Promise<Socket> {
    const { machine, device, permit, seed } = this.pairing;
    const credentials = (connection: string): DeviceAuth => ({
      role: "device",
      machine,
      device,
      permit,
      proof: sign(decode(seed), context("connect", connection)),
      listens,
      packed: true,
    });
    return dial(this.relay, machine, credentials, signal);
  }

  private async serve(socket: Socket): Promise<void> {
    const { listener } = this;
    this.heardAt = Date.now();
    socket.io.engine.on("packet", () => {
      this.received += 1;
      this.heardAt = Date.now();
    });
    socket.on("machine:presence", (presence) => listener.presence(presence, true));
    socket.on("session:state", listener.states);
    socket.on("approval:request", listener.states);
    socket.on("conversation:message", listener.batches);
    socket.on("session:replay", listener.replayed);
    const heartbeat = setInterval(() => {
      if (this.host.isVisible()) this.probeAfter(this.inFlight > 0 ? BUSY_SILENCE_MS : IDLE_SILENCE_MS);
    }, BUSY_SILENCE_MS / 3);
    this.socket = socket;
    listener.opened();
    if (socket.connected) await new Promise((resolve) => socket.on("disconnect", resolve));
    this.socket = null;
    this.side.close();
    clearInterval(heartbeat);
  }

  private probeAfter(silenceMs: number): void {
    if (!this.pinging && Date.now() - this.heardAt >= silenceMs) void this.ping(PING_TIMEOUT_MS);
  }

  private async ping(timeoutMs: number): Promise<void> {
    const { socket, received } = this;
    const patience =
      timeoutMs * 2 ** this.timeouts + 2 * this.roundTripMs + (this.largeInFlight > 0 ? QUEUED_PING_MS : 0);
    this.pinging = true;
    const answer: Presence | { error: Problem } | undefined = await socket
      ?.timeout(patience)
      .emitWithAck("commander:ping")
      .catch(() => undefined);
    this.pinging = false;
    if (socket !== this.socket) return;
    if (answer) {
      if ("online" in answer) this.listener.presence(answer, false);
    } else if (received === this.received) {
      if (this.inFlight > 0) this.timeouts = Math.min(this.timeouts + 1, MAX_TIMEOUTS);
      this.attempt.abort();
    }
  }
}

const acknowledgement = <T>(socket: Socket, event: string, payload: unknown): Promise<T | null> =>
  socket
    .timeout(ANSWER_MS)
    .emitWithAck(event, payload)
    .catch(() => null);
