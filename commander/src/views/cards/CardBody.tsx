import { ShieldAlert } from "lucide-react";
import type { MachineView } from "../../link/registry";
import { relativeTo, withTilde } from "../../model/format";
import type { Card } from "../../protocol/wire";
import type { WholeText } from "../hooks/commands";
import { Literal } from "../text/Literal";
import { PreviewView } from "../text/PreviewView";
import { Stakes } from "./Stakes";

/** What approving the card would allow, and why it was asked. */
export function CardBody({ machine, card, body }: { machine: MachineView; card: Card; body: WholeText }) {
  const cwd = machine.sessions.find(({ id }) => id === card.session)?.cwd ?? "";
  // The reason only sums up the stakes, unless it names the rule that holds the call.
  const addsToStakes = card.stakes.length === 0 || card.reason.startsWith("Your rule");
  return (
    <>
      {card.widens && (
        <p className="callout" data-tone="bad">
          <strong>
            <ShieldAlert /> Extra access.
          </strong>{" "}
          Approving lets the agent out of its sandbox, or allows more than this one call.
        </p>
      )}
      {card.preview.format === "command" && card.cwd && card.cwd !== cwd && (
        <p className="starts-in">
          Starts in{" "}
          <strong className="path">
            <Literal text={withTilde(machine.info?.home, relativeTo(cwd, card.cwd))} />
          </strong>
        </p>
      )}
      {card.kind !== "question" && <PreviewView preview={card.preview} text={body.text} cwd={cwd} />}
      {!body.complete && (
        <p className="callout">
          {body.error ??
            `Fetching all ${card.preview.body.size.toLocaleString("en")} characters before you decide.`}
        </p>
      )}
      {card.stakes.length > 0 && <Stakes card={card} />}
      {card.kind === "tool" && card.reason && addsToStakes && (
        <p className="reason">
          <Literal text={card.reason} />
        </p>
      )}
    </>
  );
}
