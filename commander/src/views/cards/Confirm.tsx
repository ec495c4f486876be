import { useEffect, useRef, useState } from "react";
import type { Card } from "../../protocol/wire";
import type { Grant } from "./AlwaysAllow";
import { useLayoutStable } from "./layout-stable";

const ARMED_MS = 15_000;

/** Holds an approval between its two steps, and lets it lapse if the second does not come. */
export function useArmed<T>() {
  const [armed, setArmed] = useState<T | null>(null);
  useEffect(() => {
    if (!armed) return;
    const timer = setTimeout(setArmed, ARMED_MS, null);
    return () => clearTimeout(timer);
  }, [armed]);
  return [armed, setArmed] as const;
}

function warningFor({ risk, widens, stakes }: Card, { always, allow }: Grant): string {
  if (allow) return allow === "in_folder" ? "Adds the rule for this folder." : "Adds the rule everywhere.";
  if (always) return "Adds the rule for this session.";
  if (risk !== "destructive") return "This grants extra access.";
  if (stakes.length === 0 || widens) return "This may be irreversible.";
  const covered = stakes.filter(({ undo }) => undo).length;
  if (covered === stakes.length) return "Undo can bring it back.";
  return covered > 0 ? "Undo covers only part of it." : "Undo cannot bring it back.";
}

interface ConfirmProps {
  card: Card;
  enabled: boolean;
  grant?: Grant;
  onConfirm(): void;
}

/** The second step of an approval that needs one. It is in the row above `Approve`, out of reach of a double tap. */
export function Confirm({ card, enabled, grant = {}, onConfirm }: ConfirmProps) {
  const row = useRef<HTMLDivElement>(null);
  const stable = useLayoutStable(row);
  // `Always allow` stands some way above this row.
  useEffect(() => {
    row.current?.scrollIntoView({ block: "nearest" });
  }, []);
  const isDestructive = card.risk === "destructive";
  return (
    <div ref={row} className="card-extras confirm">
      <button type="button" className="button danger" disabled={!enabled || !stable} onClick={onConfirm}>
        {isDestructive ? "Yes, run it" : "Yes, allow it"}
      </button>
      <span role="alert">{warningFor(card, grant)}</span>
    </div>
  );
}
