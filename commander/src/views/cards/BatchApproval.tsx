import { useRef, useState } from "react";
import { useStore } from "zustand";
import { cardKeys, preferences } from "../../device/preferences";
import type { MachineView } from "../../link/registry";
import { canBatchApprove } from "../../model/attention";
import type { Card } from "../../protocol/wire";
import { useKeySet, useOutbox } from "../hooks/state";
import { Sheet } from "../shell/Sheet";
import { Literal } from "../text/Literal";
import { decide, unconfirmed } from "./answering";
import { CardBody } from "./CardBody";
import { Risk } from "./CardHead";
import { useLayoutStable } from "./layout-stable";
import { Origin } from "./Origin";

interface Waiting {
  machine: MachineView;
  card: Card;
}

interface ReviewProps {
  listed: Waiting[];
  eligible: Waiting[];
  onClose(): void;
}

function Review({ listed, eligible, onClose }: ReviewProps) {
  const button = useRef<HTMLButtonElement>(null);
  const stable = useLayoutStable(button);
  const leftOut = useKeySet();
  const isWaiting = ({ id }: Card) => eligible.some(({ card }) => card.id === id);
  const isChosen = (card: Card) => isWaiting(card) && !leftOut.keys.has(card.id);
  const chosen = listed.filter(({ card }) => isChosen(card));

  function approveChosen() {
    for (const { machine, card } of chosen) decide(machine, card, { approve: true });
    onClose();
  }

  const footer = (
    <button
      ref={button}
      type="button"
      className="button primary grow"
      disabled={!stable || chosen.length === 0}
      onClick={approveChosen}
    >
      Approve {chosen.length} of {listed.length}
    </button>
  );
  return (
    <Sheet title="Review together" onClose={onClose} footer={footer}>
      <p className="hint">
        None is rated destructive, which does not make it harmless. Untick a call to leave it waiting.
      </p>
      <ul className="batch-list" aria-label="Calls">
        {listed.map(({ machine, card }) => (
          <li key={card.id} data-risk={card.risk} data-chosen={isChosen(card)}>
            <label className="card-title">
              <input
                type="checkbox"
                checked={isChosen(card)}
                disabled={!isWaiting(card)}
                onChange={() => leftOut.toggle(card.id)}
              />
              <span className="grow">
                <Literal text={card.tool} />
              </span>
              {isWaiting(card) ? <Risk risk={card.risk} /> : <span className="tag">No longer waiting</span>}
            </label>
            <Origin machine={machine} session={card.session} subagent={card.subagent} />
            <CardBody machine={machine} card={card} body={{ text: card.preview.body.text, complete: true }} />
          </li>
        ))}
      </ul>
    </Sheet>
  );
}

/** The list is fixed when it opens, so a card that arrives later is never approved unseen. */
export function BatchApproval({ waiting }: { waiting: Waiting[] }) {
  const entries = useOutbox();
  const drafts = useStore(preferences);
  const [listed, setListed] = useState<Waiting[] | null>(null);
  // A note may be meant for either answer, so its card is answered by itself.
  const eligible = waiting.filter(
    ({ machine, card }) =>
      canBatchApprove(card) &&
      !unconfirmed(entries, machine, card) &&
      !drafts[cardKeys(machine.id, card).note],
  );
  return (
    <>
      {eligible.length > 1 && (
        <button type="button" className="quiet" onClick={() => setListed(eligible)}>
          Review {eligible.length} together
        </button>
      )}
      {listed && <Review listed={listed} eligible={eligible} onClose={() => setListed(null)} />}
    </>
  );
}
