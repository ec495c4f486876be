// Where an answer has got to. The outcome itself is never shown from here.
import { Monitor } from "lucide-react";
import type { MachineView } from "../../link/registry";
import { countdown } from "../../model/format";
import type { Card } from "../../protocol/wire";
import { Spinner } from "../shell/Empty";
import type { Unconfirmed } from "./answering";

const nounFor = ({ kind }: Pick<Card, "kind">, approve: boolean | null): string =>
  !approve ? "denial" : kind === "question" ? "answer" : "approval";

function nameOf({ entry }: Unconfirmed, kind: Card["kind"]): string {
  if (entry.kind === "dismiss") return "dismissal";
  if (entry.kind === "continue") return "approval";
  return nounFor({ kind }, entry.args.approve) + (entry.args.note ? " and note" : "");
}

interface Props {
  machine: MachineView;
  answer: Unconfirmed;
  kind?: Card["kind"];
}

export function Sending({ machine, answer, kind = "tool" }: Props) {
  return (
    <p className="progress" role="status">
      <Spinner />
      <span>
        <strong>Sending {nameOf(answer, kind)}</strong>
        {machine.status !== "live" && (
          <small>
            Waits for {machine.name} to reconnect.{" "}
            <span role="timer">Expires in {countdown(answer.left)}.</span>
          </small>
        )}
      </span>
    </p>
  );
}

/** A link can drop after the answer has crossed it, so this cannot say that nothing happened. */
export function Lapsed({ machine, answer, kind = "tool" }: Props) {
  return (
    <p className="callout" role="alert">
      <strong>Your {nameOf(answer, kind)} expired.</strong> Unless it reached {machine.name} before the
      connection dropped, it will not be applied.
    </p>
  );
}

/** For a card that is out of this device's hands. */
export function Elsewhere({ card }: { card: Card }) {
  if (card.status === "desk") {
    return (
      <p className="progress" role="status">
        <Monitor /> Answer this on the laptop
      </p>
    );
  }
  return (
    <p className="progress" role="status">
      <Spinner />
      <span>
        <strong>Sent {nounFor(card, card.approve)}</strong>
        <small>Waiting for the agent to confirm</small>
      </span>
    </p>
  );
}
