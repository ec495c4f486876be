// A window over one session's journal: a run of events with no hole, of bounded length.
import { createStore } from "zustand/vanilla";
import { messageOf } from "../protocol/errors";
import type { Args, JournalEvent } from "../protocol/types";
import type { Subscriber } from "./machine";

export const PAGE = 200;
/** Enough to fill a screen. */
const FIRST_PAGE = 60;
export const WINDOW = 1200;

interface FeedState {
  events: JournalEvent[];
  loaded: boolean;
  hasOlder: boolean;
  /** The window reaches the journal's end, and grows with it. */
  atEnd: boolean;
  error: string | null;
}

export interface Journal {
  page(range: Args<"history">, signal: AbortSignal): Promise<JournalEvent[]>;
  /** The last `seq` that the laptop has announced. */
  lastSeq(): number;
  /** The window reaches the end again: live events should resume from its cursor. */
  resume(): void;
}

export class Feed implements Subscriber {
  readonly store = createStore<FeedState>(() => ({
    events: [],
    loaded: false,
    hasOlder: false,
    atEnd: true,
    error: null,
  }));
  /** While the reader is not at the bottom, a full window stops growing instead of losing its start. */
  isReadingBack = false;
  /** The fetch under way. There is one at a time, so pages never interleave. */
  private job: AbortController | null = null;
  private catchUpJob: AbortController | null = null;
  private mayBeBehind = false;

  constructor(
    readonly session: string,
    private readonly journal: Journal,
    readonly isLive = true,
  ) {}

  close(): void {
    this.mayBeBehind = false;
    this.job?.abort();
  }

  cursor(): number | null {
    const { loaded, atEnd } = this.store.getState();
    return loaded && atEnd ? this.last : null;
  }

  /** The `seq` of the last notice or message held, or 0. The laptop may push those in the middle of a task. */
  lastAlert(): number {
    return (
      this.store.getState().events.findLast(({ type }) => type === "notice" || type === "mail")?.seq ?? 0
    );
  }

  receive(events: JournalEvent[]): void {
    if (this.cursor() === null) return;
    const fresh = events.filter(({ seq }) => seq > this.last);
    if (fresh[0]?.seq === this.last + 1) this.append(fresh);
    else if (fresh.length > 0) this.catchUp();
  }

  catchUp(): void {
    this.mayBeBehind = this.job !== null;
    if (this.job || this.cursor() === null) return;
    if (this.journal.lastSeq() - this.last <= WINDOW) {
      void this.run((signal) => this.pageToEnd(signal));
      this.catchUpJob = this.job;
    } else if (this.isReadingBack) this.store.setState({ atEnd: false });
    else void this.showLatest();
  }

  /** Starts from what this device has stored, if anything, and fetches only what came after. */
  async open(stored: JournalEvent[]): Promise<void> {
    // The reader may have gone somewhere while the store was read.
    if (this.job || this.store.getState().loaded) return;
    if (stored.length > 0) this.replace(stored, true);
    const missed = this.journal.lastSeq() - this.last;
    if (stored.length === 0 || missed < 0 || missed > FIRST_PAGE) return this.showLatest();
    this.journal.resume();
    if (missed > 0) this.catchUp();
  }

  showLatest(): Promise<void> {
    return this.run(async (signal) => {
      this.replace(await this.page({ limit: FIRST_PAGE }, signal), true);
      this.journal.resume();
    });
  }

  /** Moves the window, if need be, so that it holds `seq` and what led up to it. */
  async reveal(seq: number): Promise<void> {
    const { hasOlder } = this.store.getState();
    if (seq <= this.last && (!hasOlder || seq >= this.first + PAGE / 4)) return this.job?.abort();
    await this.run(async (signal) => this.replace(await this.page({ before: seq + 1 }, signal), false));
  }

  async loadOlder(): Promise<void> {
    const { events, hasOlder } = this.store.getState();
    if (!hasOlder || (this.job && this.job !== this.catchUpJob)) return;
    // The reader will not ask twice, so a catch-up gives way and runs again afterwards.
    if (this.job) this.mayBeBehind = true;
    // Each end changes in an update of its own, which lets the list hold its scroll position.
    if (events.length > WINDOW) this.store.setState({ events: events.slice(0, WINDOW - PAGE), atEnd: false });
    await this.run(async (signal) => {
      const before = this.first;
      const older = await this.page({ before }, signal);
      if (before !== this.first) return;
      this.store.setState((state) => ({ events: [...older, ...state.events], hasOlder: startsLate(older) }));
    });
  }

  async loadNewer(): Promise<void> {
    const { events, atEnd } = this.store.getState();
    if (this.job || atEnd) return;
    if (events.length > WINDOW) this.store.setState({ events: events.slice(PAGE - WINDOW), hasOlder: true });
    await this.run(async (signal) => {
      const newer = await this.page({ after: this.last }, signal);
      const isEnd = (newer.at(-1)?.seq ?? Number.POSITIVE_INFINITY) >= this.journal.lastSeq();
      this.store.setState((state) => ({ events: [...state.events, ...newer], atEnd: isEnd }));
      if (isEnd) this.journal.resume();
    });
  }

  private get first(): number {
    return this.store.getState().events[0]?.seq ?? 1;
  }

  private get last(): number {
    return this.store.getState().events.at(-1)?.seq ?? 0;
  }

  private async page(
    range: { after?: number; before?: number; limit?: number },
    signal: AbortSignal,
  ): Promise<JournalEvent[]> {
    const events = await this.journal.page({ session: this.session, limit: PAGE, ...range }, signal);
    signal.throwIfAborted();
    return events;
  }

  private async pageToEnd(signal: AbortSignal): Promise<void> {
    while (this.cursor() !== null) {
      const page = await this.page({ after: this.last }, signal);
      const fresh = page.filter(({ seq }) => seq > this.last);
      if (this.cursor() === null) return;
      if (fresh[0]?.seq === this.last + 1) this.append(fresh);
      // The laptop has dropped what lay between, so the window starts afresh.
      else if (fresh.length > 0) this.replace(fresh, true);
      const missing = this.journal.lastSeq() - this.last;
      if (page.length === 0 || (page.length < PAGE && missing <= 0)) return;
      // The laptop cut the page for its size, so the rest would take many round trips.
      if (page.length < PAGE && missing > page.length && !this.isReadingBack) return this.showLatest();
    }
  }

  private replace(events: JournalEvent[], atEnd: boolean): void {
    this.store.setState({ events, atEnd, loaded: true, hasOlder: startsLate(events) });
  }

  private append(fresh: JournalEvent[]): void {
    const events = [...this.store.getState().events, ...fresh];
    if (events.length <= WINDOW + PAGE) this.store.setState({ events });
    else if (this.isReadingBack) this.store.setState({ events, atEnd: false });
    else this.store.setState({ events: events.slice(-WINDOW), hasOlder: true });
  }

  private async run(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
    this.job?.abort();
    const job = new AbortController();
    this.job = job;
    try {
      await work(job.signal);
      if (this.store.getState().error) this.store.setState({ error: null });
    } catch (error) {
      if (!job.signal.aborted) this.store.setState({ error: messageOf(error) });
    }
    if (this.job !== job) return;
    this.job = null;
    if (this.mayBeBehind) this.catchUp();
  }
}

const startsLate = (events: JournalEvent[]): boolean => (events[0]?.seq ?? 1) > 1;
