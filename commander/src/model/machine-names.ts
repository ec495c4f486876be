// Two laptops can have one name, and neither knows of the other. So it is the device that tells them apart.

interface Named {
  id: string;
  name: string;
}

/** What follows the machine's name: the start of its id if another has that name too, and otherwise nothing. */
export function nameSuffix(id: string, machines: Named[]): string {
  const name = machines.find((machine) => machine.id === id)?.name.toLowerCase();
  const isShared = machines.some((other) => other.id !== id && other.name.toLowerCase() === name);
  return isShared ? ` (${id.slice(0, 4)})` : "";
}

export const toldApart = <T extends Named>(machines: T[]): T[] =>
  machines.map((machine) => ({ ...machine, name: machine.name + nameSuffix(machine.id, machines) }));
