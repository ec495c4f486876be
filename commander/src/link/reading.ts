// How far the user has read one session: what they missed while away, and telling the laptop what they have seen.
import { createStore } from "zustand/vanilla";
import type { Digest, Session } from "../protocol/wire";
import type { Channel } from "./channel";

export const REPORT_MS = 1000;
/** While the agent works, each report costs as much as four calls, and is out of date at once. */
export const WORKING_REPORT_MS = 10_000;
/** A digest of a long absence is costly, so the laptop rests this many times as long as it took. */
const REST_FACTOR = 4;

const hasNews = ({ file_count, command_count, failure_count, decision_count }: Digest): boolean =>
  file_count + command_count + failure_count + decision_count > 0;

export class Reading {
  readonly store = createStore<{ digest: Digest | null }>(() => ({ digest: null }));
  /** The last `seq` that was in front of the user on this page. The laptop may not have heard of it. */
  private readTo = 0;
  /** A laptop whose disk is full cannot move `seen_seq`, so a report that was answered is not repeated. */
  private reported = 0;
  private reportedAt = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly channel: Pick<Channel, "call">,
    private readonly id: string,
    /** Undefined once the session is deleted. */
    private readonly session: () => Session | undefined,
    /** The `seq` of the last event on the page that becomes a push, unless it is soon reported as seen. */
    private readonly lastAlert: () => number,
  ) {}

  dismiss(): void {
    this.store.setState({ digest: null });
  }

  /** Runs from when the page is visible and connected until `signal` says that it no longer is. */
  async look(signal: AbortSignal): Promise<void> {
    // This page's copy of the session may be hours old, so only the laptop can say what was missed.
    let version = this.version();
    let missed = await this.digest(null, signal);
    if (missed && missed.after < this.readTo) missed = await this.digest(this.readTo, signal);
    if (signal.aborted) return;
    if (missed && hasNews(missed)) this.store.setState({ digest: missed });
    signal.addEventListener("abort", () => {
      this.readTo = this.session()?.last_seq ?? 0;
      void this.report(AbortSignal.timeout(WORKING_REPORT_MS));
    });

    while (!signal.aborted) {
      if (this.isReportDue()) await this.report(signal);
      const began = performance.now();
      if (version !== this.version()) {
        version = this.version();
        await this.refresh(signal);
      }
      await new Promise((resolve) =>
        setTimeout(resolve, REPORT_MS + REST_FACTOR * (performance.now() - began)),
      );
    }
  }

  private version(): string {
    const { last_seq, state } = this.session() ?? {};
    return `${last_seq} ${state}`;
  }

  /** Null if the laptop refused. The conversation is there all the same, so that is not worth an error. */
  private digest(after: number | null, signal: AbortSignal): Promise<Digest | null> {
    return this.channel.call("digest", { session: this.id, after }, { signal }).catch(() => null);
  }

  private async refresh(signal: AbortSignal): Promise<void> {
    const shown = this.store.getState().digest;
    const digest = shown && (await this.digest(shown.after, signal));
    if (digest && this.store.getState().digest === shown) this.store.setState({ digest });
  }

  private isReportDue(): boolean {
    return (
      this.session()?.state !== "working" ||
      this.lastAlert() > this.reported ||
      performance.now() - this.reportedAt >= WORKING_REPORT_MS
    );
  }

  private async report(signal: AbortSignal): Promise<void> {
    const session = this.session();
    const seq = Math.max(session?.last_seq ?? 0, this.lastAlert());
    if (!session || seq <= Math.max(session.seen_seq, this.reported)) return;
    this.reportedAt = performance.now();
    await this.channel.call("seen", { sessions: { [this.id]: seq } }, { signal }).catch(() => {});
    if (!signal.aborted) this.reported = seq;
  }
}
