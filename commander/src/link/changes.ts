// Questions about a session's changes that take more than one command.
import type { Comparison } from "../model/changes";
import type { ChangedFile, Changes, Page } from "../protocol/wire";
import type { CallOptions, Channel } from "./channel";

/** Events to look back through, a page at a time. A task's summary is nearly always in the first. */
const LOOK_BACK = { first: 10, page: 200, most: 3000 };

type Wanted = Comparison & { session: string };

/** At least `amount` files, if there are that many. It goes on from `held`. */
export async function listChanges(
  channel: Channel,
  wanted: Wanted,
  amount: number,
  options: CallOptions,
  held?: Changes,
): Promise<Changes> {
  let all = held ?? (await channel.call("changes", wanted, options));
  while (all.next !== null && all.files.length < amount) {
    const { files, next, count } = await channel.call("changes", { ...wanted, offset: all.next }, options);
    all = { ...all, files: [...all.files, ...files], next, count };
  }
  return all;
}

export async function findChange(
  channel: Channel,
  wanted: Wanted,
  path: string,
  options: CallOptions,
): Promise<ChangedFile | undefined> {
  for (let offset: number | null = 0; offset !== null; ) {
    const page: Changes = await channel.call("changes", { ...wanted, offset }, options);
    const found = page.files.find((file) => file.path === path);
    if (found) return found;
    offset = page.next;
  }
  return undefined;
}

/** The number of the last turn that has a summary: 0 if none has, and null if that lies too far back. */
export async function lastEndedTurn(
  channel: Channel,
  session: string,
  options: CallOptions,
): Promise<number | null> {
  let before: number | undefined;
  for (let seen = 0; seen < LOOK_BACK.most; ) {
    const limit = seen ? LOOK_BACK.page : LOOK_BACK.first;
    const { events }: Page = await channel.call("history", { session, before, limit, brief: true }, options);
    const end = events.findLast((event) => event.type === "turn_end");
    if (end) return end.turn;
    seen += events.length;
    before = events[0]?.seq ?? 1;
    if (before === 1) return 0;
  }
  return null;
}
