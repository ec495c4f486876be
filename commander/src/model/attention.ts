// What needs the user, and what a session is doing.
import type { Card, Session } from "../protocol/wire";

export const STATE_NAMES: Record<Session["state"], string> = {
  waiting: "Needs you",
  blocked: "Blocked",
  failed: "Failed",
  paused: "Paused",
  stopping: "Stopping",
  working: "Working",
  background: "Background",
  idle: "Idle",
  stopped: "Stopped",
  ended: "Ended",
};

/** It holds only what the user's own scripts told and asked, so it has no cost, files or config. */
export const isScript = ({ agent }: Session): boolean => agent === "Script";

/** Whether the agent is in the middle of a turn. */
export const isRunning = ({ state }: Session): boolean => ["working", "waiting", "stopping"].includes(state);

/** Whether the agent is running, or one of its background jobs is. */
export const isAtWork = (session: Session): boolean =>
  isRunning(session) || session.state === "background" || session.jobs.length > 0;

/** Whether a stop would be the second, which sends SIGINT to the Claude Code in the user's own terminal. */
export const isClosedByStop = ({ state, origin, agent }: Session): boolean =>
  state === "stopping" && origin === "observed" && agent === "claude";

/** A dialog that does not hold the agent up may never be answered, so archiving gives it up. */
export const canArchive = (session: Session): boolean =>
  !isAtWork(session) || (session.dialog?.modal === false && session.jobs.length === 0);

/** Whether a message could wait for the end of a task. A job may outlive the task that started it. */
export const hasTaskUnderWay = ({ state, last_task }: Session): boolean =>
  state === "working" || state === "waiting" || (state === "background" && last_task?.outcome !== "done");

/** The session of each thing that needs the user: an unanswered card, a dialog or a blocked task. */
export function needs({ cards, sessions }: { cards: Card[]; sessions: Session[] }): string[] {
  return [
    ...cards.filter(({ status }) => status !== "sent").map(({ session }) => session),
    ...sessions.filter(({ state, dialog }) => dialog || state === "blocked").map(({ id }) => id),
  ];
}

/** Whether approving the card takes a second tap. */
export const needsConfirmation = ({ risk, widens }: Card): boolean => risk === "destructive" || widens;

/** Whether the card may be approved together with others. */
export function canBatchApprove(card: Card): boolean {
  return (
    card.kind === "tool" && card.status === "pending" && !needsConfirmation(card) && !card.preview.body.blob
  );
}
