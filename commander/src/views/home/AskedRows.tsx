// The agents that a session has asked, under its own row.
import { CornerDownRight } from "lucide-react";
import { useState } from "react";
import { sessionHref } from "../../device/route";
import type { MachineView } from "../../link/registry";
import { isAtWork } from "../../model/attention";
import { cost, titleOf } from "../../model/format";
import type { Entry } from "../../model/overview";
import { SessionState } from "./SessionRow";

/** Those at work always show, and this many of the latest besides. */
const LATEST = 3;

interface Props {
  entries: Entry<MachineView>[];
  selected?: string;
}

export function AskedRows({ entries, selected }: Props) {
  const [showAll, setShowAll] = useState(false);
  const shown = entries.filter(
    ({ key, session }, index) => showAll || isAtWork(session) || key === selected || index < LATEST,
  );
  return (
    <ul className="asked" aria-label="Asked agents">
      {shown.map(({ key, machine, session, asked }) => (
        <li key={key}>
          <a
            className="session-row"
            href={sessionHref(machine.id, session.id)}
            aria-current={key === selected ? "page" : undefined}
          >
            <CornerDownRight />
            <span className="line">
              <strong>{titleOf(session)}</strong>
            </span>
            <span className="line figures">
              <SessionState
                session={session}
                isLive={machine.status === "live"}
                showsEnding={!isAtWork(session)}
              />
              <span>{session.agent}</span>
              <span>{cost(session.usage)}</span>
            </span>
          </a>
          {asked && <AskedRows entries={asked} selected={selected} />}
        </li>
      ))}
      {shown.length < entries.length && (
        <li>
          <button type="button" className="quiet" onClick={() => setShowAll(true)}>
            Show {entries.length - shown.length} more
          </button>
        </li>
      )}
    </ul>
  );
}
