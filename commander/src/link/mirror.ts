// This device's copy of one machine's state, and the rules for updating it.
import { completeCard, completeMachine, completeSession, type MachineInfo } from "../protocol/defaults";
import type { Card, Machine, Screen, Session, StateEnvelope } from "../protocol/wire";

export interface Mirror {
  machine: MachineInfo | null;
  sessions: Record<string, Session>;
  cards: Record<string, Card>;
  screens: Record<string, Screen>;
  /** The highest revision seen of each thing, by kind and key. */
  revs: Record<string, number>;
  /** All that a revoked device keeps of the machine. */
  lastName?: string;
}

type StateHeader = Pick<StateEnvelope, "kind" | "key" | "rev" | "keep">;

export const EMPTY_MIRROR: Mirror = { machine: null, sessions: {}, cards: {}, screens: {}, revs: {} };

/** How many ended cards are held, so that a late reply cannot announce their outcome twice. */
const ENDED_CARDS = 50;
const COLLECTIONS = { session: "sessions", card: "cards", screen: "screens" } as const;

export const isOpen = (card: Card): boolean => ["pending", "desk", "sent"].includes(card.status);

export function isNewer(mirror: Mirror, { kind, key, rev }: StateHeader): boolean {
  return rev > (mirror.revs[`${kind}/${key}`] ?? -1);
}

function completed(kind: StateHeader["kind"], value: unknown): unknown {
  if (kind === "session") return completeSession(value as Session);
  return kind === "card" ? completeCard(value as Card) : value;
}

export function withState(mirror: Mirror, header: StateHeader, value: unknown): Mirror {
  if (!isNewer(mirror, header)) return mirror;
  const { kind, key, rev, keep } = header;
  const revs = { ...mirror.revs, [`${kind}/${key}`]: rev };
  if (kind === "machine") return { ...mirror, revs, machine: completeMachine(value as Machine) };
  const collection: Record<string, unknown> = {
    ...mirror[COLLECTIONS[kind]],
    [key]: value && completed(kind, value),
  };
  // A card's last announcement carries its outcome.
  if (value === null || (!keep && kind !== "card")) delete collection[key];
  if (kind === "card") {
    const ended = Object.values(mirror.cards).filter((card) => !isOpen(card) && card.id !== key);
    for (const { id } of ended.slice(0, -ENDED_CARDS)) delete collection[id];
  }
  return { ...mirror, revs, [COLLECTIONS[kind]]: collection };
}

/** Takes a card from a reply. A reply has no revision, so it may only move the card forward. */
export function withCard(mirror: Mirror, card: Card): Mirror {
  const held = mirror.cards[card.id];
  if (held && (!isOpen(held) || card.status === "pending")) return mirror;
  return { ...mirror, cards: { ...mirror.cards, [card.id]: completeCard(card) } };
}

/** Lists a card that came in a push. The index loses its revision, so the machine's own replaces it again. */
export function withPushedCard(mirror: Mirror, card: Card): Mirror {
  const { machine } = mirror;
  if (!machine || card.id in mirror.cards || `card/${card.id}` in mirror.revs) return mirror;
  const { "machine/machine": _, ...revs } = mirror.revs;
  return {
    ...withCard(mirror, card),
    revs,
    machine: { ...machine, cards: [...new Set([...machine.cards, card.id])] },
  };
}

/** The states that the relay need not send again. */
export const heldRevs = (mirror: Mirror): number[] => Object.values(compacted(mirror).revs);

export function listedSessions({ machine, sessions }: Mirror): Session[] {
  return machine?.sessions.flatMap((id) => sessions[id] ?? []) ?? [];
}

export function openCards({ machine, cards }: Mirror): Card[] {
  return machine?.cards.flatMap((id) => cards[id] ?? []).filter(isOpen) ?? [];
}

/** Takes a mirror from the cache, which an older app may have written. */
export function restored(mirror: Mirror): Mirror {
  const each = <T>(all: Record<string, T>, complete: (value: T) => T) =>
    Object.fromEntries(Object.entries(all).map(([key, value]) => [key, complete(value)]));
  return {
    ...mirror,
    machine: mirror.machine && completeMachine(mirror.machine),
    sessions: each(mirror.sessions, completeSession),
    cards: each(mirror.cards, completeCard),
  };
}

/** Only what the machine still lists: the part worth keeping across a reload. */
export function compacted(mirror: Mirror): Mirror {
  const sessions = Object.fromEntries(listedSessions(mirror).map((session) => [session.id, session]));
  const cards = Object.fromEntries(openCards(mirror).map((card) => [card.id, card]));
  const revs = Object.entries(mirror.revs).filter(([name]) => {
    const [kind, key = ""] = name.split("/");
    return kind === "machine" || (kind === "session" && key in sessions) || (kind === "card" && key in cards);
  });
  return { ...mirror, sessions, cards, screens: {}, revs: Object.fromEntries(revs) };
}
