import { type FormEvent, useState } from "react";
import type { MachineView } from "../../link/registry";
import { tooLong } from "../../model/limits";
import { LimitNotice } from "../compose/LimitNotice";
import { useCommand } from "../hooks/commands";
import { Sheet } from "../shell/Sheet";

interface Props {
  machine: MachineView;
  /** Without it, the machine itself is renamed. */
  device?: string;
  name: string;
  onClose(): void;
}

export function RenameSheet({ machine, device, name, onClose }: Props) {
  const { busy, run } = useCommand(machine.link.channel, `${name} was not renamed`);
  const [typed, setTyped] = useState(name);
  const wanted = typed.trim();
  const problem = tooLong("name", wanted);
  const disabled = busy || machine.status !== "live" || !wanted || wanted === name || Boolean(problem);

  async function rename(event: FormEvent) {
    event.preventDefault();
    const done = device
      ? await run("rename_device", { device, name: wanted })
      : await run("rename_machine", { name: wanted });
    if (done) onClose();
  }
  return (
    <Sheet title={device ? "Rename the device" : "Rename the machine"} onClose={onClose}>
      <form className="inline-form" onSubmit={rename}>
        <input aria-label="Name" value={typed} onChange={({ target }) => setTyped(target.value)} />
        <button type="submit" className="button" disabled={disabled}>
          Save
        </button>
      </form>
      <LimitNotice problem={problem} />
    </Sheet>
  );
}
