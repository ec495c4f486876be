import { OctagonX } from "lucide-react";
import { useState } from "react";
import { registry } from "../../app";
import type { Route } from "../../device/route";
import type { OutboxCommand } from "../../link/outbox";
import type { MachineView } from "../../link/registry";
import { isAtWork, isClosedByStop } from "../../model/attention";
import { folderName } from "../../model/folders";
import { count, titleOf } from "../../model/format";
import type { Session } from "../../protocol/wire";
import { toast } from "../../toasts";
import { useOutbox } from "../hooks/state";
import { Spinner } from "./Empty";
import { Sheet } from "./Sheet";

interface Stop {
  command: OutboxCommand;
  title: string;
  scope?: string;
  covers(session: Session): boolean;
}

const stopOf = (session: string | null): OutboxCommand => ({ kind: "stop", args: { session } });

function stopFor(route: Route, machines: MachineView[]): Stop {
  if (route.page === "session")
    return {
      command: stopOf(route.session),
      title: "Stops this session",
      covers: ({ id }) => id === route.session,
    };
  if (route.page === "group") {
    return {
      command: { kind: "stop_group", args: { group: route.group } },
      title: "Stops this group",
      scope: "these",
      covers: ({ group }) => group === route.group,
    };
  }
  const atWork = machines.flatMap(({ sessions }) => sessions).filter(isAtWork).length;
  return {
    command: stopOf(null),
    title: atWork > 0 ? `Stops ${count(atWork, "session")} at work` : "No session is at work",
    scope: "all",
    covers: () => true,
  };
}

interface WarningProps {
  closing: { machine: MachineView; session: Session }[];
  onConfirm(): void;
  onClose(): void;
}

function SecondStop({ closing, onConfirm, onClose }: WarningProps) {
  const footer = (
    <button type="button" className="button danger grow" onClick={onConfirm}>
      Stop and close {closing.length > 1 ? "them" : "it"}
    </button>
  );
  return (
    <Sheet title="Stop a second time?" onClose={onClose} footer={footer}>
      <p>
        <strong>A second stop closes the session in your terminal.</strong> The conversation is kept, and can
        be resumed. If you wait instead, the agent's next call is denied and its terminal stays open.
      </p>
      <ul className="panel rows" aria-label="Still stopping">
        {closing.map(({ machine, session }) => (
          <li key={`${machine.id}/${session.id}`} className="session-row">
            <strong>{titleOf(session)}</strong>
            <small>
              {folderName(machine, session.cwd)} on {machine.name}
            </small>
          </li>
        ))}
      </ul>
    </Sheet>
  );
}

export function EmergencyStop({ machines, route }: { machines: MachineView[]; route: Route }) {
  const { command, title, scope, covers } = stopFor(route, machines);
  const outbox = useOutbox();
  const isSending = ({ id }: MachineView, wanted: OutboxCommand) =>
    outbox.some(
      ({ machine, kind, args }) =>
        machine === id && JSON.stringify({ kind, args }) === JSON.stringify(wanted),
    );
  const sending = machines.some((machine) => isSending(machine, command));
  const closing = machines.flatMap((machine) =>
    machine.sessions
      .filter((session) => covers(session) && isClosedByStop(session))
      .map((session) => ({ machine, session })),
  );
  /** The page on which the warning was raised. */
  const [warning, setWarning] = useState<Route | null>(null);
  if (warning && (warning !== route || closing.length === 0)) setWarning(null);

  function send(machine: MachineView, stop: OutboxCommand) {
    if (!isSending(machine, stop)) registry.outbox.submit(machine.id, stop);
    if (machine.status !== "live")
      toast("bad", "Not stopped yet", `${machine.name} is not connected. The stop expires in a minute.`);
  }

  // A second stop is harsher than the first, so a bounce of the thumb must not count as one.
  function press(clicks: number) {
    if (clicks > 1) return;
    setWarning(route);
    for (const machine of machines) {
      // Whatever else is at work does not wait for the warning to be read.
      const others = machine.sessions.filter(
        (each) => covers(each) && isAtWork(each) && !isClosedByStop(each),
      );
      const wouldClose = closing.some((each) => each.machine === machine);
      for (const stop of wouldClose ? others.map(({ id }) => stopOf(id)) : [command]) send(machine, stop);
    }
  }

  function confirm() {
    setWarning(null);
    for (const machine of new Set(closing.map((each) => each.machine))) send(machine, command);
  }

  return (
    <>
      <button
        type="button"
        className="stop"
        aria-label="Emergency stop"
        aria-keyshortcuts="Shift+S"
        title={title}
        aria-busy={sending}
        onClick={({ detail }) => press(detail)}
      >
        {sending ? <Spinner /> : <OctagonX />}
        <span data-scope={scope}>Stop</span>
      </button>
      {warning && <SecondStop closing={closing} onConfirm={confirm} onClose={() => setWarning(null)} />}
    </>
  );
}
