import { sessionHref } from "../../device/route";
import { titleOf } from "../../model/format";
import { useScope } from "./scope";

/** In a session that another agent asked: the way back to that one. */
export function AskedBy() {
  const { machine, session } = useScope();
  if (!session.parent) return null;
  const parent = machine.sessions.find(({ id }) => id === session.parent);
  return (
    <p className="callout strip asked-by">
      {parent ? (
        <>
          Asked by {parent.agent}: <a href={sessionHref(machine.id, parent.id)}>{titleOf(parent)}</a>
        </>
      ) : (
        "Asked by a session that is no longer listed"
      )}
    </p>
  );
}
