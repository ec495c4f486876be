import { CirclePause, History, ListCollapse, Search } from "lucide-react";
import type { Tab } from "../../device/route";
import { isScript } from "../../model/attention";
import { cost } from "../../model/format";
import type { Usage } from "../../protocol/wire";
import { ContextUse, StateLabel } from "../home/Figures";
import { useCommand } from "../hooks/commands";
import { usePreference } from "../hooks/state";
import { Spinner } from "../shell/Empty";
import { Fork } from "./Fork";
import { useScope } from "./scope";
import { TakeOver } from "./TakeOver";

export const CONDENSED = "condensed";

interface Props {
  tab: Tab;
  usage?: Usage;
  travelling: boolean;
  onSearch(): void;
  onTravel(): void;
}

export function Toolbar({ tab, usage, travelling, onSearch, onTravel }: Props) {
  const { machine, session } = useScope();
  const [condensed, setCondensed] = usePreference(CONDENSED);
  const { busy, run } = useCommand(machine.link.channel, "The agent was not interrupted");
  const canInterrupt = session.capabilities.interrupt && ["working", "waiting"].includes(session.state);

  return (
    <div className="toolbar">
      <div className="figures" role="status" aria-label="Session state">
        {travelling ? (
          <span className="state" data-state="past">
            Earlier
          </span>
        ) : (
          <StateLabel session={session} live={machine.status === "live"} />
        )}
        {usage && !isScript(session) && (
          <span className="usage">
            <span>{cost(usage)}</span>
            <ContextUse usage={usage} />
          </span>
        )}
      </div>
      <Fork tab={tab} />
      <TakeOver />
      {canInterrupt && (
        <button
          type="button"
          className="icon"
          aria-label="Interrupt"
          title="Interrupt"
          disabled={busy}
          onClick={() => run("interrupt", { session: session.id })}
        >
          {busy ? <Spinner /> : <CirclePause />}
        </button>
      )}
      {tab === "chat" && (
        <>
          <button
            type="button"
            className="icon"
            aria-label="Search"
            title="Search"
            aria-keyshortcuts="/"
            onClick={onSearch}
          >
            <Search />
          </button>
          <button
            type="button"
            className="icon"
            aria-label="Condense"
            title="Condense"
            aria-pressed={Boolean(condensed)}
            onClick={() => setCondensed(condensed ? "" : "yes")}
          >
            <ListCollapse />
          </button>
        </>
      )}
      {(tab === "chat" || tab === "files") && !isScript(session) && (
        <button
          type="button"
          className="icon"
          aria-label="Time travel"
          title="Time travel"
          aria-keyshortcuts="T"
          aria-pressed={travelling}
          disabled={session.last_seq === 0}
          onClick={onTravel}
        >
          <History />
        </button>
      )}
    </div>
  );
}
