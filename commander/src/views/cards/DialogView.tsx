import { Monitor, SquareTerminal } from "lucide-react";
import { sessionHref } from "../../device/route";
import type { MachineView } from "../../link/registry";
import type { Dialog, Session } from "../../protocol/wire";
import { Literal } from "../text/Literal";
import { Waited } from "./CardHead";
import { Origin } from "./Origin";

interface Props {
  machine: MachineView;
  session: Session;
  dialog: Dialog;
}

/** Something that blocks the agent and that Pulse cannot answer for the user. */
export function DialogView({ machine, session, dialog }: Props) {
  return (
    <article className="card" data-risk="dialog" aria-label="Dialog" tabIndex={-1}>
      <Origin machine={machine} session={session.id}>
        <Waited machine={machine} since={dialog.since} />
      </Origin>
      <h3 className="card-title">
        <Monitor /> Needs you
      </h3>
      <p className="verbatim">
        <Literal text={dialog.text} />
      </p>
      <p className="reason">
        This can be answered only in the agent's terminal
        {!session.capabilities.terminal && `, on ${machine.name}`}.
        {!dialog.modal && " The agent still reads messages."}
      </p>
      {session.capabilities.terminal && (
        <a className="button primary" href={sessionHref(machine.id, session.id, "terminal")}>
          <SquareTerminal /> Open the terminal
        </a>
      )}
    </article>
  );
}
