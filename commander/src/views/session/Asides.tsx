// What stands beside the dialogue: the model's thinking, and breaks in the conversation.
import { Brain, ChevronRight, GitFork, Hand, type LucideIcon, Rewind, Shrink } from "lucide-react";
import { plainWords } from "../../model/plain";
import type { Marker, Thinking } from "../../protocol/wire";
import { Prose } from "../text/Prose";
import { LongText } from "./LongText";
import { type Folding, Step } from "./Steps";

const ICONS: Record<Marker["kind"], LucideIcon> = {
  compacted: Shrink,
  rewound: Rewind,
  interrupted: Hand,
  forked: GitFork,
};

export function ThinkingView({ thinking, ...folding }: Folding & { thinking: Thinking }) {
  const opening = folding.open ? "" : plainWords(thinking.text.text.slice(0, 200));
  return (
    <Step Icon={Brain} name="Thinking" summary={opening} mark={null} {...folding}>
      <LongText start={thinking.text}>{(text) => <Prose text={text} />}</LongText>
    </Step>
  );
}

export function MarkerView({ marker, open, onToggle }: Folding & { marker: Marker }) {
  const Icon = ICONS[marker.kind];
  const words = (
    <span>
      <Icon /> {marker.text}
    </span>
  );
  if (!marker.summary?.text) return <p className="marker">{words}</p>;
  return (
    <details open={open} onToggle={({ currentTarget }) => currentTarget.open !== open && onToggle()}>
      <summary className="marker">
        {words}
        <ChevronRight className="chevron" />
      </summary>
      {open && <LongText start={marker.summary}>{(text) => <Prose text={text} />}</LongText>}
    </details>
  );
}
