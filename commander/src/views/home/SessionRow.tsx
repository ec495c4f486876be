import { Archive, ArchiveRestore, GitBranch } from "lucide-react";
import { memo, type ReactNode } from "react";
import { sessionHref } from "../../device/route";
import type { MachineLink } from "../../link/machine";
import { isAtWork, isScript } from "../../model/attention";
import { ago, cost, titleOf } from "../../model/format";
import type { SectionKind } from "../../model/overview";
import { plainWords } from "../../model/plain";
import { remarksOn } from "../../model/progress";
import type { LastTask, Session } from "../../protocol/wire";
import { toast } from "../../toasts";
import { useCommand } from "../hooks/commands";
import { Spinner } from "../shell/Empty";
import { Literal } from "../text/Literal";
import { ContextUse, StateLabel } from "./Figures";

/** Archiving a blocked or paused session gives up its task, so that is not offered within reach of a stray tap. */
const ARCHIVABLE: SectionKind[] = ["failed", "review", "rest"];

const ENDINGS: Partial<Record<LastTask["outcome"], string>> = {
  done: "Done",
  interrupted: "Interrupted",
  stopped: "Stopped",
  failed: "Failed",
};

/** Only values that stay the same while the session does, so that one busy session does not redraw the others. */
interface Props {
  link: MachineLink;
  /** Empty while only one is paired. */
  machineName: string;
  isLive: boolean;
  hasArchive: boolean;
  session: Session;
  kind: SectionKind;
  folderName: string;
  now: number;
  selected: boolean;
  /** The rows of the agents that it has asked. */
  children?: ReactNode;
}

/** "Idle" and "Ended" would not say how the task went. */
export function SessionState(props: Pick<Props, "session" | "isLive"> & { showsEnding: boolean }) {
  const { session, isLive, showsEnding } = props;
  const outcome = showsEnding ? session.last_task?.outcome : undefined;
  const ending = outcome && session.state !== "failed" && session.state !== "stopped" && ENDINGS[outcome];
  return ending ? (
    <span className="state" data-state={outcome}>
      {ending}
    </span>
  ) : (
    <StateLabel session={session} live={isLive} />
  );
}

function ArchiveButton({ link, session, isLive }: Pick<Props, "link" | "session" | "isLive">) {
  const { id, archived } = session;
  const { busy, run } = useCommand(link.channel, `The session was not ${archived ? "restored" : "archived"}`);
  const name = archived ? "Restore" : "Archive";
  const Icon = archived ? ArchiveRestore : Archive;

  // The next row slides under a thumb that bounces.
  async function toggle(clicks: number) {
    if (clicks <= 1 && (await run("archive", { session: id, archived: !archived })))
      toast("plain", archived ? "Restored" : "Archived", titleOf(session));
  }

  return (
    <button
      type="button"
      className="icon"
      aria-label={name}
      title={`${name} ${titleOf(session)}`}
      disabled={busy || !isLive}
      onClick={({ detail }) => toggle(detail)}
    >
      {busy ? <Spinner /> : <Icon />}
    </button>
  );
}

export const SessionRow = memo(function SessionRow(props: Props) {
  const { link, machineName, isLive, hasArchive, session, kind, folderName, now, selected } = props;
  const remarks = remarksOn(session, now, isLive);
  const canToggle =
    hasArchive &&
    (session.archived || (ARCHIVABLE.includes(kind) && !isAtWork(session) && session.queue.length === 0));

  return (
    <li>
      <div className="session-item" data-kind={kind}>
        <a
          className="session-row"
          href={sessionHref(link.pairing.machine, session.id)}
          aria-current={selected ? "page" : undefined}
        >
          <span className="line">
            <strong>{titleOf(session)}</strong>
            {!selected && session.last_seq > session.seen_seq && (
              <span className="unread" role="img" aria-label="New activity" />
            )}
            {session.demo && <span className="tag">Demo</span>}
            <span className="when">{ago(now - session.updated_at)}</span>
          </span>
          <span className="line where">
            <span>{[session.agent, folderName, machineName].filter(Boolean).join(" · ")}</span>
            {session.branch && (
              <span>
                <GitBranch /> {session.branch}
              </span>
            )}
          </span>
          {session.last_words && <span className="last-words">{plainWords(session.last_words)}</span>}
          {remarks.length > 0 && (
            <span className="remarks">
              {remarks.map(({ text, tone }) => (
                <span key={text} data-tone={tone}>
                  <Literal text={text} />
                </span>
              ))}
            </span>
          )}
          <span className="line figures">
            <SessionState
              session={session}
              isLive={isLive}
              showsEnding={kind === "review" || kind === "failed"}
            />
            {!isScript(session) && <span>{cost(session.usage)}</span>}
            <ContextUse usage={session.usage} />
          </span>
        </a>
        {canToggle && <ArchiveButton link={link} session={session} isLive={isLive} />}
      </div>
      {props.children}
    </li>
  );
});
