import { ArrowDown } from "lucide-react";
import { useEffect, useEffectEvent, useMemo, useRef, useState } from "react";
import { Virtualizer, type VirtualizerHandle } from "virtua";
import { useStore } from "zustand";
import { type Feed, WINDOW } from "../../link/feed";
import {
  buildTimeline,
  condense,
  flatten,
  type Item,
  pathTo,
  type Row,
  splitQueue,
} from "../../model/timeline";
import { useKeySet, usePreference } from "../hooks/state";
import { Awaiting, Empty } from "../shell/Empty";
import { Marked } from "../text/Marked";
import { ItemView } from "./ItemView";
import { Unsent } from "./Messages";
import { usePinned } from "./pinned";
import { Queue } from "./Queue";
import { useScope } from "./scope";
import { CONDENSED } from "./Toolbar";

/** The height of `.earlier`, which stands above the list. */
const HEAD_PX = 44;
const NEAR_END_PX = 600;

/** Where to scroll: to an event, or with null to the bottom. Each new object is a new request. */
export interface Target {
  seq: number | null;
  /** The words to mark there. */
  query?: string;
}

interface Props {
  feed: Feed;
  until: number | null;
  target: Target;
  onLatest(): void;
}

/** Whether rows came or went at the start only. The list then holds its position from the end. */
function useChangedAtStart(rows: Row[]): boolean {
  const [last, setLast] = useState({ rows, atStart: false });
  if (last.rows === rows) return last.atStart;
  const isSame = (index: number) => rows.at(index)?.item.key === last.rows.at(index)?.item.key;
  const atStart = isSame(-1) && !isSame(0);
  setLast({ rows, atStart });
  return atStart;
}

export function Conversation({ feed, until, target, onLatest }: Props) {
  const { machine, session } = useScope();
  const { events, loaded, hasOlder, atEnd, error } = useStore(feed.store);
  const [condensed] = usePreference(CONDENSED);
  const { keys: open, toggle, include } = useKeySet();
  const scroller = useRef<HTMLDivElement>(null);
  const list = useRef<VirtualizerHandle>(null);
  const { pinned, pin } = usePinned(scroller);
  const [found, setFound] = useState<{ key?: string }>({});
  /** The reader has not moved since landing on a hit. */
  const [isOnHit, setOnHit] = useState(false);

  const timeline = useMemo(
    () => buildTimeline(until === null ? events : events.filter(({ seq }) => seq <= until)),
    [events, until],
  );
  const { items, queue } = useMemo(() => {
    const { items, queue } = splitQueue(timeline, until === null ? session.queue : []);
    return { items: condensed ? condense(items) : items, queue };
  }, [timeline, until, session.queue, condensed]);
  const rows = useMemo(() => flatten(items, open), [items, open]);
  const shift = useChangedAtStart(rows);

  useEffect(() => {
    feed.isReadingBack = !pinned || until !== null;
    return () => {
      feed.isReadingBack = false;
    };
  }, [feed, pinned, until]);

  const goTo = useEffectEvent((seq: number | null) => {
    const path = seq === null ? [] : pathTo(items, seq);
    pin(path.length === 0);
    include(path);
    setFound({ key: path.at(-1) });
    setOnHit(true);
  });
  useEffect(() => goTo(until === null ? target.seq : null), [target, until]);

  const scrollToRow = useEffectEvent((key?: string) => {
    const index = rows.findIndex(({ item }) => item.key === key);
    if (index >= 0) list.current?.scrollToIndex(index, { align: "center" });
  });
  useEffect(() => scrollToRow(found.key), [found]);

  function pageNearEnds() {
    if (!scroller.current) return;
    const { scrollTop, scrollHeight, clientHeight } = scroller.current;
    // A window that folds into a few rows is at both ends at once, and must not page for ever.
    const hasRoom = events.length < WINDOW;
    const isShort = scrollHeight < clientHeight + 2 * NEAR_END_PX;
    if (isShort && !hasRoom) return;
    if (until === null && !atEnd && scrollHeight - clientHeight - scrollTop < NEAR_END_PX) {
      pin(false);
      void feed.loadNewer();
    } else if (scrollTop < NEAR_END_PX && (scrollHeight <= clientHeight || !pinned)) {
      void feed.loadOlder();
    }
  }
  const afterPage = useEffectEvent(pageNearEnds);
  // The scroll that unpins the list is handled before `pinned` changes, and no second one need follow.
  useEffect(() => {
    if (events.length === 0) return;
    const frame = requestAnimationFrame(() => afterPage());
    return () => cancelAnimationFrame(frame);
  }, [events, pinned]);

  const view = (item: Item) => (
    <ItemView
      item={item}
      open={open.has(item.key)}
      isPast={until !== null}
      onToggle={() => {
        pin(false);
        toggle(item.key);
      }}
    />
  );
  const isBehind =
    loaded && atEnd && machine.status !== "live" && (events.at(-1)?.seq ?? 0) < session.last_seq;
  const leaveHit = () => setOnHit(false);

  return (
    <div
      className="conversation"
      onPointerDownCapture={leaveHit}
      onWheelCapture={leaveHit}
      onKeyDownCapture={leaveHit}
    >
      {/* biome-ignore lint/a11y/noNoninteractiveTabindex: a keyboard must be able to scroll it */}
      <section ref={scroller} className="scroll" aria-label="Conversation" tabIndex={0}>
        <div className="thread">
          <div className="earlier">
            {hasOlder && (
              <button type="button" className="quiet" onClick={() => feed.loadOlder()}>
                Show earlier
              </button>
            )}
            {!hasOlder && rows.length > 0 && "Start of the session"}
          </div>
          <Virtualizer
            ref={list}
            scrollRef={scroller}
            data={rows}
            shift={shift}
            startMargin={HEAD_PX}
            onScroll={pageNearEnds}
          >
            {({ item, depth }) => (
              <div
                key={item.key}
                className="row"
                data-type={item.type}
                data-depth={depth}
                data-rewound={item.rewound}
                data-found={item.key === found.key}
              >
                {item.key === found.key && target.query ? (
                  <Marked query={target.query} follows={isOnHit}>
                    {view(item)}
                  </Marked>
                ) : (
                  view(item)
                )}
              </div>
            )}
          </Virtualizer>
          {(!loaded || error) && <Awaiting machine={machine} error={error} />}
          {isBehind && <p className="earlier">Later events load when {machine.name} reconnects</p>}
          {loaded && events.length === 0 && <Empty title="Nothing said yet" alive />}
          {until === null && !atEnd && (
            <button type="button" className="quiet" onClick={() => feed.loadNewer()}>
              Show later
            </button>
          )}
          <Queue events={events} messages={until === null && atEnd ? queue : []} />
          {until === null && atEnd && <Unsent events={events} />}
        </div>
      </section>
      {until === null && (!pinned || !atEnd) && (
        <button type="button" className="icon latest" aria-label="Jump to latest" onClick={onLatest}>
          <ArrowDown />
        </button>
      )}
    </div>
  );
}
