// One paired machine: joins its socket, its command channel and the copy of its state.
import { createStore, type StoreApi } from "zustand/vanilla";
import { context, decode, unseal } from "../protocol/crypto";
import { batchContext, stateContext } from "../protocol/envelopes";
import { PulseError } from "../protocol/errors";
import type { Pairing } from "../protocol/pairing";
import type { JournalEvent } from "../protocol/types";
import type { BatchEnvelope, Card, Join, Presence, Problem, StateEnvelope, Welcome } from "../protocol/wire";
import { Channel } from "./channel";
import {
  compacted,
  EMPTY_MIRROR,
  heldRevs,
  isNewer,
  isOpen,
  type Mirror,
  openCards,
  restored,
  withCard,
  withPushedCard,
  withState,
} from "./mirror";
import { postHello } from "./rest";
import { type Host, Transport } from "./transport";

/** `unreachable`: the relay does not answer. `offline`: it does, but the machine is not there. */
export type Status = "connecting" | "live" | "offline" | "unreachable" | "revoked";

interface MachineState {
  status: Status;
  /** When the machine was last known to be there, in milliseconds on this device's clock. */
  lastSeen: number | null;
  mirror: Mirror;
}

/** What is kept of a machine between visits. */
export interface CachedState {
  device: string;
  mirror: Mirror;
  lastSeen: number | null;
  skew: number;
  welcome: Welcome | null;
}

/** Receives one session's events. */
export interface Subscriber {
  session: string;
  /** False in low-data mode: the subscriber polls, and the relay passes nothing on. */
  isLive: boolean;
  /** The last `seq` held, or null until there is one to resume from. */
  cursor(): number | null;
  receive(events: JournalEvent[]): void;
  /** Some events may have been missed. */
  catchUp(): void;
}

export class MachineLink {
  readonly store: StoreApi<MachineState>;
  readonly channel: Channel;
  /** Settles when the first news since the start has come, or cannot come ahead of the socket. */
  greeted: Promise<void> = Promise.resolve();
  private readonly transport: Transport;
  private readonly subscribers = new Set<Subscriber>();
  private welcome: Welcome | null;
  private seen: number | null;
  private handshakeJob = new AbortController();
  private isHandshaking = false;
  private requestedEpoch: number | null = null;

  constructor(
    host: Host,
    readonly pairing: Pairing,
    cached: CachedState | undefined,
    private readonly onOutcome: (card: Card) => void,
  ) {
    this.welcome = cached?.welcome ?? null;
    this.seen = cached?.lastSeen ?? null;
    const mirror = cached ? restored(cached.mirror) : EMPTY_MIRROR;
    this.store = createStore<MachineState>(() => ({ status: "connecting", lastSeen: this.seen, mirror }));
    this.transport = new Transport(host, pairing, {
      opened: () => this.opened(),
      closed: (problem) => this.closed(problem),
      presence: (presence, changed) => this.updatePresence(presence, changed),
      states: (envelopes) => this.receiveStates(envelopes),
      batches: (envelopes) => this.receiveBatches(envelopes),
      replayed: ({ session, gap }) => {
        if (gap) for (const subscriber of this.subscribersOf(session)) subscriber.catchUp();
      },
    });
    this.channel = new Channel(
      pairing,
      (...sending) => this.transport.command(...sending),
      host.authenticate,
    );
    this.channel.skew = cached?.skew ?? 0;
  }

  start(): void {
    this.greeted = this.greet();
    void this.transport.run();
  }

  stop(): void {
    this.handshakeJob.abort();
    this.transport.stop();
  }

  wake(): void {
    this.transport.wake();
  }

  cachedState(): CachedState {
    return {
      device: this.pairing.device,
      mirror: compacted(this.store.getState().mirror),
      lastSeen: this.lastSeen(),
      skew: this.channel.skew,
      welcome: this.welcome,
    };
  }

  /** Returns the function that unsubscribes. */
  subscribe(subscriber: Subscriber): () => void {
    this.subscribers.add(subscriber);
    return () => {
      this.subscribers.delete(subscriber);
      void this.join(false);
    };
  }

  /** Tells the relay which sessions to pass on, and from where. */
  async join(state: boolean): Promise<Presence | null> {
    const join: Join = { cursors: {}, state, held: state ? heldRevs(this.store.getState().mirror) : [] };
    for (const subscriber of this.subscribers) {
      const cursor = subscriber.cursor();
      if (subscriber.isLive && cursor !== null) join.cursors[subscriber.session] = cursor;
    }
    const answer = await this.transport.ask<Presence | { error: Problem }>("commander:connect", join, state);
    return answer && "online" in answer ? answer : null;
  }

  /** Stores a card that came in a reply. */
  storeCard(card: Card): void {
    const { mirror } = this.store.getState();
    const next = withCard(mirror, card);
    if (next === mirror) return;
    this.store.setState({ mirror: next });
    if (!isOpen(card)) this.onOutcome(card);
  }

  /** Shows the card that a tapped notification carried, as last known, until the machine's own word comes. */
  showPushed(sealed: string): void {
    const card = this.unseal<Card>(sealed, context("pushed", this.pairing.machine));
    if (!card) return;
    this.store.setState(({ mirror }) => ({ mirror: withPushedCard(mirror, card) }));
    void this.join(true);
  }

  /** Fetches the state ahead of the socket. The page's policy allows that only at its own origin. */
  private async greet(): Promise<void> {
    const { relay } = this.transport;
    if (relay !== location.origin) return;
    const greeting = await postHello(relay, this.pairing, heldRevs(this.store.getState().mirror));
    if (!greeting || this.store.getState().status === "revoked") return;
    if (greeting.welcome.epoch >= (this.welcome?.epoch ?? 0)) this.welcome = greeting.welcome;
    this.channel.skew = greeting.skew;
    this.receiveStates(greeting.states);
  }

  private opened(): void {
    this.channel.resend();
    // With a key in hand the state need not wait for `hello`. The relay may hold some although the machine is away.
    const joining = this.welcome ? this.join(true) : undefined;
    void this.handshake(joining);
    void joining?.then((presence) => presence && this.updatePresence(presence, false));
  }

  /** The relay would have said if a live machine had gone. */
  private lastSeen(): number | null {
    return this.store.getState().status === "live" ? this.transport.heardAt : this.seen;
  }

  private closed(problem?: Problem): void {
    this.seen = this.lastSeen();
    if (problem?.code === "revoked") this.setStatus("revoked");
    else this.setStatus(problem?.code === "offline" ? "offline" : "unreachable");
  }

  /** Only a sealed answer to `hello` makes a machine live: the relay's word is not enough. */
  private async handshake(joining?: Promise<Presence | null>): Promise<void> {
    this.handshakeJob.abort();
    this.handshakeJob = new AbortController();
    const { signal } = this.handshakeJob;
    this.isHandshaking = true;
    try {
      const epoch = this.welcome?.epoch;
      this.welcome = await this.channel.call("hello", {}, { signal });
      const isJoined = epoch === this.welcome.epoch && (await joining)?.online;
      const presence = await (isJoined ? joining : this.join(true));
      if (signal.aborted || !presence?.online) return;
      this.seen = Date.now();
      this.setStatus("live");
      for (const subscriber of this.subscribers) subscriber.catchUp();
    } catch (error) {
      if (error instanceof PulseError && error.code === "revoked") this.setStatus("revoked");
    } finally {
      if (!signal.aborted) this.isHandshaking = false;
    }
  }

  private updatePresence({ online, silent_for }: Presence, changed: boolean): void {
    const { status } = this.store.getState();
    this.seen = Math.max(this.seen ?? 0, Date.now() - silent_for * 1000);
    if (!online) {
      this.setStatus("offline");
      // The relay announces neither that a machine has fallen silent, nor that it speaks again.
      if (!changed && !this.isHandshaking) void this.handshake();
    } else if (changed || (status !== "live" && !this.isHandshaking)) {
      this.channel.resend();
      void this.handshake();
    }
  }

  private setStatus(status: Status): void {
    const before = this.store.getState().status;
    if (status === before || before === "revoked") return;
    this.store.setState({ status, lastSeen: this.seen });
    if (status !== "revoked") return;
    this.stop();
    this.welcome = null;
    const { machine, lastName } = this.store.getState().mirror;
    this.store.setState({ mirror: { ...EMPTY_MIRROR, lastName: machine?.name ?? lastName } });
  }

  /** Undefined for a body that is forged, or under a key that this device does not hold. */
  private open<T>({ epoch, body }: StateEnvelope | BatchEnvelope, boundTo: Uint8Array): T | undefined {
    if (epoch > (this.welcome?.epoch ?? -1) && epoch !== this.requestedEpoch) {
      this.requestedEpoch = epoch;
      void this.handshake();
    }
    return epoch === this.welcome?.epoch ? this.unseal<T>(body, boundTo) : undefined;
  }

  private unseal<T>(body: string, boundTo: Uint8Array): T | undefined {
    try {
      return this.welcome ? unseal<T>(decode(this.welcome.content_key), body, boundTo) : undefined;
    } catch {
      return undefined;
    }
  }

  private receiveStates(envelopes: StateEnvelope[]): void {
    const before = this.store.getState().mirror;
    let mirror = before;
    for (const envelope of envelopes) {
      if (!isNewer(mirror, envelope)) continue;
      const value = this.open(envelope, stateContext(this.pairing.machine, envelope));
      if (value !== undefined) mirror = withState(mirror, envelope, value);
    }
    if (mirror === before) return;
    this.store.setState({ mirror });
    const stillOpen = new Set(openCards(mirror).map((card) => card.id));
    for (const { id } of openCards(before)) {
      if (!stillOpen.has(id)) void this.reportOutcome(id);
    }
  }

  /** Finds out how a card that is no longer listed has ended. */
  async reportOutcome(id: string): Promise<void> {
    const held = this.store.getState().mirror.cards[id];
    if (held && !isOpen(held)) return this.onOutcome(held);
    // The card is gone either way. Without an answer there is just no receipt for it.
    const card = await this.channel.call("card", { card: id }).catch(() => null);
    if (card) this.storeCard(card);
  }

  private receiveBatches(envelopes: BatchEnvelope[]): void {
    for (const envelope of envelopes) {
      for (const subscriber of this.subscribersOf(envelope.session)) {
        const events = this.open<JournalEvent[]>(envelope, batchContext(this.pairing.machine, envelope));
        if (events) subscriber.receive(events);
        else subscriber.catchUp();
      }
    }
  }

  private subscribersOf(session: string): Subscriber[] {
    return [...this.subscribers].filter((subscriber) => subscriber.session === session);
  }
}
