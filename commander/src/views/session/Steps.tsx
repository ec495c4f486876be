// Tool calls, and the groups that they fold into.
import {
  Ban,
  Bot,
  Check,
  ChevronRight,
  CircleAlert,
  FileMinus,
  FileText,
  Globe,
  Hand,
  Layers,
  type LucideIcon,
  PencilLine,
  SquareTerminal,
  Wrench,
} from "lucide-react";
import type { ReactNode } from "react";
import { isRunning } from "../../model/attention";
import { baseName, count } from "../../model/format";
import type { GroupItem, ToolItem } from "../../model/timeline";
import type { ToolCall } from "../../protocol/wire";
import { InlineImage } from "../files/InlineImage";
import { Spinner } from "../shell/Empty";
import { CopyButton } from "../text/CopyButton";
import { Literal } from "../text/Literal";
import { PreviewView } from "../text/PreviewView";
import { DecisionLine } from "./DecisionLine";
import { LongText } from "./LongText";
import { StepOutput } from "./StepOutput";
import { useScope } from "./scope";
import { UndoPassed } from "./UndoPassed";

export interface Folding {
  open: boolean;
  /** Time travel is on, so nothing is running. */
  isPast: boolean;
  onToggle(): void;
}

const ICONS: Record<ToolCall["kind"], LucideIcon> = {
  command: SquareTerminal,
  edit: PencilLine,
  read: FileText,
  web: Globe,
  agent: Bot,
  other: Wrench,
};

const COMPACT = new Intl.NumberFormat("en", { notation: "compact" });

const MARKS = {
  ok: <Check className="mark good" role="img" aria-label="Done" />,
  error: <CircleAlert className="mark bad" role="img" aria-label="Failed" />,
  denied: <Ban className="mark bad" role="img" aria-label="Not allowed" />,
  waiting: <Hand className="mark waiting" role="img" aria-label="Waiting for you" />,
  running: <Spinner />,
  passed: <FileMinus className="mark" role="img" aria-label="Deletes or overwrites, not held" />,
};

interface StepProps extends Omit<Folding, "isPast"> {
  Icon: LucideIcon;
  name: string;
  summary: ReactNode;
  mark: ReactNode;
  children?: ReactNode;
}

export function Step({ Icon, name, summary, mark, open, onToggle, children }: StepProps) {
  return (
    <details
      className="step"
      open={open}
      onToggle={({ currentTarget }) => currentTarget.open !== open && onToggle()}
    >
      <summary>
        <Icon />
        <strong>{name}</strong>
        <span className="step-summary">{summary}</span>
        {mark}
        <ChevronRight className="chevron" />
      </summary>
      {open && children && <div className="step-body">{children}</div>}
    </details>
  );
}

export function ToolView({ item, isPast, ...folding }: Folding & { item: ToolItem }) {
  const { machine, session } = useScope();
  const { call, result, decision, settled } = item;
  const isHeld = machine.cards.some((card) => card.call === call.id && card.status !== "sent");
  const isRefused = decision !== undefined && decision.outcome !== "approved";
  const isLive = !isPast && !settled && !isRefused && isRunning(session) && machine.status === "live";
  const status = result?.status ?? (isLive ? (isHeld ? "waiting" : "running") : null);
  const passed = isRefused || status === "denied" ? undefined : item.passed;

  return (
    <>
      <Step
        Icon={ICONS[call.kind]}
        name={call.tool}
        summary={
          <code>
            <Literal text={call.summary} />
          </code>
        }
        mark={
          <>
            {passed?.note && MARKS.passed}
            {status && MARKS[status]}
          </>
        }
        {...folding}
      >
        {passed && (
          <div className="passed">
            <DecisionLine decision={passed} />
            {passed.turn !== null && !isPast && <UndoPassed turn={passed.turn} />}
          </div>
        )}
        <LongText start={call.preview.body}>
          {(text) => (
            <div className={call.preview.format === "command" ? "with-copy" : undefined}>
              <PreviewView preview={call.preview} text={text} cwd={session.cwd} />
              {call.preview.format === "command" && <CopyButton text={text} label="Copy command" />}
            </div>
          )}
        </LongText>
        {result && result.output.size > 0 && <StepOutput result={result} />}
      </Step>
      {decision && <DecisionLine decision={decision} />}
      {result?.images.map((image, index) => (
        <InlineImage
          key={index}
          source={{ session: session.id, image }}
          name={call.preview.path ? baseName(call.preview.path) : `image from ${call.tool}`}
        />
      ))}
    </>
  );
}

export function GroupView({ item, isPast, ...folding }: Folding & { item: GroupItem }) {
  const { machine, session } = useScope();
  const steps = item.children.filter(({ type }) => type === "tool" || type === "subagent");
  if (item.type === "subagent") {
    const isLive = !isPast && isRunning(session) && machine.status === "live";
    const mark = item.finished ? MARKS.ok : isLive && MARKS.running;
    const { calls = 0, tokens = 0 } = item.progress ?? {};
    const size = tokens ? ` · ${COMPACT.format(tokens)} tokens` : "";
    return (
      <Step
        Icon={Bot}
        name={item.name}
        summary={`${count(Math.max(calls, steps.length), "step")}${size}`}
        mark={mark}
        {...folding}
      />
    );
  }
  const names = new Set(steps.map((step) => (step.type === "tool" ? step.call.tool : "subagent")));
  const wentWrong = steps.some((step) => step.type === "tool" && step.result && step.result.status !== "ok");
  const mark = (
    <>
      {steps.some((step) => step.type === "tool" && step.passed?.note) && MARKS.passed}
      {wentWrong && MARKS.error}
    </>
  );
  return (
    <Step
      Icon={Layers}
      name={count(steps.length, "step")}
      summary={[...names].join(", ")}
      mark={mark}
      {...folding}
    />
  );
}
