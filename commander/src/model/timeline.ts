// Turns a run of events into the rows of a conversation.
import { completeEvent } from "../protocol/defaults";
import type { JournalEvent } from "../protocol/types";
import type {
  Decision,
  Mail,
  Marker,
  Notice,
  Printed,
  Prompt,
  QueuedMessage,
  SubagentProgress,
  Thinking,
  ToolCall,
  ToolResult,
  TurnEnd,
} from "../protocol/wire";

interface Base {
  key: string;
  /** The events that it shows. */
  seqs: number[];
  /** The conversation was rewound to before it. */
  rewound?: boolean;
}

export interface ToolItem extends Base {
  type: "tool";
  call: ToolCall;
  result?: ToolResult;
  decision?: Decision;
  /** The gate let it delete or overwrite. The agent's own prompt may still follow, with a decision. */
  passed?: Decision;
  /** The call's turn is over, so the call is not running even if no result came. */
  settled: boolean;
}

export interface GroupItem extends Base {
  type: "subagent" | "steps";
  name: string;
  finished: boolean;
  children: Item[];
  /** A subagent's totals, which count what lies outside the window too. */
  progress?: SubagentProgress;
}

export type Item =
  | ToolItem
  | GroupItem
  | (Base & { type: "speech"; text: string })
  | (Base & { type: "prompt"; event: Prompt })
  | (Base & { type: "printed"; event: Printed })
  | (Base & { type: "thinking"; event: Thinking })
  | (Base & { type: "marker"; event: Marker })
  | (Base & { type: "mail"; event: Mail })
  | (Base & { type: "decision"; event: Decision })
  | (Base & { type: "notice"; event: Notice })
  | (Base & { type: "turn_end"; event: TurnEnd });

export interface Row {
  item: Item;
  depth: number;
}

const isInterruption = (item?: Item): boolean => item?.type === "marker" && item.event.kind === "interrupted";

class Builder {
  readonly top: Item[] = [];
  private readonly byKey = new Map<string, Item>();
  private unsettled: ToolItem[] = [];

  take(event: JournalEvent): void {
    const own = { key: `event:${event.seq}`, seqs: [event.seq] };
    switch (event.type) {
      case "text": {
        const key = `speech:${event.id}`;
        const item = this.amend(key, event);
        if (item?.type === "speech") item.text += event.text;
        else this.add(event, { ...own, key, type: "speech", text: event.text });
        if (event.before) this.moveBefore(this.listFor(event), key, `tool:${event.before}`);
        break;
      }
      case "thinking":
        this.add(event, { ...own, type: "thinking", event });
        for (const kind of event.before ? ["speech", "tool"] : [])
          this.moveBefore(this.listFor(event), own.key, `${kind}:${event.before}`);
        break;
      case "printed":
        this.add(event, { ...own, type: "printed", event });
        break;
      case "marker":
        this.mark({ ...own, type: "marker", event });
        break;
      case "subagent_progress":
        if (event.subagent) this.subagent(event.subagent).progress = event;
        break;
      case "tool_call": {
        const item: ToolItem = { ...own, key: `tool:${event.id}`, type: "tool", call: event, settled: false };
        if (this.amend(item.key, event)) break;
        this.add(event, item);
        this.unsettled.push(item);
        break;
      }
      case "tool_result": {
        const item = this.amend(`tool:${event.id}`, event);
        if (item?.type === "tool") item.result = event;
        break;
      }
      case "decision": {
        const item = this.amend(`tool:${event.call}`, event);
        if (item?.type === "tool") item[event.outcome === "passed" ? "passed" : "decision"] = event;
        else if (event.outcome !== "passed") this.add(event, { ...own, type: "decision", event });
        break;
      }
      case "subagent": {
        const group = this.subagent(event.id);
        group.name = event.name || group.name;
        group.finished = event.status === "finished";
        group.seqs.push(event.seq);
        break;
      }
      case "mail": {
        const key = `mail:${event.id}`;
        const item = this.amend(key, event);
        if (!item) this.add(event, { ...own, key, type: "mail", event });
        if (item?.type !== "mail") break;
        // A message may wait for a whole task, and must not seem to have been read before that ended.
        if (item.event.status === "queued" && event.status === "delivered") this.moveToEnd(item);
        item.event = event;
        break;
      }
      case "prompt": {
        const key = event.message ? `mail:${event.message}` : own.key;
        const earlier = this.amend(key, event);
        // Mail stands where the agent took it up, and keeps its sender.
        if (earlier && this.top.includes(earlier)) this.top.splice(this.top.indexOf(earlier), 1);
        if (earlier?.type === "mail")
          this.add(event, { ...earlier, event: { ...earlier.event, status: "delivered" } });
        else this.add(event, { ...own, key, type: "prompt", event });
        break;
      }
      case "turn_end":
        for (const item of this.unsettled) item.settled = true;
        this.unsettled = [];
        if (event.outcome === "interrupted" && isInterruption(this.top.at(-1))) this.top.pop();
        this.add(event, { ...own, type: "turn_end", event });
        break;
      case "notice":
        this.add(event, { ...own, type: "notice", event });
        break;
      case "usage":
        break;
    }
  }

  private mark(item: Item & { type: "marker" }): void {
    const { before, dropped_from } = item.event;
    const later = this.top.findLastIndex(({ seqs }) => before !== null && seqs.includes(before));
    const place = later < 0 ? this.top.length : later;
    const last = this.top[place - 1];
    // A task's summary says as much.
    if (isInterruption(item) && last?.type === "turn_end" && last.event.outcome === "interrupted") return;
    this.top.splice(place, 0, item);
    if (dropped_from === null) return;
    const first = this.top.findIndex(({ seqs }) => seqs.includes(dropped_from));
    // The first prompt that was dropped may lie before the window.
    for (const dropped of this.top.slice(Math.max(first, 0), place)) dropped.rewound = true;
  }

  private amend(key: string, event: JournalEvent): Item | undefined {
    const item = this.byKey.get(key);
    item?.seqs.push(event.seq);
    return item;
  }

  private add(event: JournalEvent, item: Item): void {
    this.byKey.set(item.key, item);
    this.listFor(event).push(item);
  }

  private listFor({ subagent }: JournalEvent): Item[] {
    return subagent ? this.subagent(subagent).children : this.top;
  }

  /** Made on first mention, since a subagent's start may lie outside the window. */
  private subagent(id: string): GroupItem {
    const key = `subagent:${id}`;
    const known = this.byKey.get(key);
    if (known?.type === "subagent") return known;
    const group: GroupItem = {
      key,
      seqs: [],
      type: "subagent",
      name: "Subagent",
      finished: false,
      children: [],
    };
    this.byKey.set(key, group);
    this.top.push(group);
    return group;
  }

  private moveToEnd(item: Item): void {
    if (this.top.includes(item)) this.top.push(...this.top.splice(this.top.indexOf(item), 1));
  }

  private moveBefore(list: Item[], moved: string, anchor: string): void {
    const from = list.findLastIndex((item) => item.key === moved);
    const to = list.findLastIndex((item) => item.key === anchor);
    if (to >= 0 && from > to) list.splice(to, 0, ...list.splice(from, 1));
  }
}

export function buildTimeline(events: JournalEvent[]): Item[] {
  const builder = new Builder();
  for (const event of events) builder.take(completeEvent(event));
  return builder.top;
}

/**
 * A queued message is both in the journal and in the session's state, and either may arrive first. This leaves each
 * in one place: in the queue while both say that it waits, and otherwise in the conversation.
 */
export function splitQueue(items: Item[], queue: QueuedMessage[]): { items: Item[]; queue: QueuedMessage[] } {
  const isQueued = (item: Item) => item.type === "mail" && item.event.status === "queued";
  const keyOf = ({ id }: QueuedMessage) => `mail:${id}`;
  const listed = new Set(queue.map(keyOf));
  const gone = new Set(items.filter((item) => listed.has(item.key) && !isQueued(item)).map(({ key }) => key));
  return {
    items: items.filter(({ key }) => !listed.has(key) || gone.has(key)),
    queue: queue.filter((message) => !gone.has(keyOf(message))),
  };
}

/** Folds each run of tool calls and thinking into one item. */
export function condense(items: Item[]): Item[] {
  const condensed: Item[] = [];
  for (const item of items) {
    const last = condensed.at(-1);
    const isStep = item.type === "tool" || item.type === "subagent";
    if (!isStep && !(item.type === "thinking" && last?.type === "steps")) condensed.push(item);
    else if (last?.type === "steps") last.children.push(item);
    else
      condensed.push({
        key: `steps:${item.key}`,
        seqs: [],
        type: "steps",
        name: "",
        finished: true,
        children: [item],
        rewound: item.rewound,
      });
  }
  return condensed;
}

/** The children of an open group become rows of their own, so that a long group is virtualized too. */
export function flatten(items: Item[], open: ReadonlySet<string>, depth = 0): Row[] {
  return items.flatMap((item) => [
    { item, depth },
    ...("children" in item && open.has(item.key) ? flatten(item.children, open, depth + 1) : []),
  ]);
}

/** The keys from the top down to the item that shows `seq`. Empty if none does. */
export function pathTo(items: Item[], seq: number): string[] {
  for (const item of items) {
    if (item.seqs.includes(seq)) return [item.key];
    const below = "children" in item ? pathTo(item.children, seq) : [];
    if (below.length > 0) return [item.key, ...below];
  }
  return [];
}
