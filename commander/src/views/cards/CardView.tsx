import { Check, Ellipsis, MessageSquarePlus, X } from "lucide-react";
import { useEffect, useId, useRef, useState } from "react";
import type { MachineView } from "../../link/registry";
import { answerText, isAnswered } from "../../model/answers";
import { needsConfirmation } from "../../model/attention";
import { tooLong } from "../../model/limits";
import type { Swipe } from "../../model/swipe";
import type { Card } from "../../protocol/wire";
import { LimitNotice } from "../compose/LimitNotice";
import { MicButton } from "../compose/MicButton";
import { useWholeText } from "../hooks/commands";
import { useVisible } from "../hooks/state";
import { useVoice } from "../hooks/voice";
import { AlwaysAllow, type Grant } from "./AlwaysAllow";
import { type DecisionArgs, decide, useUnconfirmed } from "./answering";
import { CardBody } from "./CardBody";
import { CardHead } from "./CardHead";
import { Confirm, useArmed } from "./Confirm";
import { useDraft } from "./draft";
import { useGestures } from "./gestures";
import { useLayoutStable } from "./layout-stable";
import { ModeChoices, ModeShortcuts } from "./ModeChoices";
import { Elsewhere, Lapsed, Sending } from "./Progress";
import { QuestionField } from "./Questions";

const SEEN_MS = 3000;

function OpenCard({ machine, card }: { machine: MachineView; card: Card }) {
  const session = machine.sessions.find(({ id }) => id === card.session);
  const { channel } = machine.link;
  const body = useWholeText(channel, card.session, card.preview.body, true);
  const answer = useUnconfirmed(machine, card);
  const { note, setNote, answers, setAnswer, refusal } = useDraft(machine, card);
  const [isWriting, setWriting] = useState(false);
  const noteHint = useId();
  const [showMore, setShowMore] = useState(false);
  const [armed, setArmed] = useArmed<DecisionArgs>();
  const voice = useVoice(machine, note, setNote);
  const controls = useRef<HTMLDivElement>(null);
  const stable = useLayoutStable(controls);

  const isQuestion = card.kind === "question";
  const isPlan = card.kind === "plan";
  const verb = isQuestion ? "Answer" : "Approve";
  const replies = card.questions.map((_, index) => answerText(answers[index]));
  const isFilledIn = card.questions.every((question, index) => isAnswered(question, replies[index] ?? ""));
  const isPending = card.status === "pending";
  const isAnswerable = isPending && (!answer || answer.hasExpired);
  const isReady = isAnswerable && stable;
  const noteProblem = tooLong("note", note);
  const hasNote = isWriting || note !== "";
  // With an approval the note travels as a message. An outdated laptop would drop it.
  const canFollow = Boolean(session?.capabilities.message) && !machine.info?.isOutdated;
  const denial = isPlan && note.trim() ? "Send changes" : "Deny";
  const answerProblem = replies.map((reply) => tooLong("answer", reply)).find(Boolean);
  const canDeny = isReady && !noteProblem;
  const canApprove = canDeny && body.complete && isFilledIn && !answerProblem;

  // Pushes wait for a moment to hear this. If it is lost, the cost is one needless notification.
  const isShown = useVisible() && machine.status === "live" && card.status !== "sent";
  useEffect(() => {
    if (isShown)
      channel.call("seen", { cards: [card.id] }, { signal: AbortSignal.timeout(SEEN_MS) }).catch(() => {});
  }, [isShown, channel, card.id]);

  function submit(decision: DecisionArgs) {
    voice.cancel();
    setArmed(null);
    decide(machine, card, { ...decision, note: canFollow || !decision.approve ? note.trim() : "" });
  }
  function approve(grant?: Grant) {
    const decision = { approve: true, answers: replies, ...grant };
    if (needsConfirmation(card)) setArmed(decision);
    else submit(decision);
  }
  const deny = (stop = false) => submit({ approve: false, stop });

  function onSwipe(swipe: Swipe) {
    if (swipe === "deny" && canDeny) deny();
    if (swipe === "approve" && canApprove) approve();
  }
  function onLongPress() {
    navigator.vibrate?.(15);
    setWriting(true);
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
        <CardHead machine={machine} card={card} />
        <CardBody machine={machine} card={card} body={body} />
        {card.questions.map((question, index) => (
          <QuestionField
            key={index}
            question={question}
            answer={answers[index]}
            disabled={!isAnswerable}
            onChange={(given) => setAnswer(index, given)}
          />
        ))}
        {isAnswerable && hasNote && (
          <div className="field">
            <div className="entry">
              <textarea
                aria-label="Note"
                aria-describedby={noteHint}
                placeholder={isPlan ? "What should change in the plan?" : "A note for the agent"}
                rows={2}
                // biome-ignore lint/a11y/noAutofocus: the box appears because the user asked to write in it
                autoFocus={isWriting && voice.phase === "idle"}
                value={note}
                onFocus={() => setWriting(true)}
                onChange={({ target }) => setNote(target.value)}
              />
              <MicButton voice={voice} />
            </div>
            <p id={noteHint} className="hint">
              {canFollow
                ? `With ${verb} it follows as a message. With ${denial} ${isPlan ? "the agent plans again" : "it is the reason"}.`
                : `Sent only with ${denial}. This session cannot take a note with ${verb}.`}
            </p>
          </div>
        )}
        {isAnswerable && <LimitNotice problem={noteProblem ?? answerProblem} />}
        {isAnswerable && showMore && (
          <div className="card-more">
            <AlwaysAllow
              machine={machine}
              card={card}
              enabled={canApprove}
              locked={armed !== null}
              onAllow={approve}
            />
            <ModeChoices
              card={card}
              disabled={!canApprove || armed !== null}
              onPick={(mode) => approve({ mode })}
            />
            <div className="card-action">
              <p className="hint">Denies this call, and stops everything that the session is running.</p>
              <button type="button" className="button" disabled={!canDeny} onClick={() => deny(true)}>
                Deny and stop
              </button>
            </div>
          </div>
        )}
        {isAnswerable && answer && <Lapsed machine={machine} answer={answer} kind={card.kind} />}
        {isAnswerable && refusal && (
          <p className="callout" data-tone="bad">
            <strong>Your last answer was not applied.</strong> {refusal}
          </p>
        )}
        <div ref={controls} className="card-controls">
          {!isPending && <Elsewhere card={card} />}
          {isPending && answer && !answer.hasExpired && (
            <Sending machine={machine} answer={answer} kind={card.kind} />
          )}
          {isAnswerable && armed && (
            <Confirm card={card} enabled={canApprove} grant={armed} onConfirm={() => submit(armed)} />
          )}
          {isAnswerable && !armed && (
            <div className="card-extras">
              <button type="button" className="quiet" disabled={hasNote} onClick={() => setWriting(true)}>
                <MessageSquarePlus /> {isPlan ? "Ask for changes" : "Add a note"}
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
                {denial}
              </button>
              <button
                type="button"
                className="button primary"
                aria-keyshortcuts="A"
                disabled={!canApprove || armed !== null}
                onClick={() => approve()}
              >
                {verb}
              </button>
            </div>
          )}
        </div>
        {isAnswerable && (
          <ModeShortcuts
            card={card}
            disabled={!canApprove || armed !== null}
            onPick={(mode) => approve({ mode })}
          />
        )}
      </article>
    </div>
  );
}

/** A card whose content changes starts afresh: unarmed, and disabled for a moment. */
export function CardView({ machine, card }: { machine: MachineView; card: Card }) {
  return <OpenCard key={card.digest} machine={machine} card={card} />;
}
