// Who asks, how long there is to answer, and what is at stake.

import {
  ClipboardList,
  Eye,
  Hourglass,
  MessageCircleQuestion,
  PencilLine,
  Timer,
  TimerOff,
  TriangleAlert,
} from "lucide-react";
import type { MachineView } from "../../link/registry";
import { ago, countdown, duration } from "../../model/format";
import { plainWords } from "../../model/plain";
import type { Card } from "../../protocol/wire";
import { useTick } from "../hooks/state";
import { Literal } from "../text/Literal";
import { Origin } from "./Origin";

const URGENT_SECONDS = 30;

const RISK_LABELS = {
  "read-only": [<Eye key="" />, "Read-only"],
  changing: [<PencilLine key="" />, "Changing"],
  destructive: [<TriangleAlert key="" />, "Destructive"],
} as const;

export function Risk({ risk }: Pick<Card, "risk">) {
  const [icon, label] = RISK_LABELS[risk];
  return (
    <span className="risk">
      {icon} {label}
    </span>
  );
}

function TimeLeft({ machine, until }: { machine: MachineView; until: number }) {
  useTick(1000);
  const left = until - machine.link.channel.now();
  return (
    <span className="time-left" data-hurry={left < URGENT_SECONDS} role="timer">
      <Timer /> {left > 0 ? `${countdown(left)} left` : "Time is up"}
    </span>
  );
}

export function Waited({ machine, since }: { machine: MachineView; since: number }) {
  useTick(10_000);
  const seconds = machine.link.channel.now() - since;
  return (
    <span className="time-left" role="timer">
      <Hourglass /> <span className="waiting-word">Waiting</span>{" "}
      {seconds < 60 ? "<1 min" : duration(seconds)}
    </span>
  );
}

function Expired({ machine, at }: { machine: MachineView; at: number }) {
  useTick(10_000);
  return (
    <span className="time-left">
      <TimerOff /> Expired {ago(machine.link.channel.now() - at)}
    </span>
  );
}

export function CardTime({
  machine,
  card: { status, created_at, expires_at },
}: {
  machine: MachineView;
  card: Card;
}) {
  if (expires_at === null) return <Waited machine={machine} since={created_at} />;
  if (status === "expired") return <Expired machine={machine} at={expires_at} />;
  return <TimeLeft machine={machine} until={expires_at} />;
}

const ASK_TOOL = /^((mcp__)?pulse([-_]remote)?__?)?ask_agent$/;

export function CardHead({ machine, card }: { machine: MachineView; card: Card }) {
  return (
    <>
      <Origin machine={machine} session={card.session} subagent={card.subagent}>
        <CardTime machine={machine} card={card} />
      </Origin>
      {card.said && (
        <details className="said">
          <summary>{plainWords(card.said)}</summary>
        </details>
      )}
      <h3 className="card-title">
        {card.kind === "tool" && (
          <>
            <span>
              <Literal text={ASK_TOOL.test(card.tool) ? "Ask another agent" : card.tool} />
            </span>
            <Risk risk={card.risk} />
          </>
        )}
        {card.kind === "plan" && (
          <>
            <ClipboardList /> Plan
          </>
        )}
        {card.kind === "question" && (
          <>
            <MessageCircleQuestion /> {card.questions.length > 1 ? "Questions" : "Question"}
          </>
        )}
      </h3>
    </>
  );
}
