// The rules in a machine's rules.toml.
import { X } from "lucide-react";
import { useState } from "react";
import type { MachineView } from "../../link/registry";
import { withTilde } from "../../model/format";
import type { UserRule } from "../../protocol/wire";
import { toast } from "../../toasts";
import { useCommand, useQuery } from "../hooks/commands";
import { Awaiting, Empty, Spinner } from "../shell/Empty";
import { Sheet } from "../shell/Sheet";
import { Literal } from "../text/Literal";
import { MachinePicker } from "./MachinePicker";

/** In the order in which they win. */
const ACTIONS: Record<UserRule["action"], { title: string; without: string }> = {
  deny: { title: "Always denied", without: "Such calls will no longer be denied by it." },
  wait: { title: "Always held for you", without: "Such calls may then run without asking you." },
  allow: { title: "Let through the gate", without: "The gate will judge such calls again." },
};

function RuleText({ rule }: { rule: UserRule }) {
  return (
    <div>
      <code>
        <Literal text={rule.text} />
      </code>
      {rule.reason && (
        <small>
          <Literal text={rule.reason} />
        </small>
      )}
    </div>
  );
}

function Removal({ machine, rule, onClose }: { machine: MachineView; rule: UserRule; onClose(): void }) {
  const { busy, run } = useCommand(machine.link.channel, "The rule was not removed");
  async function remove() {
    if (await run("remove_rule", { rule: rule.id })) toast("good", "Rule removed");
    onClose();
  }
  const footer = (
    <button type="button" className="button danger grow" disabled={busy} onClick={remove}>
      {busy && <Spinner />} Yes, remove it
    </button>
  );
  return (
    <Sheet title="Remove this rule?" onClose={onClose} footer={footer}>
      <div className="panel rule">
        <RuleText rule={rule} />
      </div>
      <p>{ACTIONS[rule.action].without}</p>
    </Sheet>
  );
}

function Rules({ machine }: { machine: MachineView }) {
  const [removing, setRemoving] = useState<UserRule | null>(null);
  const isLive = machine.status === "live";
  // The file is also edited by hand, so it is read again after each attempt, whatever came of that.
  const { data, error } = useQuery(machine.link.channel, "rules", {}, [isLive, removing?.id]);
  if (!data) return <Awaiting machine={machine} error={error} />;
  const { path, rules, problem } = data;
  return (
    <>
      {problem && (
        <div className="callout gate-problem" data-tone="bad" role="alert">
          <strong>No rule can be added or removed</strong>
          <p className="cause verbatim">{problem}</p>
        </div>
      )}
      {rules.length === 0 && !problem && (
        <Empty title="No rules" alive={isLive}>
          Make one from a card, with More and then Always allow.
        </Empty>
      )}
      {Object.entries(ACTIONS).map(([action, { title }]) => {
        const members = rules.filter((rule) => rule.action === action);
        return (
          members.length > 0 && (
            <section key={action}>
              <div className="section-head">
                <h2>{title}</h2>
              </div>
              <ul className="panel rows" aria-label={title}>
                {members.map((rule, index) => (
                  <li key={index} className="rule">
                    <RuleText rule={rule} />
                    <button
                      type="button"
                      className="icon"
                      aria-label="Remove rule"
                      disabled={Boolean(problem) || !isLive}
                      onClick={() => setRemoving(rule)}
                    >
                      <X />
                    </button>
                  </li>
                ))}
              </ul>
            </section>
          )
        );
      })}
      <p className="hint footnote">
        Rules are kept in <span className="path">{withTilde(machine.info?.home, path)}</span> on{" "}
        {machine.name}. Where several match, denying wins over holding, and holding over letting through.
      </p>
      {removing && <Removal machine={machine} rule={removing} onClose={() => setRemoving(null)} />}
    </>
  );
}

export default function RulesPage({ machines }: { machines: MachineView[] }) {
  return (
    <MachinePicker machines={machines}>
      {(machine) => <Rules key={machine.id} machine={machine} />}
    </MachinePicker>
  );
}
