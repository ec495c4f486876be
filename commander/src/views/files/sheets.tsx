// The sheets that open over a session, each over the last. They live here because the row that opens one may scroll away.

import { ChevronRight, Hand } from "lucide-react";
import { createContext, lazy, type ReactNode, useContext, useMemo, useState } from "react";
import type { Comparison } from "../../model/changes";
import { count } from "../../model/format";
import type { ChangedFile } from "../../protocol/wire";
import { useScope } from "../session/scope";
import { Boundary } from "../shell/Boundary";
import { Empty } from "../shell/Empty";
import { Sheet, SheetBanner } from "../shell/Sheet";
import "../../styles/review.css";
import "../../styles/viewer.css";

const SheetFor = lazy(() => import("./SheetFor"));

export interface FileView {
  path: string;
  comparison: Comparison;
  show: "diff" | "content";
  line?: number;
  /** Its entry in the list that it was opened from. */
  listed?: ChangedFile;
}

export interface UndoView {
  redo?: true;
  turn?: number;
  /** Only this file. For a renamed one, its new name. */
  path?: string;
}

export type View =
  | ({ kind: "file" } & FileView)
  | ({ kind: "undo" } & UndoView)
  | { kind: "changes"; comparison: Comparison }
  | { kind: "search"; query: string; line?: number }
  | { kind: "image"; name: string; image: Blob }
  | { kind: "comments" };

interface Sheets {
  /** The `seq` that time travel shows. */
  until: number | null;
  open(view: View): void;
  /** Closes them all, and shows the conversation. */
  leave(): void;
}

const SheetsContext = createContext<Sheets | null>(null);

export function useSheets(): Sheets {
  const sheets = useContext(SheetsContext);
  if (!sheets) throw new Error("No session is open");
  return sheets;
}

interface Props {
  until?: number | null;
  /** Shows the place where cards and messages are. */
  onLeave?(): void;
  children: ReactNode;
}

export function FileSheets({ until = null, onLeave, children }: Props) {
  const [views, setViews] = useState<View[]>([]);
  const sheets = useMemo<Sheets>(
    () => ({
      until,
      open: (view) => setViews((below) => [...below, view]),
      leave() {
        setViews([]);
        onLeave?.();
      },
    }),
    [until, onLeave],
  );
  const { machine, session } = useScope();
  const waiting = machine.cards.filter(
    (card) => card.session === session.id && card.status !== "sent",
  ).length;
  // A review can take minutes, and its sheet hides the cards that come meanwhile.
  const banner = waiting > 0 && (
    <button type="button" className="waiting-bar" onClick={sheets.leave}>
      <Hand /> <span className="grow">{count(waiting, "card")} waiting for you</span> <ChevronRight />
    </button>
  );
  return (
    <SheetsContext value={sheets}>
      {children}
      {views.map((view, index) => {
        const close = () => setViews((all) => all.slice(0, index));
        const failed = (
          <Sheet title="Files" onClose={close}>
            <Empty title="This could not be shown">Check the connection, then reload.</Empty>
          </Sheet>
        );
        return (
          <SheetBanner key={index} value={banner}>
            <Boundary loading={null} failed={failed}>
              <SheetFor view={view} onClose={close} />
            </Boundary>
          </SheetBanner>
        );
      })}
    </SheetsContext>
  );
}
