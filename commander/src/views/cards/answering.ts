// An answer to a card, between the tap and the laptop's reply.
import { registry } from "../../app";
import { cardKeys, remember } from "../../device/preferences";
import type { OutboxCommand, OutboxEntry } from "../../link/outbox";
import type { MachineView } from "../../link/registry";
import type { Card, Decide } from "../../protocol/wire";
import { useOutbox, useTick } from "../hooks/state";

/** The laptop refuses an answer that is older than this, in seconds. */
const LIFETIMES = { decide: 300, continue: 300, dismiss: 3600 };

type Answer = Extract<OutboxCommand, { kind: keyof typeof LIFETIMES }>;
type Answerable = Pick<Card, "id"> & Partial<Pick<Card, "expires_at">>;

export type DecisionArgs = Omit<Decide, "type" | "session" | "card" | "digest">;

export interface Unconfirmed {
  entry: OutboxEntry & Answer;
  /** The seconds in which it can still be applied. */
  left: number;
  /** It can no longer be applied, so the card may be answered again. */
  hasExpired: boolean;
}

export function unconfirmed(
  entries: OutboxEntry[],
  machine: MachineView,
  card: Answerable,
): Unconfirmed | undefined {
  const entry = entries
    .filter((each): each is OutboxEntry & Answer => each.kind in LIFETIMES)
    .find((each) => each.machine === machine.id && each.args.card === card.id);
  if (!entry) return undefined;
  const deadline = Math.min(entry.at + LIFETIMES[entry.kind], card.expires_at ?? Infinity);
  const left = deadline - machine.link.channel.now();
  // A laptop that is connected is about to say what became of it.
  return { entry, left, hasExpired: left <= 0 && machine.status !== "live" };
}

export function useUnconfirmed(machine: MachineView, card: Answerable): Unconfirmed | undefined {
  const answer = unconfirmed(useOutbox(), machine, card);
  useTick(answer ? 1000 : null);
  return answer;
}

/** Does nothing while an earlier answer may still be applied. */
export function submitAnswer(machine: MachineView, card: Answerable, answer: Answer): void {
  const earlier = unconfirmed(registry.outbox.store.getState().entries, machine, card);
  if (earlier && !earlier.hasExpired) return;
  if (earlier) registry.outbox.discard(earlier.entry.id);
  registry.outbox.submit(machine.id, answer);
}

export function decide(machine: MachineView, card: Card, decision: DecisionArgs): void {
  const args = { session: card.session, card: card.id, digest: card.digest, ...decision };
  remember(cardKeys(machine.id, card).refusal, "");
  submitAnswer(machine, card, { kind: "decide", args });
}
