import type { Card } from "../../protocol/wire";

interface Props {
  card: Card;
  disabled: boolean;
  onPick(mode: string): void;
}

const FOR_A_PLAN = { acceptEdits: "Approve, accept edits", auto: "Approve in auto mode" };
const FOR_AN_EDIT = { acceptEdits: "Accept all edits" };

/** The modes that the desk's dialog would offer for this card, with their buttons' names. */
function shortcutsOf({ kind, preview, risk, widens }: Card): Record<string, string> {
  if (kind === "plan") return FOR_A_PLAN;
  return preview.format === "diff" && risk !== "destructive" && !widens ? FOR_AN_EDIT : {};
}

/** Those modes, under `Approve`: a short screen must not show a wider approval in place of the plain one. */
export function ModeShortcuts({ card, disabled, onPick }: Props) {
  const names = shortcutsOf(card);
  const offered = card.modes.filter(({ value }) => value in names);
  if (offered.length === 0) return null;
  return (
    <div className="card-shortcuts">
      {offered.map(({ value }) => (
        <button
          key={value}
          type="button"
          className="button"
          disabled={disabled}
          onClick={() => onPick(value)}
        >
          {names[value]}
        </button>
      ))}
    </div>
  );
}

/** Approvals that also switch the agent's permission mode, a row each. */
export function ModeChoices({ card, disabled, onPick }: Props) {
  return card.modes.map(({ value, label, description }) => (
    <div key={value} className="card-action">
      <p className="hint">Approves this call, and switches the mode. {description}.</p>
      <button
        type="button"
        className="button"
        aria-label={`${label} mode`}
        disabled={disabled}
        onClick={() => onPick(value)}
      >
        {label}
      </button>
    </div>
  ));
}
