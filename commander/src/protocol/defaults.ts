// A relay may serve this app to a laptop whose Pulse is older, and the cache may hold what such a laptop sent.
// The fields that it leaves out are filled in here, so that nothing else has to doubt them.
import type { JournalEvent } from "./types";
import type { Card, Machine, Question, Session } from "./wire";

/** `isOutdated`: the laptop would refuse to archive, to hold a message for "Send after", or to read files. */
export type MachineInfo = Machine & { isOutdated: boolean };

const MACHINE = { gate_problem: "", quotas: [], sleep: "" } satisfies Partial<Machine>;

const SESSION = {
  created_at: 0,
  login: "",
  last_words: "",
  last_task: null,
  jobs: [],
  dialog: null,
  retry: null,
  silent_since: null,
  pause: null,
  expired: [],
  queue: [],
  archived: false,
  helper: false,
  worktree_of: null,
  checkpoints: {
    root: null,
    problem: "Update Pulse on the laptop to see exactly what changed, and to undo it.",
    changed: 0,
    version: 0,
    undone: [],
    can_redo: false,
  },
} satisfies Partial<Session>;

const CAPABILITIES = { efforts: [] } satisfies Partial<Session["capabilities"]>;

const CARD = { stakes: [], cwd: "", offer: null, modes: [] } satisfies Partial<Card>;

const QUESTION = { accepts: "any", optional: false } satisfies Partial<Question>;

export const completeMachine = (machine: Machine): MachineInfo => ({
  ...MACHINE,
  isOutdated: !("quotas" in machine),
  ...machine,
});

export const completeSession = (session: Session): Session => ({
  ...SESSION,
  ...session,
  capabilities: { ...CAPABILITIES, ...session.capabilities },
});

export function completeEvent(event: JournalEvent): JournalEvent {
  if (event.type === "tool_result") return { ...event, images: event.images ?? [] };
  if (event.type !== "turn_end") return event;
  // A summary from before there were checkpoints has all of its files, and no count.
  return { ...event, turn: event.turn ?? 0, file_count: event.file_count || (event.files?.length ?? 0) };
}

export const completeCard = (card: Card): Card => ({
  ...CARD,
  ...card,
  questions: card.questions.map((question) => ({ ...QUESTION, ...question })),
});
