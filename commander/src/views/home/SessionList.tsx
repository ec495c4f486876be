// Every machine's sessions, in sections: by what they need, or by project.
import { ChevronDown } from "lucide-react";
import { type ReactNode, useState } from "react";
import { useStore } from "zustand";
import { createStore } from "zustand/vanilla";
import type { MachineView } from "../../link/registry";
import { isAtWork } from "../../model/attention";
import { folderName } from "../../model/folders";
import { count } from "../../model/format";
import {
  byProject,
  byStatus,
  entriesOf,
  isFolded,
  matching,
  nested,
  type Section,
} from "../../model/overview";
import { usePreference, useTick } from "../hooks/state";
import { Empty } from "../shell/Empty";
import { AskedRows } from "./AskedRows";
import { ArchiveReviewed, ContinueAll } from "./BulkActions";
import { Groups } from "./Groups";
import { BY_PROJECT, useSearch } from "./ListControls";
import { SessionRow } from "./SessionRow";

const AT_FIRST = 20;
const AT_FIRST_IN_PROJECT = 6;
/** Rows tell the time in steps of this many seconds, and are not redrawn in between. */
const STEP = 10;

interface RowsProps {
  section: Section<MachineView>;
  namesMachines: boolean;
  selected?: string;
}

function Rows({ section: { title, kind, entries }, namesMachines, selected }: RowsProps) {
  const [showAll, setShowAll] = useState(false);
  const urgent = entries.filter((entry) => entry.kind === "needs" || entry.kind === "blocked").length;
  const shown = showAll ? entries : entries.slice(0, Math.max(urgent, kind ? AT_FIRST : AT_FIRST_IN_PROJECT));
  return (
    <>
      <ul className="panel rows" aria-label={title}>
        {shown.map(({ key, machine, folder, asked, ...entry }) => (
          <SessionRow
            key={key}
            {...entry}
            folderName={folderName(machine, folder)}
            link={machine.link}
            machineName={namesMachines ? machine.name : ""}
            isLive={machine.status === "live"}
            hasArchive={!machine.info?.isOutdated}
            now={STEP * Math.floor(machine.link.channel.now() / STEP)}
            selected={key === selected}
          >
            {asked && <AskedRows entries={asked} selected={selected} />}
          </SessionRow>
        ))}
      </ul>
      {shown.length < entries.length && (
        <button type="button" className="quiet" onClick={() => setShowAll(true)}>
          Show {entries.length - shown.length} more
        </button>
      )}
    </>
  );
}

/** Outlives the start page, so that coming back from a folded session leads to where it was. */
const openFolds = createStore<Record<string, boolean>>(() => ({}));

function Fold({
  section,
  query,
  children,
}: {
  section: Section<MachineView>;
  query: string;
  children: ReactNode;
}) {
  // What a search has found is open until it is closed.
  const name = query ? `${section.key}/found` : section.key;
  const open = useStore(openFolds, (all) => all[name] ?? query !== "");
  const { kind, title, entries } = section;
  const running = entries.filter(({ session }) => isAtWork(session)).length;
  return (
    <>
      <button
        type="button"
        className="fold"
        aria-expanded={open}
        onClick={() => openFolds.setState({ [name]: !open })}
      >
        {kind === "helpers" ? (
          <>
            {count(entries.length, "helper run")}{" "}
            {running > 0 && <span className="amount">{running} running</span>}
          </>
        ) : (
          <>
            {title} <span className="amount">{entries.length}</span>
          </>
        )}
        <ChevronDown />
      </button>
      {open && children}
    </>
  );
}

function Heading({ section: { kind, title, entries } }: { section: Section<MachineView> }) {
  return (
    <div className="section-head">
      <h2>
        <span>{title}</span>{" "}
        <span className={kind === "needs" || kind === "blocked" ? "badge" : "amount"}>{entries.length}</span>
      </h2>
      {kind === "rest" && <ArchiveReviewed entries={entries} />}
    </div>
  );
}

interface Props {
  machines: MachineView[];
  selected?: string;
  /** The cards stand just above, under a heading that also serves their sessions. */
  followsCards?: boolean;
}

export function SessionList({ machines, selected, followsCards = false }: Props) {
  const query = useSearch();
  const [isByProject] = usePreference(BY_PROJECT);
  useTick(STEP * 1000);
  const all = entriesOf(machines);
  const entries = query ? matching(all, query) : all;
  if (query && entries.length === 0)
    return (
      <Empty title="No session matches">
        Pulse searches titles, projects, branches, agents and last words.
      </Empty>
    );
  if (entries.length === 0) return null;

  // "All" means every paused session, which a search may have hidden.
  const continueAll = !query && <ContinueAll entries={entries} />;
  return (
    <>
      <ul className="sections" aria-label="Sessions">
        {(isByProject ? byProject : byStatus)(nested(entries)).map((section) => {
          const rows = <Rows section={section} namesMachines={machines.length > 1} selected={selected} />;
          return (
            <li key={section.key}>
              {isFolded(section.kind) ? (
                <Fold section={section} query={query}>
                  {rows}
                </Fold>
              ) : (
                <>
                  {!(followsCards && section.kind === "needs") && <Heading section={section} />}
                  {rows}
                  {section.kind === "paused" && continueAll}
                </>
              )}
            </li>
          );
        })}
      </ul>
      {isByProject && (
        <div className="bulk">
          {continueAll}
          <ArchiveReviewed entries={entries} />
        </div>
      )}
      {!query && <Groups machines={machines} selected={selected} />}
    </>
  );
}
