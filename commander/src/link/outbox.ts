// Decisions, messages and stops that the laptop has not answered yet. They survive outages and reloads.
import { createStore } from "zustand/vanilla";
import { newId } from "../protocol/crypto";
import { messageOf } from "../protocol/errors";
import type { Args } from "../protocol/types";
import type { Results } from "../protocol/wire";
import type { Channel } from "./channel";
import type { KeyValueStore } from "./storage";
import { type Attachment, upload } from "./transfer";

type Durable =
  "decide" | "continue" | "dismiss" | "send" | "start" | "stop" | "fan" | "send_group" | "stop_group";

/** The commands that carry text which the user wrote. */
const WITH_USER_TEXT: Durable[] = ["send", "start", "fan", "send_group"];

export type OutboxCommand = { [K in Durable]: { kind: K; args: Args<K> } }[Durable];

export type OutboxEntry = OutboxCommand & {
  id: string;
  machine: string;
  /** When the user acted, on the laptop's clock. A resend keeps this time, so a late command expires. */
  at: number;
  attachments: Attachment[];
  /** Why the laptop refused the command. A refused message or task stays, so that its text is not lost. */
  error?: string;
};

export type Answered = { [K in Durable]: { kind: K; args: Args<K>; result: Results[K] } }[Durable];

export interface Outcomes {
  answered(machine: string, answered: Answered): void;
  refused(entry: OutboxEntry, reason: string): void;
}

interface Destination {
  channel: Channel;
  /** Messages go one at a time, to keep their order. Decisions and stops wait for nothing. */
  lastMessage: Promise<void>;
}

export class Outbox {
  readonly store = createStore<{ entries: OutboxEntry[] }>(() => ({ entries: [] }));
  private readonly destinations = new Map<string, Destination>();
  private readonly deliveries = new Map<string, AbortController>();

  constructor(
    private readonly storage: KeyValueStore<OutboxEntry>,
    private readonly outcomes: Outcomes,
  ) {}

  async load(): Promise<void> {
    this.store.setState({ entries: (await this.storage.all()).sort((a, b) => a.at - b.at) });
  }

  /** Starts delivering to a machine, beginning with what an earlier visit left. */
  open(machine: string, channel: Channel): void {
    this.destinations.set(machine, {
      channel,
      lastMessage: Promise.resolve(),
    });
    for (const entry of this.entriesFor(machine)) if (!entry.error) this.dispatch(entry);
  }

  /** The machine is no longer paired: nothing meant for it may go out under later keys. */
  close(machine: string): void {
    this.destinations.delete(machine);
    for (const entry of this.entriesFor(machine)) this.discard(entry.id);
  }

  submit(machine: string, command: OutboxCommand, attachments: Attachment[] = []): void {
    const destination = this.destinations.get(machine);
    if (!destination) return;
    const entry: OutboxEntry = {
      ...command,
      id: newId(),
      machine,
      at: destination.channel.now(),
      attachments,
    };
    this.save(entry);
    this.dispatch(entry);
  }

  /** The command is not sent again, and nothing more is heard of it. */
  discard(id: string): void {
    this.deliveries.get(id)?.abort();
    this.deliveries.delete(id);
    this.store.setState(({ entries }) => ({ entries: entries.filter((entry) => entry.id !== id) }));
    this.storage.remove(id).catch(console.warn);
  }

  private entriesFor(machine: string): OutboxEntry[] {
    return this.store.getState().entries.filter((entry) => entry.machine === machine);
  }

  private save(entry: OutboxEntry): void {
    this.store.setState(({ entries }) => ({
      entries: [...entries.filter(({ id }) => id !== entry.id), entry],
    }));
    // Full storage must not hold back a stop or a decision.
    this.storage.put(entry.id, entry).catch(console.warn);
  }

  private dispatch(entry: OutboxEntry): void {
    const destination = this.destinations.get(entry.machine);
    if (!destination) return;
    const delivery = new AbortController();
    this.deliveries.set(entry.id, delivery);
    const deliver = () => this.deliver(entry, destination.channel, delivery.signal);
    if (entry.kind === "send") destination.lastMessage = destination.lastMessage.then(deliver);
    else void deliver();
  }

  private async deliver(entry: OutboxEntry, channel: Channel, signal: AbortSignal): Promise<void> {
    const { id, at, kind, args, machine } = entry;
    try {
      for (const attachment of entry.attachments) await upload(channel, attachment, signal);
      const result = await channel.call(kind, args, { id, at, signal });
      this.outcomes.answered(machine, { kind, args, result } as Answered);
      this.discard(id);
    } catch (error) {
      if (signal.aborted) return;
      if (WITH_USER_TEXT.includes(kind)) this.save({ ...entry, error: messageOf(error) });
      else this.discard(id);
      this.outcomes.refused(entry, messageOf(error));
    }
  }
}
