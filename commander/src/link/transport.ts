// Keeps one machine's socket up. Delivery is at most once: a caller that needs more resends on `opened`.
import type { Socket } from "socket.io-client";
import { context, decode, sign } from "../protocol/crypto";
import { type Pairing, relayOf } from "../protocol/pairing";
import type { BatchEnvelope, DeviceAuth, Presence, Problem, Replay, StateEnvelope } from "../protocol/wire";
import type { Authenticate } from "./channel";
import { dial, pause, Refusal, reachable } from "./relay";

const PING_EVERY_MS = 1500;
/** How long a ping may go unanswered, routinely and just after the page wakes. */
const PING_TIMEOUT_MS = 2500;
const WAKE_PING_TIMEOUT_MS = 1000;
/** A large answer on a slow link holds up pings, so each timeout doubles the next, up to this many times. */
const MAX_TIMEOUTS = 4;
const ANSWER_MS = 60_000;
const RETRY_MS = 250;
const MAX_RETRY_MS = 1500;

export interface Listener {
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
  private socket: Socket | null = null;
  /** Aborted to end the present connection, attempt or wait. */
  private attempt = new AbortController();
  private stopped = false;
  private received = 0;
  private inFlight = 0;
  private timeouts = 0;
  private pinging = false;

  constructor(
    private readonly host: Host,
    private readonly pairing: Pairing,
    private readonly listener: Listener,
  ) {}

  async run(): Promise<void> {
    const relay = relayOf(this.pairing, this.host.relay);
    let failures = 0;
    while (!this.stopped) {
      this.attempt = new AbortController();
      try {
        await this.serve(
          await dial(relay, this.pairing.machine, (id) => this.credentials(id), this.attempt.signal),
        );
        failures = 0;
        this.listener.closed();
      } catch (error) {
        failures += 1;
        this.listener.closed(error instanceof Refusal ? error : undefined);
      }
      await pause(Math.min(failures * RETRY_MS, MAX_RETRY_MS));
      if (this.stopped) return;
      this.attempt = new AbortController();
      await reachable(relay, this.host.isVisible, this.attempt.signal);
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
  async ask<T>(event: string, payload: unknown, deadline = ANSWER_MS): Promise<T | null> {
    if (!this.socket) return null;
    this.inFlight += 1;
    try {
      const answer: T = await this.socket.timeout(deadline).emitWithAck(event, payload);
      this.received += 1;
      if (this.inFlight === 1) this.timeouts = 0;
      return answer;
    } catch {
      return null;
    } finally {
      this.inFlight -= 1;
    }
  }

  private credentials(connection: string): DeviceAuth {
    const { machine, device, permit, seed } = this.pairing;
    return {
      role: "device",
      machine,
      device,
      permit,
      proof: sign(decode(seed), context("connect", connection)),
    };
  }

  private async serve(socket: Socket): Promise<void> {
    const { listener } = this;
    socket.onAny(() => {
      this.received += 1;
    });
    socket.on("machine:presence", (presence) => listener.presence(presence, true));
    socket.on("session:state", listener.states);
    socket.on("approval:request", listener.states);
    socket.on("conversation:message", listener.batches);
    socket.on("session:replay", listener.replayed);
    const heartbeat = setInterval(() => {
      if (this.host.isVisible() && !this.pinging) void this.ping(PING_TIMEOUT_MS);
    }, PING_EVERY_MS);
    this.socket = socket;
    listener.opened();
    if (socket.connected) await new Promise((resolve) => socket.on("disconnect", resolve));
    this.socket = null;
    clearInterval(heartbeat);
  }

  private async ping(timeoutMs: number): Promise<void> {
    const { socket, received } = this;
    this.pinging = true;
    const answer: Presence | { error: Problem } | undefined = await socket
      ?.timeout(timeoutMs * 2 ** this.timeouts)
      .emitWithAck("commander:ping")
      .catch(() => undefined);
    this.pinging = false;
    if (socket !== this.socket) return;
    if (answer) {
      this.received += 1;
      if ("online" in answer) this.listener.presence(answer, false);
    } else if (received === this.received) {
      if (this.inFlight > 0) this.timeouts = Math.min(this.timeouts + 1, MAX_TIMEOUTS);
      this.attempt.abort();
    }
  }
}
