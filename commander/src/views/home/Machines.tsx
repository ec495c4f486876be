import { relay } from "../../app";
import type { MachineView } from "../../link/registry";
import { relayOf } from "../../protocol/pairing";
import { useTick } from "../hooks/state";
import { connectionText } from "../shell/Connection";
import { PulseLine } from "../shell/Empty";

/** The state of each connection. With one machine, the header says it all. */
export function Machines({ machines }: { machines: MachineView[] }) {
  useTick(machines.length > 1 ? 5000 : null);
  if (machines.length < 2) return null;
  return (
    <section>
      <div className="section-head">
        <h2>Machines</h2>
      </div>
      <ul className="panel rows machines" aria-label="Machines">
        {machines.map((machine) => (
          <li key={machine.id} data-alive={machine.status === "live"}>
            <PulseLine alive={machine.status === "live"} />
            <div>
              <strong>{machine.name}</strong>
              <p className="hint">{connectionText(machine)}</p>
              <p className="hint">via {new URL(relayOf(machine.link.pairing, relay)).host}</p>
            </div>
          </li>
        ))}
      </ul>
    </section>
  );
}
