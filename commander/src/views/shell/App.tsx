import { lazy } from "react";
import { useStore } from "zustand";
import { type Route, route as routeStore } from "../../device/route";
import { updates } from "../../device/updates";
import type { MachineView } from "../../link/registry";
import { pairingStep } from "../../pairing";
import { Dock, HomePage } from "../home/HomePage";
import { ListControls } from "../home/ListControls";
import { SessionList } from "../home/SessionList";
import { useMachines, useMedia } from "../hooks/state";
import { PairPage } from "../pairing/PairPage";
import { Markdown } from "../text/Prose";
import { Boundary } from "./Boundary";
import { Empty, Loading } from "./Empty";
import { Header } from "./Header";
import { preloadable } from "./preloadable";

const GroupPage = lazy(() => import("../group/GroupPage"));
const AuditPage = lazy(() => import("../settings/AuditPage"));
const RulesPage = lazy(() => import("../settings/RulesPage"));
const SessionPage = preloadable(() => import("../session/SessionPage"));
const NewTaskPage = preloadable(() => import("../home/NewTaskPage"));
const SettingsPage = preloadable(() => import("../settings/SettingsPage"));

export function preloadPages(): void {
  void Promise.allSettled([SessionPage, Markdown, NewTaskPage, SettingsPage].map((part) => part.preload()));
}

const reload = () => location.reload();

function Page({ route, machines, wide }: { route: Route; machines: MachineView[]; wide: boolean }) {
  const { step } = useStore(pairingStep);
  if (step === "busy" || machines.length === 0) return <PairPage />;
  switch (route.page) {
    case "home":
      return <HomePage machines={machines} wide={wide} wanted={route.card} />;
    case "audit":
      return <AuditPage machines={machines} />;
    case "rules":
      return <RulesPage machines={machines} />;
    case "group":
      return <GroupPage machines={machines} route={route} />;
    case "pair":
      return <PairPage />;
    case "new":
      return <NewTaskPage machines={machines} />;
    case "settings":
      return <SettingsPage machines={machines} />;
    case "session":
      return <SessionPage machines={machines} route={route} />;
  }
}

export function App({ isOpening = false }) {
  const route = useStore(routeStore);
  const machines = useMachines();
  const { available } = useStore(updates);
  const wide = useMedia("(min-width: 960px) and (min-height: 500px)") && machines.length > 0;
  const place =
    "machine" in route
      ? `${route.machine}/${route.page === "group" ? route.group : route.session}`
      : route.page;
  const failed = (
    <Empty title="This page could not be shown">
      Check the connection, then{" "}
      <button type="button" className="link" onClick={reload}>
        reload
      </button>
      .
    </Empty>
  );

  return (
    <div className="app" data-wide={wide}>
      <Header route={route} machines={machines} />
      {wide && (
        <nav className="sidebar" aria-label="Sessions">
          <div className="scroll">
            <ListControls machines={machines} hasShortcut={route.page === "home"} />
            <SessionList machines={machines} selected={place} />
          </div>
          <Dock />
        </nav>
      )}
      <main>
        <Boundary key={place} loading={<Loading />} failed={failed}>
          {isOpening ? <Loading /> : <Page route={route} machines={machines} wide={wide} />}
        </Boundary>
      </main>
      {available && (
        <aside className="update" aria-label="Update">
          A new version is ready.
          <button type="button" className="link" onClick={reload}>
            Reload
          </button>
        </aside>
      )}
    </div>
  );
}
