import { groupHref } from "../../device/route";
import type { MachineView } from "../../link/registry";
import { isAtWork } from "../../model/attention";
import { folderName } from "../../model/folders";
import { membersOf, spending } from "../../model/group";

export function Groups({ machines, selected }: { machines: MachineView[]; selected?: string }) {
  const all = machines.flatMap((machine) => machine.info?.groups.map((group) => ({ machine, group })) ?? []);
  if (all.length === 0) return null;
  return (
    <section>
      <div className="section-head">
        <h2>Groups</h2>
      </div>
      <ul className="panel rows" aria-label="Groups">
        {all.map(({ machine, group }) => {
          const key = `${machine.id}/${group.id}`;
          const members = membersOf(group, machine.sessions);
          return (
            <li key={key}>
              <a
                className="session-row"
                href={groupHref(machine.id, group.id)}
                aria-current={key === selected ? "page" : undefined}
              >
                <span className="line">
                  <strong>{group.title}</strong>
                  <span className="when">{spending(group, members)}</span>
                </span>
                <span className="line where">
                  <span>
                    {machine.name} · {folderName(machine, group.cwd)} · {members.filter(isAtWork).length} of{" "}
                    {members.length} running
                  </span>
                </span>
              </a>
            </li>
          );
        })}
      </ul>
    </section>
  );
}
