// Goes on from an earlier point of the conversation, in a new session or in this one.
import { GitFork } from "lucide-react";
import { useState } from "react";
import { sessionHref, type Tab } from "../../device/route";
import { tooLong } from "../../model/limits";
import { LimitNotice } from "../compose/LimitNotice";
import { useCommand, useQuery } from "../hooks/commands";
import { Select, TextArea } from "../settings/fields";
import { Awaiting } from "../shell/Empty";
import { Sheet } from "../shell/Sheet";
import { useScope } from "./scope";

const TITLE = "Fork or rewind";

function ForkSheet({ onClose }: { onClose(): void }) {
  const { machine, session } = useScope();
  const { channel } = machine.link;
  const { busy, run } = useCommand(channel, "The message was not sent");
  const { data: plan, error } = useQuery(channel, "plan_fork", { session: session.id });
  const [point, setPoint] = useState("");
  const [text, setText] = useState("");
  const problem = tooLong("task", text);
  const isReady = Boolean(plan && text.trim()) && !problem && !busy && machine.status === "live";

  async function go(kind: "fork" | "rewind") {
    const args = { session: session.id, text: text.trim(), before: Number(point) };
    const queued = await run(kind, point ? args : { ...args, before: null });
    if (!queued) return;
    onClose();
    location.hash = sessionHref(machine.id, queued.session);
  }

  const footer = (
    <div className="inline-form grow">
      <button
        type="button"
        className="button grow"
        disabled={!isReady || !point || Boolean(plan?.rewind_problem)}
        onClick={() => go("rewind")}
      >
        Rewind
      </button>
      <button type="button" className="button primary grow" disabled={!isReady} onClick={() => go("fork")}>
        Fork
      </button>
    </div>
  );

  return (
    <Sheet title={TITLE} onClose={onClose} footer={footer}>
      {plan ? (
        <div className="stack">
          <Select
            label="Go on from"
            value={point}
            choices={[
              { value: "", label: "The end" },
              ...plan.prompts.map(({ seq, text }) => ({ value: String(seq), label: `Before: ${text}` })),
            ]}
            onChange={setPoint}
          />
          <TextArea label="Next prompt" value={text} onChange={setText} />
          <LimitNotice problem={problem} />
          <p className="hint">
            Fork starts a new session in the same folder. Rewind drops the later turns from this one. Neither
            changes a file: Undo does that.
          </p>
          {point && plan.rewind_problem && <p className="callout">{plan.rewind_problem}.</p>}
        </div>
      ) : (
        <Awaiting machine={machine} error={error} />
      )}
    </Sheet>
  );
}

/** Above the conversation it has the place of Interrupt and Take over, when they leave it free. */
export function Fork({ tab }: { tab: Tab }) {
  const { session } = useScope();
  const [isOpen, setOpen] = useState(false);
  const isIdle = !["working", "waiting", "stopping"].includes(session.state);
  const hasRoom = tab === "config" || (tab === "chat" && !session.capabilities.take_over);
  return (
    <>
      {session.agent === "claude" && !session.demo && isIdle && hasRoom && (
        <button type="button" className="icon" aria-label={TITLE} title={TITLE} onClick={() => setOpen(true)}>
          <GitFork />
        </button>
      )}
      {isOpen && <ForkSheet onClose={() => setOpen(false)} />}
    </>
  );
}
