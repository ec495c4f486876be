// Sorts every machine's sessions into the sections of the start page.
import type { Session } from "../protocol/wire";
import { isAtWork, isRunning } from "./attention";
import { type Folders, folderName, projectOf } from "./folders";
import { withTilde } from "./format";

/** In the order of the page. The last two are folded. */
const SECTION_NAMES = {
  needs: "Needs you",
  blocked: "Blocked",
  failed: "Failed",
  paused: "Paused",
  review: "Ready to review",
  working: "Working",
  rest: "Earlier",
  helpers: "Helper runs",
  archived: "Archived",
};

export type SectionKind = keyof typeof SECTION_NAMES;

const ORDER = Object.keys(SECTION_NAMES) as SectionKind[];

interface Source extends Folders {
  id: string;
  name: string;
}

export interface Entry<M extends Source> {
  key: string;
  machine: M;
  session: Session;
  kind: SectionKind;
  /** The project's folder. */
  folder: string;
  /** The sessions that it has asked, once `nested` has put them here. */
  asked?: Entry<M>[];
}

export interface Section<M extends Source> {
  key: string;
  title: string;
  /** Null for a project. */
  kind: SectionKind | null;
  entries: Entry<M>[];
}

export function sectionOf(session: Session): SectionKind {
  const { state, last_task, seen_seq } = session;
  if (state === "waiting" || session.dialog) return "needs";
  if (state === "blocked") return "blocked";
  if (session.archived) return "archived";
  if (session.helper) return "helpers";
  if (state === "failed" || state === "paused") return state;
  if (isRunning(session)) return "working";
  const unseen = last_task && seen_seq < last_task.seq ? last_task.outcome : null;
  if (state === "background") return unseen === "done" ? "review" : "working";
  // A task that ended `stopped` without the emergency stop was cut off, as by its budget.
  if (unseen === "failed" || (unseen === "stopped" && state !== "stopped")) return "failed";
  return unseen ? "review" : "rest";
}

/** Sessions at work keep their order among themselves, or each event would shuffle the list. */
const recency = (session: Session): number => (isAtWork(session) ? session.started_at : session.updated_at);

/** The most urgent first. */
export function entriesOf<M extends Source>(machines: M[]): Entry<M>[] {
  return machines
    .flatMap((machine) =>
      machine.sessions.map((session) => ({
        key: `${machine.id}/${session.id}`,
        machine,
        session,
        kind: sectionOf(session),
        folder: projectOf(machine, session),
      })),
    )
    .sort((a, b) => ORDER.indexOf(a.kind) - ORDER.indexOf(b.kind) || recency(b.session) - recency(a.session));
}

/** Those in which every word of the query occurs. */
export function matching<M extends Source>(entries: Entry<M>[], query: string): Entry<M>[] {
  const words = query.toLowerCase().split(/\s+/);
  return entries.filter(({ machine, session, folder }) => {
    const project = withTilde(machine.info?.home, folder);
    const fields = [session.title, project, session.branch, session.agent, session.last_words];
    const text = fields.join("\n").toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

/** Puts each asked session under its parent, newest first. A parent stands with those that need the user if one does. */
export function nested<M extends Source>(entries: Entry<M>[]): Entry<M>[] {
  const keys = new Set(entries.map(({ key }) => key));
  const families = new Map<string, Entry<M>[]>();
  for (const entry of entries) {
    const parent = `${entry.machine.id}/${entry.session.parent}`;
    const under = keys.has(parent) && entry.kind !== "archived" ? parent : "";
    families.set(under, [...(families.get(under) ?? []), entry]);
  }
  function withAsked(entry: Entry<M>): Entry<M> {
    const asked = families.get(entry.key)?.map(withAsked);
    asked?.sort((a, b) => b.session.started_at - a.session.started_at);
    return { ...entry, asked, kind: asked?.some(({ kind }) => kind === "needs") ? "needs" : entry.kind };
  }
  return (families.get("") ?? [])
    .map(withAsked)
    .sort((a, b) => ORDER.indexOf(a.kind) - ORDER.indexOf(b.kind));
}

export const isFolded = (kind: SectionKind | null): boolean => kind === "helpers" || kind === "archived";

export function byStatus<M extends Source>(entries: Entry<M>[]): Section<M>[] {
  return ORDER.map((kind) => ({
    key: kind,
    title: SECTION_NAMES[kind],
    kind,
    entries: entries.filter((entry) => entry.kind === kind),
  })).filter((section) => section.entries.length > 0);
}

/** A project stands where its most urgent session would. What is folded stays folded, at the end. */
export function byProject<M extends Source>(entries: Entry<M>[]): Section<M>[] {
  const projects = new Map<string, { machine: M; folder: string; entries: Entry<M>[] }>();
  for (const entry of entries.filter(({ kind }) => !isFolded(kind))) {
    const { machine, folder } = entry;
    const key = `${machine.id}/${folder}`;
    const project = projects.get(key) ?? { machine, folder, entries: [] };
    project.entries.push(entry);
    projects.set(key, project);
  }
  const named = [...projects].map(([key, each]) => ({
    key,
    name: folderName(each.machine, each.folder),
    ...each,
  }));
  const sections = named.map(({ key, name, machine, entries }) => {
    const isAlsoElsewhere = named.some((other) => other.name === name && other.machine !== machine);
    return { key, title: isAlsoElsewhere ? `${name} · ${machine.name}` : name, kind: null, entries };
  });
  return [...sections, ...byStatus(entries).filter(({ kind }) => isFolded(kind))];
}

/** Whether nothing is left to do or to read in it. */
export const isReviewed = (session: Session): boolean =>
  sectionOf(session) === "rest" && session.queue.length === 0 && !isAtWork(session);
