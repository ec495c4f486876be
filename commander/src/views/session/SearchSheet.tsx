import { useState } from "react";
import { ago } from "../../model/format";
import { tooLong } from "../../model/limits";
import { sourceOf } from "../../model/search";
import { LimitNotice } from "../compose/LimitNotice";
import { useQuery } from "../hooks/commands";
import { Awaiting, Empty } from "../shell/Empty";
import { Sheet } from "../shell/Sheet";
import { useScope } from "./scope";

const MAX_HITS = 50;

export function SearchSheet({
  onPick,
  onClose,
}: {
  onPick(seq: number, query: string): void;
  onClose(): void;
}) {
  const { machine, session } = useScope();
  const { channel } = machine.link;
  const [typed, setTyped] = useState("");
  const problem = tooLong("query", typed);
  const query = problem ? "" : typed.trim();
  const { data, error, current } = useQuery(channel, "search", query ? { session: session.id, query } : null);

  return (
    <Sheet title="Search this session" onClose={onClose} tall>
      <input
        type="search"
        aria-label="Search for"
        placeholder="Words, a command, a file"
        value={typed}
        onChange={({ target }) => setTyped(target.value)}
      />
      <LimitNotice problem={problem} />
      {query && !data && <Awaiting machine={machine} error={error} />}
      {current && data?.events.length === 0 && <Empty title="Nothing found" />}
      <ul className="rows" aria-label="Results" aria-busy={!current}>
        {data?.events.toReversed().map((event, index) => {
          const { before, match, after } = data.excerpts?.at(-1 - index) ?? {};
          return (
            <li key={event.seq}>
              <button type="button" className="hit" onClick={() => onPick(event.seq, query)}>
                <small>
                  {sourceOf(event)} · {ago(channel.now() - event.at)}
                </small>
                {before}
                <mark>{match}</mark>
                {after}
              </button>
            </li>
          );
        })}
      </ul>
      {current && data?.events.length === MAX_HITS && (
        <p className="hint">These are the newest {MAX_HITS}. Add a word to find older ones.</p>
      )}
    </Sheet>
  );
}
