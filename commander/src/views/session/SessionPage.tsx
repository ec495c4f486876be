import { FolderTree, MessagesSquare, SlidersHorizontal, SquareTerminal } from "lucide-react";
import { lazy, useEffect, useState } from "react";
import { useStore } from "zustand";
import { type Route, redirect, sessionHref, type Tab } from "../../device/route";
import type { MachineView } from "../../link/registry";
import { isScript, needs } from "../../model/attention";
import { Composer } from "../compose/Composer";
import { FileSheets } from "../files/sheets";
import { useQuery } from "../hooks/commands";
import { CommentsBar } from "../review/comments";
import { ConfigPanel } from "../settings/ConfigPanel";
import { Boundary } from "../shell/Boundary";
import { Awaiting, Empty, Loading } from "../shell/Empty";
import { AskedBy } from "./AskedBy";
import { CatchUp } from "./CatchUp";
import { Conversation, type Target } from "./Conversation";
import { useFeed } from "./feed";
import { Jobs } from "./Jobs";
import { Scrubber } from "./Scrubber";
import { SearchSheet } from "./SearchSheet";
import { Stall } from "./Stall";
import { Successor } from "./Successor";
import { ScopeContext, useScope } from "./scope";
import { Terminal } from "./Terminal";
import { Todos } from "./Todos";
import { Toolbar } from "./Toolbar";
import { Tray } from "./Tray";
import { Worktree } from "./Worktree";

const FilesTab = lazy(() => import("../files/FilesTab"));

const SCRUB_MS = 80;

const TABS = [
  { tab: "chat", name: "Chat", Icon: MessagesSquare },
  { tab: "files", name: "Files", Icon: FolderTree },
  { tab: "terminal", name: "Terminal", Icon: SquareTerminal },
  { tab: "config", name: "Config", Icon: SlidersHorizontal },
] as const;

function Tabs({ current }: { current: Tab }) {
  const { machine, session } = useScope();
  const waiting = needs(machine).filter((id) => id === session.id).length;
  return (
    <nav className="tabs" aria-label="Views">
      {TABS.filter(({ tab }) => tab !== "terminal" || session.capabilities.terminal).map(
        ({ tab, name, Icon }, index) => (
          <a
            key={tab}
            href={sessionHref(machine.id, session.id, tab)}
            aria-current={tab === current ? "page" : undefined}
            aria-keyshortcuts={String(index + 1)}
            // The system's back gesture should leave the session, not walk through its tabs.
            onClick={(event) => {
              event.preventDefault();
              redirect(event.currentTarget.hash);
            }}
          >
            <Icon />
            {name}
            {tab === "chat" && tab !== current && waiting > 0 && <span className="badge">{waiting}</span>}
          </a>
        ),
      )}
    </nav>
  );
}

function OpenSession({ tab }: { tab: Tab }) {
  const { machine, session } = useScope();
  const feed = useFeed(machine.link, session.id);
  /** The `seq` that time travel shows. Null is the present. */
  const [until, setUntil] = useState<number | null>(null);
  const [target, setTarget] = useState<Target>({ seq: null });
  const [searching, setSearching] = useState(false);
  const hasPast = tab === "chat" || tab === "files";
  const travelling = hasPast && until !== null;

  const loaded = useStore(feed.store, (state) => state.loaded);
  const lastTouch = useStore(feed.store, ({ events, atEnd }) =>
    atEnd
      ? events.findLast((event) => event.type === "tool_result" && event.files.length > 0)?.seq
      : session.last_seq,
  );
  const wanted = travelling || tab === "files" ? { session: session.id, seq: until } : null;
  const moment = useQuery(
    machine.link.channel,
    "moment",
    wanted,
    until ?? [lastTouch, session.checkpoints.version],
  );

  useEffect(() => {
    if (until === null) return;
    const timer = setTimeout(() => feed.reveal(until), SCRUB_MS);
    return () => clearTimeout(timer);
  }, [feed, until]);

  async function showLatest() {
    if (until !== null || !feed.store.getState().atEnd) {
      setUntil(null);
      await feed.showLatest();
    }
    setTarget({ seq: null });
  }

  function travel() {
    setTarget({ seq: null });
    setUntil(session.last_seq);
  }

  async function showHit(seq: number, query: string) {
    setSearching(false);
    setUntil(null);
    await feed.reveal(seq);
    setTarget({ seq, query });
  }

  function showChat() {
    redirect(sessionHref(machine.id, session.id));
    void showLatest();
  }

  return (
    <FileSheets until={travelling ? until : null} onLeave={showChat}>
      <div className="session">
        <div className="session-body">
          <div className="bars">
            <Toolbar
              tab={tab}
              usage={travelling ? moment.data?.usage : session.usage}
              travelling={travelling}
              onSearch={() => setSearching(true)}
              onTravel={travelling ? showLatest : travel}
            />
            <div className="chips">
              {/* A long digest keeps the laptop busy, so the conversation goes first. */}
              {loaded && <CatchUp feed={feed} shown={tab === "chat" && !travelling} />}
              {tab === "chat" && !travelling && <Jobs />}
              {hasPast && !travelling && <Worktree />}
              {tab === "chat" && !travelling && <Todos todos={session.todos} />}
            </div>
          </div>
          {/* Of a pause, the task's summary and the tray say the same. */}
          {session.detail && !session.pause && !travelling && (
            <details className="callout strip" data-tone={session.state === "failed" ? "bad" : undefined}>
              <summary>{session.detail}</summary>
            </details>
          )}
          {!travelling && <Stall />}
          <AskedBy />
          <Successor key={session.id} />
          {tab === "chat" && <Conversation feed={feed} until={until} target={target} onLatest={showLatest} />}
          {tab === "files" && (
            <Boundary
              loading={<Loading />}
              failed={<Empty title="The files could not be shown">Check the connection, then reload.</Empty>}
            >
              <FilesTab moment={moment} />
            </Boundary>
          )}
          {tab === "terminal" && <Terminal />}
          {tab === "config" && <ConfigPanel />}
          {hasPast && !travelling && <CommentsBar />}
          {tab === "chat" && !travelling && <Tray />}
          {travelling && <Scrubber seq={until} at={moment.data?.at} onMove={setUntil} onLeave={showLatest} />}
          {tab === "chat" && !travelling && !isScript(session) && <Composer onSend={showLatest} />}
        </div>
        {!isScript(session) && <Tabs current={tab} />}
        {searching && <SearchSheet onPick={showHit} onClose={() => setSearching(false)} />}
      </div>
    </FileSheets>
  );
}

interface Props {
  machines: MachineView[];
  route: Extract<Route, { page: "session" }>;
}

export default function SessionPage({ machines, route }: Props) {
  const machine = machines.find(({ id, status }) => id === route.machine && status !== "revoked");
  const session = machine?.sessions.find(({ id }) => id === route.session);
  if (!machine) return <Empty title="This device is not paired with that machine" />;
  if (!session && machine.status !== "live") return <Awaiting machine={machine} />;
  if (!session)
    return <Empty title="No such session">{machine.name} does not list it. It may have been deleted.</Empty>;
  return (
    <ScopeContext value={{ machine, session }}>
      {/* A session that was deleted and came back numbers its events anew. */}
      <OpenSession key={session.created_at} tab={route.tab} />
    </ScopeContext>
  );
}
