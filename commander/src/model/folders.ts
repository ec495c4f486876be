// Names a project's folder so that it cannot be taken for another.
import type { Machine, Session } from "../protocol/wire";
import { pathEnd, withTilde } from "./format";

export interface Folders {
  info: Pick<Machine, "groups" | "home"> | null;
  sessions: Session[];
}

/** For a session that Pulse has made a worktree for, that is the repository. */
export const projectOf = ({ info }: Folders, session: Session): string =>
  info?.groups.find(({ id }) => id === session.group)?.cwd ?? session.worktree_of ?? session.cwd;

/** The folder with its parent, and with as many more as set it apart. By default, from the machine's projects. */
export function folderName(
  machine: Folders,
  folder: string,
  among = machine.sessions.map((session) => projectOf(machine, session)),
): string {
  const home = machine.info?.home;
  const path = withTilde(home, folder);
  const others = among.filter((other) => other !== folder).map((other) => withTilde(home, other));
  for (let parts = 2; ; parts++) {
    const name = pathEnd(path, parts);
    if (name === path || !others.some((other) => other.endsWith(`/${name}`))) return name;
  }
}
