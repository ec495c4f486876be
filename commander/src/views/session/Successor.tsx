import { useEffect, useState } from "react";
import { redirect, sessionHref } from "../../device/route";
import { useScope } from "./scope";

/** Follows a terminal to its new session after `/clear`. One that was cleared before it was opened gets a link. */
export function Successor() {
  const { machine, session } = useScope();
  const [atFirst] = useState(session.successor);
  const next = machine.sessions.find(({ id }) => id === session.successor);
  const href = next && sessionHref(machine.id, next.id);
  const isNew = session.successor !== atFirst;

  useEffect(() => {
    if (href && isNew) redirect(href);
  }, [href, isNew]);

  if (!href || session.state !== "ended") return null;
  return (
    <p className="callout strip">
      This conversation was cleared. <a href={href}>Open the new one</a>
    </p>
  );
}
