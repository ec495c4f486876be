// One choice of how far a rule reaches, with the rule itself in sight.
import { useState } from "react";
import type { MachineView } from "../../link/registry";
import { folderName } from "../../model/folders";
import type { Card, Decide } from "../../protocol/wire";
import { Segments } from "../files/Segments";
import { Literal } from "../text/Literal";

export type Grant = Pick<Decide, "always" | "allow" | "mode">;

interface Reach {
  name: string;
  rule: string;
  effect: string;
  grant: Grant;
}

/** Narrowest first. */
function reachesOf(machine: MachineView, { rule, offer }: Card): Reach[] {
  const reaches: Reach[] = [];
  if (rule !== null) {
    const effect = "Approves this call, and the same again until this session ends.";
    reaches.push({ name: "This session", rule, effect, grant: { always: true } });
  }
  if (offer) {
    const lasting = (where: string) =>
      `Approves this call, and lifts the gate for the same ${where}. The agent itself may still ask.`;
    reaches.push(
      {
        name: "This folder",
        rule: offer.in_folder,
        effect: lasting(`in ${folderName(machine, offer.folder)}`),
        grant: { allow: "in_folder" },
      },
      {
        name: "Everywhere",
        rule: offer.everywhere,
        effect: lasting(`anywhere on ${machine.name}`),
        grant: { allow: "everywhere" },
      },
    );
  }
  return reaches;
}

interface Props {
  machine: MachineView;
  card: Card;
  enabled: boolean;
  /** An approval waits for its second tap, so what it grants must not change. */
  locked: boolean;
  onAllow(grant: Grant): void;
}

export function AlwaysAllow({ machine, card, enabled, locked, onAllow }: Props) {
  const [chosen, choose] = useState("");
  const reaches = reachesOf(machine, card);
  const reach = reaches.find(({ name }) => name === chosen) ?? reaches[0];
  if (!reach) return null;
  const names = Object.fromEntries(reaches.map(({ name }) => [name, name]));
  return (
    <section className="always" aria-label="Stop asking">
      {reaches.length > 1 && (
        <Segments label="Allow it in" names={names} value={reach.name} disabled={locked} onChange={choose} />
      )}
      <code className="code path">
        <Literal text={reach.rule.trimEnd()} />
      </code>
      <div className="card-action">
        <p className="hint">
          <Literal text={reach.effect} />
        </p>
        <button
          type="button"
          className="button"
          disabled={!enabled || locked}
          onClick={() => onAllow(reach.grant)}
        >
          Always allow
        </button>
      </div>
    </section>
  );
}
