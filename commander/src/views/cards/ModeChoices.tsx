import type { Card } from "../../protocol/wire";

interface Props {
  card: Card;
  disabled: boolean;
  onPick(mode: string): void;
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
