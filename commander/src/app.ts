// The app's one registry of machines, and what the page does when the laptop answers.

import { discardAttached } from "./device/kept";
import { authenticate } from "./device/passkey";
import { allowRelays } from "./device/policy";
import { cardKeys, draftKey, FAN_DRAFT, forgetDrafts, NEW_TASK_DRAFT, remember } from "./device/preferences";
import { groupHref, redirect, route, sessionHref } from "./device/route";
import type { OutboxCommand } from "./link/outbox";
import { MachineRegistry } from "./link/registry";
import { cardSubject, outcomeText, stopText } from "./model/receipts";
import type { Decide } from "./protocol/wire";
import { toast } from "./toasts";

const REFUSALS: Record<OutboxCommand["kind"], string> = {
  decide: "Your answer was not applied",
  continue: "Your approval was not applied",
  dismiss: "The call was not dismissed",
  send: "Your message was not accepted",
  start: "The task did not start",
  stop: "The stop was not applied",
  fan: "The tasks did not start",
  send_group: "Your message was not accepted",
  stop_group: "The stop was not applied",
};

const namedRelay = document.querySelector<HTMLMetaElement>("meta[name=pulse-relay]")?.content;
/** The app's own relay. A pairing may name another. */
export const relay = new URL(namedRelay || "/", location.href).origin;

/** The phone may be in a pocket when the refusal comes, so a card that still waits goes on saying it. */
function noteRefusal(machine: string, { card: id }: Decide, reason: string): void {
  const view = registry.store.getState().machines.find((each) => each.id === machine);
  const card = view?.cards.find((each) => each.id === id);
  if (card) remember(cardKeys(machine, card).refusal, reason);
}

export const registry: MachineRegistry = new MachineRegistry(
  {
    relay,
    allow: (relays) => allowRelays([relay, ...relays]),
    authenticate,
    isVisible: () => document.visibilityState === "visible",
  },
  {
    cardEnded(machine, card) {
      const { status } = card;
      if (status === "pending" || status === "desk" || status === "sent") return;
      for (const key of Object.values(cardKeys(machine, card))) remember(key, "");
      const isAnswer = card.kind === "question" && status === "approved";
      const title = isAnswer ? `Answered by ${card.by}` : outcomeText(status, card.by);
      toast(status === "approved" ? "good" : "plain", title, cardSubject(card));
    },
    revoked: forgetDrafts,
    answered(machine, { kind, args, result }) {
      const view = registry.store.getState().machines.find(({ id }) => id === machine);
      if (kind === "stop") {
        toast("plain", stopText(result.sessions, args.session === null), view?.name);
      } else if (kind === "continue") {
        toast("good", "Approved", "Telling the agent");
      } else if (kind === "stop_group") {
        toast("plain", "Stopping the group", result.title);
      } else if (kind === "send_group") {
        remember(draftKey(machine, args.group), "");
        toast("good", "Queued for the group");
      } else if (kind === "start" || kind === "fan") {
        remember(NEW_TASK_DRAFT, "");
        discardAttached(NEW_TASK_DRAFT);
        if (kind === "fan") remember(FAN_DRAFT, "");
        const href = kind === "fan" ? groupHref(machine, result.id) : sessionHref(machine, result.session);
        if (route.getState().page === "new") redirect(href);
      }
    },
    refused(entry, reason) {
      if (entry.kind === "decide") noteRefusal(entry.machine, entry.args, reason);
      const isShownInPlace = ["start", "fan"].includes(entry.kind) && route.getState().page === "new";
      // The laptop adds a rule after it has approved the call, so only that part is sure to have failed.
      const title =
        entry.kind === "decide" && entry.args.allow ? "The rule was not added" : REFUSALS[entry.kind];
      if (!isShownInPlace) toast("bad", title, reason);
    },
  },
);
