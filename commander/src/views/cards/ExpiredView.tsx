// A call that was denied because nobody answered, and the two ways on from there.
import { type ReactNode, useRef } from "react";
import type { MachineView } from "../../link/registry";
import { needsConfirmation } from "../../model/attention";
import { completeCard } from "../../protocol/defaults";
import type { Card, ExpiredCard, Session } from "../../protocol/wire";
import { useQuery, useWholeText } from "../hooks/commands";
import { Literal } from "../text/Literal";
import { submitAnswer, useUnconfirmed } from "./answering";
import { CardBody } from "./CardBody";
import { CardHead } from "./CardHead";
import { Confirm, useArmed } from "./Confirm";
import { useLayoutStable } from "./layout-stable";
import { Origin } from "./Origin";
import { Lapsed, Sending } from "./Progress";

interface Props {
  machine: MachineView;
  session: Session;
  expired: ExpiredCard;
}

interface FrameProps extends Props {
  /** Given once all that it showed is on the page. Until then the call can only be dismissed. */
  card?: Card;
  children: ReactNode;
}

function Frame({ machine, session, expired, card, children }: FrameProps) {
  const controls = useRef<HTMLDivElement>(null);
  const stable = useLayoutStable(controls);
  const [armed, setArmed] = useArmed<Card>();
  const answer = useUnconfirmed(machine, expired);
  const sending = answer && !answer.hasExpired;
  const target = { session: session.id, card: expired.id };
  // A late answer to a question or a plan has nowhere to go, so the agent is told to ask again.
  const isCall = !card || card.kind === "tool";

  function approve({ digest }: Card) {
    setArmed(null);
    submitAnswer(machine, expired, { kind: "continue", args: { ...target, digest } });
  }

  return (
    <article
      className="card expired"
      data-risk={card && card.kind !== "tool" ? card.kind : expired.risk}
      data-widens={card?.widens}
      aria-label={`Expired ${expired.tool} request`}
      tabIndex={-1}
    >
      {children}
      {answer?.hasExpired && <Lapsed machine={machine} answer={answer} />}
      <div ref={controls} className="card-controls">
        {sending && <Sending machine={machine} answer={answer} />}
        {!sending && armed && <Confirm card={armed} enabled={stable} onConfirm={() => approve(armed)} />}
        {!sending && !armed && (
          <p className="card-extras hint">
            {isCall
              ? "Nobody answered in time, so it did not run. Approving allows it once."
              : "Nobody answered in time."}
          </p>
        )}
        {!sending && (
          <div className="card-answers">
            <button
              type="button"
              className="button"
              aria-keyshortcuts="D"
              disabled={!stable}
              onClick={() => submitAnswer(machine, expired, { kind: "dismiss", args: target })}
            >
              Dismiss
            </button>
            <button
              type="button"
              className="button primary"
              aria-keyshortcuts="A"
              disabled={!card || !stable || armed !== null}
              onClick={() => card && (needsConfirmation(card) ? setArmed(card) : approve(card))}
            >
              {isCall ? "Approve and continue" : "Ask me again"}
            </button>
          </div>
        )}
      </div>
    </article>
  );
}

function Fetched({ card, ...props }: Props & { card: Card }) {
  const { machine, session } = props;
  const body = useWholeText(machine.link.channel, session.id, card.preview.body, true);
  return (
    <Frame {...props} card={body.complete ? card : undefined}>
      <CardHead machine={machine} card={card} />
      <CardBody machine={machine} card={card} body={body} />
      {card.questions.map(({ text }, index) => (
        <p key={index} className="verbatim">
          {text}
        </p>
      ))}
    </Frame>
  );
}

export function ExpiredView(props: Props) {
  const { machine, expired } = props;
  const { data: card, error } = useQuery(machine.link.channel, "card", { card: expired.id });
  if (card) return <Fetched {...props} card={completeCard(card)} />;
  const wait = machine.status === "live" ? "" : ` It loads when ${machine.name} reconnects.`;
  return (
    <Frame {...props}>
      <Origin machine={machine} session={props.session.id} />
      <h3 className="card-title">
        <span>
          <Literal text={expired.tool} />
        </span>
      </h3>
      <pre className="code">
        <Literal text={expired.summary} />
      </pre>
      <p className="callout">{error ?? `Fetching the whole call before you decide.${wait}`}</p>
    </Frame>
  );
}
