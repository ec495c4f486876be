import { BellRing } from "lucide-react";
import { lazy } from "react";
import { when } from "../../model/format";
import type { Item } from "../../model/timeline";
import type { Notice } from "../../protocol/wire";
import { CopyButton } from "../text/CopyButton";
import { Output } from "../text/Output";
import { Prose } from "../text/Prose";
import { withCode } from "../text/withCode";
import { MarkerView, ThinkingView } from "./Asides";
import { DecisionLine } from "./DecisionLine";
import { LongText } from "./LongText";
import { MailView, PromptView } from "./Messages";
import { type Folding, GroupView, ToolView } from "./Steps";
import { Summary } from "./Summary";
import { useScope } from "./scope";

const Reply = lazy(() => import("../files/Reply"));

function Speech({ text, seq }: { text: string; seq?: number }) {
  const canReadFiles = !useScope().machine.info?.isOutdated;
  return (
    <div className="speech">
      <CopyButton text={text} label="Copy reply" />
      <Prose text={text}>{canReadFiles ? <Reply text={text} seq={seq} /> : undefined}</Prose>
    </div>
  );
}

function Announcement({ title, text }: { title: string; text: string }) {
  return (
    <div className="announcement" role="note">
      <strong>
        <BellRing /> {title}
      </strong>
      <p className="verbatim">{text}</p>
    </div>
  );
}

function NoticeView({ notice: { level, text, at } }: { notice: Notice }) {
  if (level === "agent") return <Announcement title="The agent wants you to know" text={text} />;
  if (level === "script")
    return <Announcement title={`Your script, ${when(at, Date.now() / 1000)}`} text={text} />;
  return (
    <p className="notice verbatim" data-level={level}>
      {withCode(text)}
    </p>
  );
}

export function ItemView({ item, ...folding }: Folding & { item: Item }) {
  switch (item.type) {
    case "prompt":
      return <PromptView prompt={item.event} />;
    case "printed":
      return <LongText start={item.event.text}>{(text) => <Output text={text} />}</LongText>;
    case "thinking":
      return <ThinkingView thinking={item.event} {...folding} />;
    case "marker":
      return <MarkerView marker={item.event} {...folding} />;
    case "mail":
      return <MailView mail={item.event} />;
    case "speech":
      return <Speech text={item.text} seq={item.seqs[0]} />;
    case "tool":
      return <ToolView item={item} {...folding} />;
    case "subagent":
    case "steps":
      return <GroupView item={item} {...folding} />;
    case "decision":
      return (
        <>
          <p className="notice">{item.event.summary}</p>
          <DecisionLine decision={item.event} />
        </>
      );
    case "notice":
      return <NoticeView notice={item.event} />;
    case "turn_end":
      return <Summary end={item.event} {...folding} />;
  }
}
