// Numbers, times and paths in the few characters that a phone has room for.
import type { Session, Usage } from "../protocol/wire";

export const count = (amount: number, noun: string): string =>
  `${amount.toLocaleString("en")} ${noun}${amount === 1 ? "" : "s"}`;

export function bytes(size: number): string {
  if (size < 1000) return count(size, "byte");
  const [scale, unit] = size < 1e6 ? [1e3, "KB"] : size < 1e9 ? [1e6, "MB"] : [1e9, "GB"];
  return `${Number((size / scale).toPrecision(size / scale < 10 ? 2 : 3))} ${unit}`;
}

export const dollars = (amount: number): string =>
  amount > 0 && amount < 0.01 ? "<$0.01" : `$${amount.toFixed(2)}`;

export const UNKNOWN_COST = "Cost unknown";

type Spent = Pick<Usage, "cost_usd" | "cost_incomplete"> & Partial<Pick<Usage, "cost_estimated" | "tokens">>;

/** Some agents report tokens and a price of zero. That is not the same as free. */
export const isIncomplete = ({ cost_usd, cost_incomplete, tokens }: Spent): boolean =>
  cost_incomplete || (cost_usd === 0 && (tokens?.output ?? 0) > 0);

export function cost(spent: Spent): string {
  const { cost_usd, cost_estimated } = spent;
  if (!isIncomplete(spent)) return (cost_estimated && cost_usd >= 0.01 ? "~" : "") + dollars(cost_usd);
  // A lower bound is rounded down, and one of under a cent says nothing. Rounding first drops a float's error.
  const cents = Math.floor(Math.round(cost_usd * 1e6) / 1e4);
  return cents > 0 ? `at least ${dollars(cents / 100)}` : UNKNOWN_COST;
}

/** Null when the size of the context is unknown. */
export const contextPercent = ({ context_used, context_size }: Usage): number | null =>
  context_size > 0 ? Math.min(100, Math.round((100 * context_used) / context_size)) : null;

export function duration(seconds: number): string {
  const whole = Math.max(0, Math.round(seconds));
  if (whole < 60) return `${whole} s`;
  if (whole < 3600) return `${Math.floor(whole / 60)} min`;
  if (whole < 86_400) return `${Math.floor(whole / 3600)} h`;
  return count(Math.floor(whole / 86_400), "day");
}

export const ago = (seconds: number): string => (seconds < 10 ? "just now" : `${duration(seconds)} ago`);

const HOUR = 3600;
const DAY = 24 * HOUR;

/** A time to come, on this device's clock face: "at 03:00", "Tue 03:00" or "9 Jan". */
export function when(at: number, now: number): string {
  const date = new Date(at * 1000);
  if (at - now >= 6 * DAY) return date.toLocaleDateString([], { day: "numeric", month: "short" });
  const time = date.toLocaleTimeString([], { timeStyle: "short" });
  // Nearly a day ahead, the time alone would read as one that has just passed.
  return at - now < 18 * HOUR ? `at ${time}` : `${date.toLocaleDateString([], { weekday: "short" })} ${time}`;
}

export function countdown(seconds: number): string {
  const whole = Math.max(0, Math.ceil(seconds));
  return whole >= 3600 ? duration(whole) : `${Math.floor(whole / 60)}:${String(whole % 60).padStart(2, "0")}`;
}

export const baseName = (path: string): string => path.split("/").findLast(Boolean) ?? path;

export const relativeTo = (folder: string, path: string): string =>
  path.startsWith(`${folder}/`) ? path.slice(folder.length + 1) : path;

export const withTilde = (home: string | undefined, path: string): string =>
  home && `${path}/`.startsWith(`${home}/`) ? `~${path.slice(home.length)}` : path;

/** The last so many parts of a path. One that has no more than that stays whole. */
export function pathEnd(path: string, parts: number): string {
  const all = path.split("/").filter(Boolean);
  return all.length > parts ? all.slice(-parts).join("/") : path;
}

export const titleOf = (session: Session): string => session.title || pathEnd(session.cwd, 2);
