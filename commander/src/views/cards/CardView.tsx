import { Check, Ellipsis, MessageSquarePlus, Monitor, X } from "lucide-react";
import { useEffect, useRef, useState } from "react";
import { registry } from "../../app";
import type { OutboxEntry } from "../../link/outbox";
import type { MachineView } from "../../link/registry";
import { answerText, isAnswered, type QuestionAnswer } from "../../model/answers";
import { needsConfirmation } from "../../model/attention";
import { tooLong } from "../../model/limits";
import type { Swipe } from "../../model/swipe";
import type { Card, Decide } from "../../protocol/wire";
import { LimitNotice } from "../compose/LimitNotice";
import { MicButton } from "../compose/MicButton";
import { useWholeText } from "../hooks/commands";
import { useOutbox, useVisible } from "../hooks/state";
import { useVoice } from "../hooks/voice";
import { Spinner } from "../shell/Empty";
import { Literal } from "../text/Literal";
import { CardBody } from "./CardBody";
import { CardHead } from "./CardHead";
import { Confirm, useArmed } from "./Confirm";
import { useGestures } from "./gestures";
import { useLayoutStable } from "./layout-stable";
import { ModeChoices } from "./ModeChoices";
import { QuestionField } from "./Questions";

const SEEN_MS = 3000;

type DecisionArgs = Omit<Decide, "type" | "session" | "card" | "digest">;

export const decisionOn = (entries: OutboxEntry[], machine: MachineView, card: Card) =>
  entries.flatMap((entry) =>
    entry.kind === "decide" && entry.machine === machine.id && entry.args.card === card.id
      ? [entry.args]
      : [],
  )[0];

export function decide(machine: MachineView, card: Card, decision: DecisionArgs): void {
  if (decisionOn(registry.outbox.store.getState().entries, machine, card)) return;
  const args = { session: card.session, card: card.id, digest: card.digest, ...decision };
  registry.outbox.submit(machine.id, { kind: "decide", args });
}

/** Where the answer has got to. The outcome itself is never shown from here. */
function Progress({ machine, card, sending }: { machine: MachineView; card: Card; sending?: DecisionArgs }) {
  const answer = card.kind === "question" ? "answer" : (sending ?? card).approve ? "approval" : "denial";
  if (card.status === "desk") {
    return (
      <p className="progress" role="status">
        <Monitor /> Answer this on the laptop
      </p>
    );
  }
  return (
    <p className="progress" role="status">
      <Spinner />
      <span>
        <strong>{card.status === "sent" ? `Sent ${answer}` : `Sending ${answer}`}</strong>
        {card.status === "sent" && <small>Waiting for the agent to confirm</small>}
        {card.status !== "sent" && machine.status !== "live" && (
          <small>Will be sent when {machine.name} reconnects</small>
        )}
      </span>
    </p>
  );
}

function OpenCard({ machine, card }: { machine: MachineView; card: Card }) {
  const session = machine.sessions.find(({ id }) => id === card.session);
  const { channel } = machine.link;
  const body = useWholeText(channel, card.session, card.preview.body, true);
  const sending = decisionOn(useOutbox(), machine, card);
  const [note, setNote] = useState<string | null>(null);
  const [answers, setAnswers] = useState<Record<number, QuestionAnswer>>({});
  const [showMore, setShowMore] = useState(false);
  const [armed, setArmed] = useArmed<DecisionArgs>();
  const voice = useVoice(machine, note ?? "", setNote);
  const controls = useRef<HTMLDivElement>(null);
  const stable = useLayoutStable(controls);

  const isQuestion = card.kind === "question";
  const replies = card.questions.map((_, index) => answerText(answers[index]));
  const isFilledIn = card.questions.every((question, index) => isAnswered(question, replies[index] ?? ""));
  const isAnswerable = card.status === "pending" && !sending;
  const isReady = isAnswerable && stable;
  const noteProblem = tooLong("note", note ?? "");
  const answerProblem = replies.map((reply) => tooLong("answer", reply)).find(Boolean);
  const canDeny = isReady && !noteProblem;
  const canApprove = isReady && body.complete && isFilledIn && !answerProblem;

  // Pushes wait for a moment to hear this. If it is lost, the cost is one needless notification.
  const isShown = useVisible() && machine.status === "live" && card.status !== "sent";
  useEffect(() => {
    if (isShown)
      channel.call("seen", { cards: [card.id] }, { signal: AbortSignal.timeout(SEEN_MS) }).catch(() => {});
  }, [isShown, channel, card.id]);

  function submit(decision: DecisionArgs) {
    voice.cancel();
    setArmed(null);
    decide(machine, card, decision);
  }
  function approve(always = false, mode?: string) {
    const decision = { approve: true, always, answers: replies, mode };
    if (needsConfirmation(card)) setArmed(decision);
    else submit(decision);
  }
  const deny = (stop = false) => submit({ approve: false, note: note?.trim() ?? "", stop });

  function onSwipe(swipe: Swipe) {
    if (swipe === "deny" && canDeny) deny();
    if (swipe === "approve" && canApprove) approve();
  }
  function onLongPress() {
    navigator.vibrate?.(15);
    setNote(note ?? "");
    voice.toggle();
  }
  const { dx, swipe, handlers } = useGestures(isReady && !isQuestion, onSwipe, onLongPress);

  return (
    <div
      className="swipe"
      data-towards={dx > 0 ? "approve" : dx < 0 ? "deny" : undefined}
      data-far={swipe !== null}
    >
      {dx !== 0 && <div className="swipe-hint">{dx > 0 ? <Check /> : <X />}</div>}
      <article
        id={`card-${card.id}`}
        className="card"
        data-risk={card.kind === "tool" ? card.risk : card.kind}
        data-widens={card.widens}
        aria-label={card.kind === "tool" ? `${card.tool} request` : card.kind}
        tabIndex={-1}
        style={dx === 0 ? undefined : { translate: `${dx}px`, transition: "none" }}
        {...handlers}
      >
        <CardHead machine={machine} session={session} card={card} />
        <CardBody card={card} body={body} cwd={session?.cwd ?? ""} />
        {card.questions.map((question, index) => (
          <QuestionField
            key={index}
            question={question}
            answer={answers[index]}
            disabled={!isAnswerable}
            onChange={(answer) => setAnswers({ ...answers, [index]: answer })}
          />
        ))}
        {isAnswerable && note !== null && (
          <div className="entry">
            <textarea
              aria-label="Note"
              placeholder="Tell the agent what to do instead. Sent with Deny."
              rows={2}
              // biome-ignore lint/a11y/noAutofocus: the box appears because the user asked to write in it
              autoFocus={voice.phase === "idle"}
              value={note}
              onChange={({ target }) => setNote(target.value)}
            />
            <MicButton voice={voice} />
          </div>
        )}
        {isAnswerable && <LimitNotice problem={noteProblem ?? answerProblem} />}
        {isAnswerable && showMore && (
          <div className="card-more">
            {card.rule !== null && (
              <div>
                <code>
                  <Literal text={card.rule} />
                </code>
                <button type="button" className="button" disabled={!canApprove} onClick={() => approve(true)}>
                  Always allow
                </button>
              </div>
            )}
            <ModeChoices card={card} disabled={!canApprove} onPick={(mode) => approve(false, mode)} />
            <div>
              <span>Deny this call and stop everything the session is running.</span>
              <button type="button" className="button" disabled={!canDeny} onClick={() => deny(true)}>
                Deny and stop
              </button>
            </div>
          </div>
        )}
        <div ref={controls} className="card-controls">
          {!isAnswerable && <Progress machine={machine} card={card} sending={sending} />}
          {isAnswerable && armed && (
            <Confirm card={card} enabled={canApprove} always={armed.always} onConfirm={() => submit(armed)} />
          )}
          {isAnswerable && !armed && (
            <div className="card-extras">
              <button type="button" className="quiet" disabled={note !== null} onClick={() => setNote("")}>
                <MessageSquarePlus /> Add a note
              </button>
              <button
                type="button"
                className="quiet"
                aria-expanded={showMore}
                onClick={() => setShowMore(!showMore)}
              >
                <Ellipsis /> More
              </button>
            </div>
          )}
          {isAnswerable && (
            <div className="card-answers">
              <button
                type="button"
                className="button"
                aria-keyshortcuts="D"
                disabled={!canDeny}
                onClick={() => deny()}
              >
                Deny
              </button>
              <button
                type="button"
                className="button primary"
                aria-keyshortcuts="A"
                disabled={!canApprove || armed !== null}
                onClick={() => approve()}
              >
                {isQuestion ? "Answer" : "Approve"}
              </button>
            </div>
          )}
        </div>
      </article>
    </div>
  );
}

/** A card whose content changes starts afresh: unarmed, and disabled for a moment. */
export function CardView({ machine, card }: { machine: MachineView; card: Card }) {
  return <OpenCard key={card.digest} machine={machine} card={card} />;
}
