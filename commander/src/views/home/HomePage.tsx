import { Plus, Settings } from "lucide-react";
import { useEffect } from "react";
import { redirect, sessionHref } from "../../device/route";
import type { MachineView } from "../../link/registry";
import { isAtWork, needs } from "../../model/attention";
import { count } from "../../model/format";
import { isFolded, sectionOf } from "../../model/overview";
import { BatchApproval } from "../cards/BatchApproval";
import { CardView } from "../cards/CardView";
import { DialogView } from "../cards/DialogView";
import { Empty, Loading } from "../shell/Empty";
import { GateProblem } from "../shell/GateProblem";
import { ListControls, setQuery, useSearch } from "./ListControls";
import { Machines } from "./Machines";
import { NotificationsOff, NotificationsOffer } from "./Notifications";
import { Quotas } from "./Quotas";
import { SessionList } from "./SessionList";

export function Dock() {
  return (
    <div className="dock">
      <a className="icon" href="#/settings" aria-label="Settings" aria-keyshortcuts="?">
        <Settings />
      </a>
      <a className="button" href="#/new" aria-keyshortcuts="N">
        <Plus /> New task
      </a>
    </div>
  );
}

/** Stands in for the cards. Beside a list that has something to say, it would only push that down. */
function NoCards({ machines, wide }: { machines: MachineView[]; wide: boolean }) {
  if (machines.every(({ status, info }) => status === "connecting" && !info)) return <Loading />;
  if (machines.every(({ status }) => status === "revoked")) return null;
  const sessions = machines.flatMap((machine) => machine.sessions);
  const kinds = sessions.map(sectionOf);
  if (!wide && kinds.some((kind) => kind !== "rest" && !isFolded(kind))) return null;
  const isConnected = machines.some(({ status }) => status === "live");
  const blocked = kinds.filter((kind) => kind === "blocked").length;
  if (blocked > 0)
    return (
      <Empty title={`${count(blocked, "session")} blocked`} alive={isConnected}>
        Open one to approve or dismiss its call.
      </Empty>
    );
  if (!isConnected) {
    return (
      <Empty title="Last known state">
        Nothing was waiting for you when this device was last connected. Pulse keeps trying to reconnect.
      </Empty>
    );
  }
  const working = sessions.filter(isAtWork).length;
  return (
    <Empty title={sessions.length > 0 ? "Nothing to decide" : "No sessions yet"} alive>
      {sessions.length === 0 && "Start an agent on your laptop as usual, and it appears here."}
      {sessions.length > 0 &&
        (working > 0 ? `${count(working, "session")} running.` : "No agent is running.")}
    </Empty>
  );
}

function Warnings({ machine: { name, status, info } }: { machine: MachineView }) {
  if (status === "revoked") {
    return (
      <p className="callout" data-tone="bad">
        {name} has revoked this device. <a href="#/pair">Pair again</a>, or remove it in Settings.
      </p>
    );
  }
  return info?.warnings.map((warning) => (
    <p key={warning} className="callout">
      {name}: {warning}
    </p>
  ));
}

interface Props {
  machines: MachineView[];
  wide: boolean;
  /** The card whose notification was tapped. */
  wanted?: { machine: string; id: string; session?: string };
}

export function HomePage({ machines, wide, wanted }: Props) {
  // On a phone the results need the room that the cards take.
  const isSearching = useSearch() !== "" && !wide;

  useEffect(() => {
    const machine = machines.find(({ id }) => id === wanted?.machine);
    if (!wanted || !machine) return;
    if (isSearching) return setQuery("");
    const card = document.getElementById(`card-${wanted.id}`);
    // Only a machine that is connected can say that the card has ended.
    if (!card && machine.status !== "live") return;
    card?.scrollIntoView();
    card?.focus({ preventScroll: true });
    if (!card) void machine.link.reportOutcome(wanted.id);
    redirect(!card && wanted.session ? sessionHref(machine.id, wanted.session) : "#/");
  }, [machines, wanted, isSearching]);

  const cards = machines.flatMap((machine) => machine.cards.map((card) => ({ machine, card })));
  const dialogs = machines.flatMap((machine) =>
    machine.sessions.flatMap((session) =>
      session.dialog ? { machine, session, dialog: session.dialog } : [],
    ),
  );
  // Oldest first, so that a new card never pushes aside the one being read.
  cards.sort((a, b) => a.card.created_at - b.card.created_at);
  const waiting = [
    ...cards.map((each) => ({
      since: each.card.created_at,
      view: <CardView key={`${each.machine.id}/${each.card.id}`} {...each} />,
    })),
    ...dialogs.map((each) => ({
      since: each.dialog.since,
      view: <DialogView key={`${each.machine.id}/${each.session.id}`} {...each} />,
    })),
  ].sort((a, b) => a.since - b.since);
  const unanswered = cards.filter(({ card }) => card.status !== "sent").length + dialogs.length;
  const needed = machines.flatMap(needs).length;
  const showsCards = waiting.length > 0 && !isSearching;
  const quotas = !isSearching && <Quotas machines={machines} />;
  const offer = !isSearching && <NotificationsOffer machines={machines} />;

  return (
    <>
      <div className="scroll">
        <div className="column">
          {machines.map((machine) => (
            <GateProblem key={machine.id} machine={machine} />
          ))}
          {!wide && <ListControls machines={machines} hasShortcut />}
          {isSearching && needed > 0 && (
            <button type="button" className="callout" onClick={() => setQuery("")}>
              <strong>{needed} waiting for you.</strong> Clear the search to see {needed > 1 ? "them" : "it"}.
            </button>
          )}
          {showsCards && (
            <section className="cards" aria-label="Waiting for you">
              <div className="section-head">
                <h2>Needs you {unanswered > 0 && <span className="badge">{unanswered}</span>}</h2>
                <BatchApproval waiting={cards} />
              </div>
              {waiting.map(({ view }) => view)}
            </section>
          )}
          {!showsCards && offer}
          {!showsCards && !isSearching && <NoCards machines={machines} wide={wide} />}
          {machines.map((machine) => (
            <Warnings key={machine.id} machine={machine} />
          ))}
          {/* Nothing stands between the cards and the rest of what needs the user. */}
          {!showsCards && quotas}
          {!wide && <SessionList machines={machines} followsCards={showsCards} />}
          {showsCards && offer}
          {showsCards && quotas}
          {!isSearching && <Machines machines={machines} />}
          {!isSearching && <NotificationsOff machines={machines} />}
        </div>
      </div>
      {!wide && <Dock />}
    </>
  );
}
