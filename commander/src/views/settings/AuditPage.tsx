import { ChevronRight, KeyRound } from "lucide-react";
import { useState } from "react";
import { sessionHref } from "../../device/route";
import type { MachineView } from "../../link/registry";
import { gatherPassed } from "../../model/audit";
import { folderName, projectOf } from "../../model/folders";
import { count, titleOf } from "../../model/format";
import type { AuditEntry } from "../../protocol/wire";
import { FileSheets } from "../files/sheets";
import { useQuery } from "../hooks/commands";
import { DecisionLine } from "../session/DecisionLine";
import { ScopeContext } from "../session/scope";
import { UndoPassed } from "../session/UndoPassed";
import { Awaiting, Empty } from "../shell/Empty";
import { Literal } from "../text/Literal";
import { MachinePicker } from "./MachinePicker";

const WHEN = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

function Entry({ machine, entry }: { machine: MachineView; entry: AuditEntry }) {
  const session = machine.sessions.find(({ id }) => id === entry.session);
  const by = entry.device_note ? `${entry.by} (${entry.device_note})` : entry.by;
  return (
    <li className="audit-entry">
      <div className="line">
        <DecisionLine decision={{ ...entry, by }} />
        {entry.passkey && (
          <span className="tag">
            <KeyRound /> Passkey
          </span>
        )}
      </div>
      <code>
        <Literal text={entry.summary} />
      </code>
      <p className="hint">
        {entry.tool} · {entry.risk} · {WHEN.format(entry.at * 1000)}
      </p>
      {session && (
        <a className="hint" href={sessionHref(machine.id, session.id)}>
          {titleOf(session)} · {folderName(machine, projectOf(machine, session))}
        </a>
      )}
      {session && entry.outcome === "passed" && entry.turn !== null && (
        <ScopeContext value={{ machine, session }}>
          <FileSheets onLeave={() => location.assign(sessionHref(machine.id, session.id))}>
            <UndoPassed turn={entry.turn} />
          </FileSheets>
        </ScopeContext>
      )}
    </li>
  );
}

function PassedCalls({ machine, entries }: { machine: MachineView; entries: AuditEntry[] }) {
  return (
    <li>
      <details className="passed-calls">
        <summary>
          <span className="grow">{count(entries.length, "call")} that the gate did not hold</span>
          <ChevronRight className="chevron" />
        </summary>
        <ul className="rows" aria-label="Not held">
          {entries.map((entry, index) => (
            <Entry key={index} machine={machine} entry={entry} />
          ))}
        </ul>
      </details>
    </li>
  );
}

/** One page of decisions and, on request, those before it. */
function Decisions({ machine, before }: { machine: MachineView; before: number | null }) {
  const { data, error } = useQuery(machine.link.channel, "audit", { before });
  const [showOlder, setShowOlder] = useState(false);
  if (!data) return <Awaiting machine={machine} error={error} />;
  if (data.entries.length === 0) return before === null && <Empty title="No decisions yet" />;
  return (
    <>
      <ul className="panel rows" aria-label="Decisions">
        {gatherPassed(data.entries).map((row, index) =>
          Array.isArray(row) ? (
            <PassedCalls key={index} machine={machine} entries={row} />
          ) : (
            <Entry key={index} machine={machine} entry={row} />
          ),
        )}
      </ul>
      {data.next !== null && showOlder && <Decisions machine={machine} before={data.next} />}
      {data.next !== null && !showOlder && (
        <button type="button" className="button" onClick={() => setShowOlder(true)}>
          Show older
        </button>
      )}
    </>
  );
}

export default function AuditPage({ machines }: { machines: MachineView[] }) {
  return (
    <MachinePicker machines={machines}>
      {(machine) => <Decisions key={machine.id} machine={machine} before={null} />}
    </MachinePicker>
  );
}
