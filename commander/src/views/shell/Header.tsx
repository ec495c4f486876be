import { ChevronLeft } from "lucide-react";
import { useEffect } from "react";
import type { Route } from "../../device/route";
import type { MachineView } from "../../link/registry";
import { needs } from "../../model/attention";
import { titleOf } from "../../model/format";
import { Connection } from "./Connection";
import { EmergencyStop } from "./EmergencyStop";
import { Toasts } from "./Toasts";

const TITLES = {
  home: "Pulse",
  new: "New task",
  settings: "Settings",
  pair: "Pair a machine",
  audit: "Decisions",
  rules: "Rules",
  group: "Group",
  session: "Session",
};

export function Header({ route, machines }: { route: Route; machines: MachineView[] }) {
  const open = route.page === "session" ? route : null;
  const inScope = "machine" in route ? machines.filter(({ id }) => id === route.machine) : machines;
  const stoppable = inScope.filter(({ status }) => status !== "revoked");
  const session = inScope[0]?.sessions.find(({ id }) => id === open?.session);
  const group = inScope[0]?.info?.groups.find(({ id }) => route.page === "group" && id === route.group);
  const title = session ? titleOf(session) : (group?.title ?? TITLES[route.page]);
  const waiting = machines.flatMap(needs);
  const elsewhere = waiting.filter((id) => id !== open?.session).length;

  useEffect(() => {
    document.title = (waiting.length > 0 ? `(${waiting.length}) ` : "") + title;
  }, [waiting.length, title]);

  return (
    <header className="top" data-home={route.page === "home"}>
      {route.page !== "home" && (
        <a
          className="icon back"
          href="#/"
          aria-label={elsewhere > 0 ? `Start page, ${elsewhere} waiting` : "Start page"}
          aria-keyshortcuts="H"
        >
          <ChevronLeft />
          {elsewhere > 0 && <span className="badge">{elsewhere}</span>}
        </a>
      )}
      <div className="top-text">
        <h1>{title}</h1>
        <Connection machines={inScope} />
      </div>
      {stoppable.length > 0 && <EmergencyStop machines={stoppable} route={route} />}
      <Toasts />
    </header>
  );
}
