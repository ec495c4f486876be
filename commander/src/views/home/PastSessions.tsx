import { useState } from "react";
import { sessionHref } from "../../device/route";
import type { MachineView } from "../../link/registry";
import { ago, pathEnd, withTilde } from "../../model/format";
import { tooLong } from "../../model/limits";
import { LimitNotice } from "../compose/LimitNotice";
import { useCommand, useQuery } from "../hooks/commands";
import { Awaiting, Spinner } from "../shell/Empty";

const PAGE = 20;
/** A list this short needs no search. */
const SHORT = 8;

export function PastSessions({ machine }: { machine: MachineView }) {
  const { channel } = machine.link;
  const [{ typed, offset }, setWanted] = useState({ typed: "", offset: 0 });
  const problem = tooLong("query", typed);
  const query = problem ? "" : typed.trim();
  const { data, error, current } = useQuery(channel, "past", { query, offset, limit: PAGE });
  const { busy, run } = useCommand(channel, "The session could not be opened");
  const [hasSearched, setHasSearched] = useState(false);
  const sessions = data?.sessions ?? [];
  const total = data?.total ?? sessions.length;

  async function open(session: string) {
    const opened = await run("open_past", { session });
    if (opened) location.hash = sessionHref(machine.id, opened.id);
  }

  const turner = (name: string, to: number) => (
    <button
      type="button"
      className="quiet"
      disabled={to < 0 || to >= total}
      onClick={({ currentTarget }) => {
        setWanted({ typed, offset: to });
        currentTarget.closest("section")?.scrollIntoView();
      }}
    >
      {name}
    </button>
  );

  if (total === 0 && !hasSearched && !error) return null;
  return (
    <section>
      <div className="section-head">
        <h2>Or resume a past session</h2>
        {(busy || !current) && <Spinner />}
      </div>
      {(total > SHORT || hasSearched) && (
        <input
          className="filter"
          type="search"
          aria-label="Search past sessions"
          placeholder="Title, first prompt or folder"
          value={typed}
          onChange={({ target }) => {
            setWanted({ typed: target.value, offset: 0 });
            setHasSearched(true);
          }}
        />
      )}
      <LimitNotice problem={problem} />
      {error && <Awaiting machine={machine} error={error} />}
      {data && total === 0 && <p className="hint">No past session has all of those words.</p>}
      {sessions.length > 0 && (
        <ul className="panel rows" aria-label="Past sessions" aria-busy={!current}>
          {sessions.map(({ id, title, cwd, updated_at, live }) => (
            <li key={id}>
              <button type="button" className="session-row" disabled={busy} onClick={() => open(id)}>
                <span className="line">
                  <strong>{title || pathEnd(cwd, 2)}</strong>
                  {live && <span className="tag">Running</span>}
                  <span className="when">{ago(channel.now() - updated_at)}</span>
                </span>
                <span className="line where">
                  <span>{withTilde(machine.info?.home, cwd)}</span>
                </span>
              </button>
            </li>
          ))}
        </ul>
      )}
      {total > sessions.length && (
        <nav className="pager" aria-label="Pages of past sessions">
          {turner("Newer", offset - PAGE)}
          <small>
            {offset + 1}–{Math.min(offset + PAGE, total)} of {total.toLocaleString("en")}
          </small>
          {turner("Older", offset + PAGE)}
        </nav>
      )}
    </section>
  );
}
