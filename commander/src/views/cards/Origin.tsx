import { Folder, GitBranch } from "lucide-react";
import type { ReactNode } from "react";
import { sessionHref } from "../../device/route";
import type { MachineView } from "../../link/registry";
import { folderName, projectOf } from "../../model/folders";
import { titleOf } from "../../model/format";
import { Literal } from "../text/Literal";

interface Props {
  machine: MachineView;
  session: string;
  subagent?: string | null;
  /** Stands at the end of the first line. */
  children?: ReactNode;
}

/** Who asks: the session, and its folder, branch and machine. Only the title is ever cut short. */
export function Origin({ machine, session: id, subagent, children }: Props) {
  const session = machine.sessions.find((each) => each.id === id);
  const group = machine.info?.groups.find((each) => each.id === session?.group);
  return (
    <div className="origin">
      <div className="line">
        <a href={sessionHref(machine.id, id)}>{session ? titleOf(session) : "Session"}</a>
        {session?.demo && <span className="tag">Demo</span>}
        {children}
      </div>
      <p className="place">
        {session && (
          <strong>
            <Folder role="img" aria-label="Folder" />{" "}
            <Literal text={folderName(machine, projectOf(machine, session))} />
          </strong>
        )}
        {session?.branch && (
          <span>
            <GitBranch role="img" aria-label="Branch" /> <Literal text={session.branch} />
          </span>
        )}
        <span>
          on {machine.name}
          {group && ` · run ${group.sessions.indexOf(id) + 1}, ${session?.agent}`}
          {subagent && ` · ${subagent}`}
        </span>
      </p>
    </div>
  );
}
