import type { ToolResult } from "../../protocol/wire";
import { useWholeText } from "../hooks/commands";
import { Output } from "../text/Output";
import { LongText } from "./LongText";
import { useScope } from "./scope";

/** A long output does not travel with its event, and is fetched when its step is opened. */
export function StepOutput({ result: { seq, output } }: { result: ToolResult }) {
  const { machine, session } = useScope();
  const start = { ...output, blob: output.text ? null : `output:${seq}` };
  const { text, complete, error } = useWholeText(machine.link.channel, session.id, start, true);
  if (complete) return <LongText start={{ ...output, text }}>{(all) => <Output text={all} />}</LongText>;
  const waiting =
    machine.status === "live" ? "Loading the output" : `The output loads when ${machine.name} reconnects`;
  return <p className="hint">{error ?? waiting}</p>;
}
