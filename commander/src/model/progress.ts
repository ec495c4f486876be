// The words for why a session is slow, held up or still busy.
import type { Job, Pause, Session } from "../protocol/wire";
import { count, duration, when } from "./format";

interface Remark {
  text: string;
  tone: "plain" | "warn" | "bad";
}

export function jobsText(jobs: Job[]): string {
  const amount = (wanted: Job["kind"]) => jobs.filter(({ kind }) => kind === wanted).length;
  return [
    amount("command") > 0 && `${count(amount("command"), "command")} running`,
    amount("agent") > 0 && `${count(amount("agent"), "asked agent")} running`,
    amount("other") > 0 && `${count(amount("other"), "job")} running`,
    amount("schedule") > 0 && count(amount("schedule"), "schedule"),
  ]
    .filter(Boolean)
    .join(", ");
}

export function jobTime({ kind, started_at, next_at }: Job, now: number): string {
  if (kind !== "schedule") return started_at > 0 ? `Running for ${duration(now - started_at)}` : "Running";
  if (next_at === null) return "Scheduled";
  return next_at > now ? `Next run ${when(next_at, now)}` : "Due now";
}

export function pauseText({ resets_at, continues }: Pause, now: number): string {
  if (resets_at === null) return continues ? "Continues when the limit resets" : "Reset time unknown";
  if (resets_at <= now) return continues ? "Waiting to continue" : "The limit has reset";
  return `${continues ? "Continues" : "Limit resets"} ${when(resets_at, now)}`;
}

/** Why a session that is working shows no progress. Empty if it does. */
export function stallText({ retry, silent_since }: Session, now: number): string {
  if (retry)
    return `Retrying, ${retry.limit ? `${retry.attempt} of ${retry.limit}` : `attempt ${retry.attempt}`}`;
  return silent_since === null ? "" : `No activity for ${duration(now - silent_since)}`;
}

function expiredText({ expired }: Session): string {
  const [first] = expired;
  if (!first) return "";
  return `${expired.length > 1 ? `${expired.length} calls expired` : "Expired"}: ${first.summary || first.tool}`;
}

/** What is particular about a session, for its row. A machine that is away may have ended a stall long ago. */
export function remarksOn(session: Session, now: number, isLive: boolean): Remark[] {
  const { state, detail, pause, jobs, queue } = session;
  const isCutOff = state === "failed" || state === "stopped" || session.last_task?.outcome === "stopped";
  const remarks: Remark[] = [
    { text: isCutOff ? detail : "", tone: state === "failed" ? "bad" : "plain" },
    { text: expiredText(session), tone: "warn" },
    { text: isLive ? stallText(session, now) : "", tone: "warn" },
    { text: pause ? pauseText(pause, now) : "", tone: "plain" },
    { text: jobsText(jobs), tone: "plain" },
    { text: queue.length > 0 ? `${count(queue.length, "message")} queued` : "", tone: "plain" },
  ];
  return remarks.filter(({ text }) => text);
}
