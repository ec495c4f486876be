// A push's title ends in its machine's name, which another machine may have too.
import { openKeyValueStore } from "../link/storage";
import { nameSuffix } from "../model/machine-names";
import type { Pairing } from "../protocol/pairing";
import type { Machine, Push } from "../protocol/wire";

export async function pushTitle(push: Push): Promise<string> {
  const [pairings, cached] = await Promise.all([
    openKeyValueStore<Pairing>("pairings").all(),
    openKeyValueStore<{ device: string; mirror: { machine: Machine | null } }>("memories").all(),
  ]);
  const machines = pairings.map(({ machine, device, name }) => ({
    id: machine,
    name: cached.find((state) => state.device === device)?.mirror.machine?.name ?? name,
  }));
  return push.title + nameSuffix(push.machine, machines);
}
