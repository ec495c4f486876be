// Generated from relay/protocol by `npm run types`. Do not edit.

export interface Wire {
  commands: Commands;
  results: Results;
  message:
    | Reply
    | Assertion
    | Push
    | BatchEnvelope
    | CommandEnvelope
    | DeviceAuth
    | Join
    | PairEnvelope
    | PairingAuth
    | Presence
    | Replay
    | StateEnvelope
    | PairGrant
    | PairRequest
    | Machine;
}
export interface Commands {
  hello: Hello;
  unpair: Unpair;
  sessions: ListSessions;
  session: GetSession;
  card: GetCard;
  decide: Decide;
  continue: Continue;
  dismiss: Dismiss;
  continue_at_reset: ContinueAtReset;
  stop: Stop;
  gate: SetGate;
  rules: GetRules;
  remove_rule: RemoveRule;
  presence: SetPresence;
  config: Configure;
  history: History;
  search: Search;
  read_blob: ReadBlob;
  moment: GetMoment;
  changes: GetChanges;
  diff: GetDiff;
  read_file: ReadFile;
  read_image: ReadImage;
  list_files: ListFiles;
  plan_undo: PlanUndo;
  undo: Undo;
  upload: Upload;
  transcribe: Transcribe;
  send: Send;
  edit_message: EditMessage;
  withdraw_message: WithdrawMessage;
  read_job: ReadJob;
  stop_job: StopJob;
  start: Start;
  places: GetPlaces;
  tools: GetTools;
  past: ListPast;
  open_past: OpenPast;
  interrupt: Interrupt;
  plan_take_over: PlanTakeOver;
  take_over: TakeOver;
  plan_fork: PlanFork;
  fork: Fork;
  rewind: Rewind;
  rename: Rename;
  archive: Archive;
  delete: Delete;
  screen: WatchScreen;
  keys: Keys;
  seen: Seen;
  device: GetDevice;
  devices: ListDevices;
  rename_device: RenameDevice;
  revoke_device: RevokeDevice;
  rename_machine: RenameMachine;
  subscribe: Subscribe;
  test_push: TestPush;
  begin_passkey: BeginPasskey;
  passkey: SetPasskey;
  audit: GetAudit;
  digest: GetDigest;
  summary: GetSummary;
  fan: Fan;
  send_group: SendGroup;
  stop_group: StopGroup;
  budget_group: BudgetGroup;
  keep: Keep;
  plan_merge: PlanMerge;
  merge: Merge;
  remove_worktree: RemoveWorktree;
}
/**
 * Fetches the content key. The reply also tells the device the laptop's time.
 */
export interface Hello {
  type?: "hello";
}
/**
 * Revokes the device that sends it.
 */
export interface Unpair {
  type?: "unpair";
}
export interface ListSessions {
  type?: "sessions";
}
export interface GetSession {
  session: string;
  type?: "session";
}
export interface GetCard {
  type?: "card";
  card: string;
}
export interface Decide {
  session: string;
  type?: "decide";
  card: string;
  digest: string;
  approve: boolean;
  /**
   * For the model. With an approval or an answer it follows as a message.
   */
  note?: string;
  /**
   * With a denial: also stop the session.
   */
  stop?: boolean;
  /**
   * With an approval: grant the card's `rule`.
   */
  always?: boolean;
  /**
   * With an approval: add those rules of the card's `offer` to rules.toml.
   */
  allow?: ("in_folder" | "everywhere") | null;
  /**
   * With an approval: also switch to this one of the card's `modes`.
   */
  mode?: string | null;
  /**
   * For a question card: one per question, several labels joined by ", ".
   *
   * @maxItems 20
   */
  answers?: string[];
}
/**
 * Approves an expired card's exact call once, and wakes the agent to make it again.
 */
export interface Continue {
  session: string;
  type?: "continue";
  card: string;
  digest: string;
}
/**
 * Leaves an expired card denied, so that it no longer blocks the session.
 */
export interface Dismiss {
  session: string;
  type?: "dismiss";
  card: string;
}
/**
 * Sets whether a paused session continues when its usage limit resets. Answers with those that it set.
 */
export interface ContinueAtReset {
  type?: "continue_at_reset";
  /**
   * Null is every paused session, and those that reach the limit before it resets.
   */
  session: string | null;
  on?: boolean;
}
export interface Stop {
  type?: "stop";
  /**
   * Null stops every session. The answer then lists only those in which something was stopped.
   */
  session: string | null;
}
/**
 * Sets the machine's level. A session's own is in its `Config`.
 */
export interface SetGate {
  type?: "gate";
  level: "off" | "risky" | "all";
}
export interface GetRules {
  type?: "rules";
}
/**
 * Takes one rule out of rules.toml. Answers with those that are left.
 */
export interface RemoveRule {
  type?: "remove_rule";
  rule: string;
}
export interface SetPresence {
  type?: "presence";
  away: boolean | null;
}
export interface Configure {
  session: string;
  type?: "config";
  config?: ConfigInput;
  /**
   * @maxItems 100
   */
  remove_rules?: string[];
}
/**
 * Null means the agent's or the machine's default.
 */
export interface ConfigInput {
  model?: string | null;
  permission_mode?: string | null;
  effort?: ("low" | "medium" | "high" | "xhigh" | "max") | null;
  max_turns?: number | null;
  max_budget_usd?: number | null;
  /**
   * Tool names whose prompts are answered yes. The gate still applies.
   *
   * @maxItems 100
   */
  allow_tools?: string[];
  /**
   * @maxItems 100
   */
  deny_tools?: string[];
  /**
   * Appended to the agent's own.
   */
  system_prompt?: string | null;
  auto_accept_edits?: boolean;
  gate?: ("off" | "risky" | "all") | null;
}
/**
 * The events just after `after`, else just before `before`, else the newest.
 */
export interface History {
  session: string;
  type?: "history";
  after?: number | null;
  before?: number | null;
  limit?: number;
  /**
   * For low-data mode: each long tool output is a line that describes it, and a `blob`.
   */
  brief?: boolean;
}
/**
 * The newest 50 messages, replies and calls that hold `query`, in any case, with one event for each.
 */
export interface Search {
  session: string;
  type?: "search";
  query: string;
}
export interface ReadBlob {
  session: string;
  type?: "read_blob";
  blob: string;
  offset?: number;
}
export interface GetMoment {
  session: string;
  type?: "moment";
  /**
   * Null is now.
   */
  seq?: number | null;
}
export interface GetChanges {
  session: string;
  turn?: number | null;
  /**
   * The session's changes as they stood at this event.
   */
  seq?: number | null;
  /**
   * The project as it is now against the default branch, whoever changed it.
   */
  branch?: boolean;
  type?: "changes";
  offset?: number;
}
export interface GetDiff {
  session: string;
  turn?: number | null;
  /**
   * The session's changes as they stood at this event.
   */
  seq?: number | null;
  /**
   * The project as it is now against the default branch, whoever changed it.
   */
  branch?: boolean;
  type?: "diff";
  /**
   * A file that the session changed. Null is all of them, without the ignored ones unless `unlock` is set.
   */
  path?: string | null;
  /**
   * For what git ignores or lies outside the project. It needs the device's passkey, if there is one.
   */
  unlock?: boolean;
}
export interface ReadFile {
  session: string;
  turn?: number | null;
  /**
   * The session's changes as they stood at this event.
   */
  seq?: number | null;
  /**
   * The project as it is now against the default branch, whoever changed it.
   */
  branch?: boolean;
  type?: "read_file";
  /**
   * Absolute, or relative to the session's folder.
   */
  path: string;
  /**
   * A side of the comparison. Null is the file as it is now or, with `seq`, as it was then.
   */
  side?: ("before" | "after") | null;
  offset?: number;
  /**
   * Without it, an ignored file or one outside the project is refused as `forbidden`.
   */
  unlock?: boolean;
}
export interface ReadImage {
  session: string;
  type?: "read_image";
  /**
   * From a tool result's `images`.
   */
  image: string;
  offset?: number;
  unlock?: boolean;
}
/**
 * A folder of the project or, with `query`, the files in all of it whose paths match.
 */
export interface ListFiles {
  session: string;
  type?: "list_files";
  /**
   * Null is the project's root.
   */
  folder?: string | null;
  query?: string | null;
  unlock?: boolean;
}
/**
 * Changes nothing.
 */
export interface PlanUndo {
  session: string;
  /**
   * Reverse the last undo instead.
   */
  redo?: boolean;
  turn?: number | null;
  /**
   * Also every turn after `turn`.
   */
  later_turns?: boolean;
  /**
   * Only this file: in `turn` or, without one, in the whole session.
   */
  path?: string | null;
  include_uncertain?: boolean;
  type?: "plan_undo";
}
export interface Undo {
  session: string;
  /**
   * Reverse the last undo instead.
   */
  redo?: boolean;
  turn?: number | null;
  /**
   * Also every turn after `turn`.
   */
  later_turns?: boolean;
  /**
   * Only this file: in `turn` or, without one, in the whole session.
   */
  path?: string | null;
  include_uncertain?: boolean;
  type?: "undo";
  /**
   * From the plan that the user saw. If that is out of date, the answer is the new one, and not `done`.
   */
  confirm: string;
}
/**
 * One piece of an image, a recording or another file, sent in order. Uploads are kept for a day.
 */
export interface Upload {
  type?: "upload";
  upload: string;
  media_type: string;
  offset: number;
  /**
   * Unpadded base64url.
   */
  data: string;
}
export interface Transcribe {
  type?: "transcribe";
  upload: string;
}
/**
 * A message or a follow-up task. Resumes a session whose process has ended.
 */
export interface Send {
  session: string;
  type?: "send";
  /**
   * It may be empty if something is attached.
   */
  text: string;
  /**
   * Upload ids.
   *
   * @maxItems 5
   */
  images?: string[];
  /**
   * Each is saved on the laptop, and its path is added to the text.
   *
   * @maxItems 5
   */
  files?: AttachedFile[];
  /**
   * Hold it until the task has ended.
   */
  after?: boolean;
}
export interface AttachedFile {
  /**
   * Sent as `application/octet-stream`.
   */
  upload: string;
  name: string;
}
/**
 * Changes a queued message. What is null stays as it is.
 */
export interface EditMessage {
  session: string;
  type?: "edit_message";
  message: string;
  text?: string | null;
  /**
   * Stop waiting for the task to end.
   */
  send_now?: boolean;
}
export interface WithdrawMessage {
  session: string;
  type?: "withdraw_message";
  message: string;
}
export interface ReadJob {
  session: string;
  type?: "read_job";
  job: string;
}
/**
 * Ends one background command, or blocks a schedule's prompts. The session goes on.
 */
export interface StopJob {
  session: string;
  type?: "stop_job";
  job: string;
}
export interface Start {
  type?: "start";
  agent?: string;
  cwd: string;
  text: string;
  /**
   * @maxItems 5
   */
  images?: string[];
  /**
   * @maxItems 5
   */
  files?: AttachedFile[];
  config?: ConfigInput;
  /**
   * Run it in a new git worktree and branch, from the repository's HEAD.
   */
  worktree?: boolean;
}
export interface GetPlaces {
  type?: "places";
}
export interface GetTools {
  session: string;
  type?: "tools";
}
/**
 * Lists the agents' own past sessions, which can take seconds since some agents must be started to be asked.
 */
export interface ListPast {
  type?: "past";
  /**
   * Each of its words must be in the title, first prompt, folder, agent or id.
   */
  query?: string;
  /**
   * How many of the newest to leave out.
   */
  offset?: number;
  limit?: number;
}
/**
 * Reads a past session from the agent's own files into the journal, without starting it.
 */
export interface OpenPast {
  session: string;
  type?: "open_past";
}
export interface Interrupt {
  session: string;
  type?: "interrupt";
}
/**
 * What taking the session over would end. Changes nothing, and is refused if it cannot be taken over now.
 */
export interface PlanTakeOver {
  session: string;
  type?: "plan_take_over";
}
/**
 * Closes an idle session's agent at the desk, and goes on with the conversation in a headless one.
 */
export interface TakeOver {
  session: string;
  type?: "take_over";
  /**
   * From the plan that the user saw. If that is out of date, the command is refused.
   */
  confirm: string;
}
export interface PlanFork {
  session: string;
  type?: "plan_fork";
}
/**
 * Starts a headless session on a copy of this one's conversation, with its config and in its folder.
 */
export interface Fork {
  session: string;
  type?: "fork";
  text: string;
  /**
   * The `seq` of the first prompt to leave out.
   */
  before?: number | null;
}
/**
 * Sends a message in place of a prompt and all that followed it. Files stay as they are.
 */
export interface Rewind {
  session: string;
  type?: "rewind";
  text: string;
  /**
   * The `seq` of that prompt.
   */
  before: number;
}
export interface Rename {
  session: string;
  type?: "rename";
  title: string;
}
/**
 * Takes a session that is not working off the start page, or brings it back. Its expired cards are dismissed.
 */
export interface Archive {
  session: string;
  type?: "archive";
  archived?: boolean;
}
/**
 * Removes a session that is not running from Pulse's journal. The agent's own files stay.
 */
export interface Delete {
  session: string;
  type?: "delete";
}
/**
 * Asks for the screen to be announced on every change for the next 30 seconds.
 */
export interface WatchScreen {
  session: string;
  type?: "screen";
}
export interface Keys {
  session: string;
  type?: "keys";
  /**
   * What a terminal would send, escape sequences included.
   */
  data: string;
}
/**
 * A visible page shows these cards, or the user has read a session up to an event. Pushes about them wait.
 */
export interface Seen {
  type?: "seen";
  /**
   * @maxItems 500
   */
  cards?: string[];
  sessions?: {
    /**
     * This interface was referenced by `undefined`'s JSON-Schema definition
     * via the `patternProperty` "^[A-Za-z0-9_][A-Za-z0-9_.:-]{0,127}$".
     */
    [k: string]: number;
  };
}
export interface GetDevice {
  type?: "device";
}
export interface ListDevices {
  type?: "devices";
}
export interface RenameDevice {
  type?: "rename_device";
  device: string;
  name: string;
}
export interface RevokeDevice {
  type?: "revoke_device";
  device: string;
}
export interface RenameMachine {
  type?: "rename_machine";
  /**
   * Null goes back to the host's name.
   */
  name: string | null;
}
export interface Subscribe {
  type?: "subscribe";
  subscription: Subscription | null;
}
export interface Subscription {
  endpoint: string;
  p256dh: string;
  auth: string;
  /**
   * The private P-256 scalar. A subscription is bound to one key, so the device gives it to each machine.
   */
  vapid_key: string;
  switches?: SwitchesInput;
}
export interface SwitchesInput {
  needs_you?: boolean;
  finished?: boolean;
  failed?: boolean;
}
/**
 * Pushes to the device that asks or, from this machine, to every device.
 */
export interface TestPush {
  type?: "test_push";
}
export interface BeginPasskey {
  type?: "begin_passkey";
}
export interface SetPasskey {
  type?: "passkey";
  /**
   * Null removes the device's passkey.
   */
  attestation: Attestation | null;
}
export interface Attestation {
  challenge: string;
  credential: string;
  client_data: string;
  attestation_object: string;
}
export interface GetAudit {
  type?: "audit";
  before?: number | null;
}
export interface GetDigest {
  session: string;
  type?: "digest";
  /**
   * Null is the session's `seen_seq`.
   */
  after?: number | null;
}
/**
 * The digest in prose. This command may be slow or fail, so show the digest without waiting for it.
 */
export interface GetSummary {
  session: string;
  type?: "summary";
  after: number;
}
/**
 * Starts each task in a new worktree and branch, from the repository's HEAD.
 */
export interface Fan {
  type?: "fan";
  cwd: string;
  /**
   * @minItems 1
   * @maxItems 8
   */
  tasks: Task[];
  max_budget_usd?: number | null;
}
export interface Task {
  agent?: string;
  text: string;
  config?: ConfigInput;
}
export interface SendGroup {
  group: string;
  type?: "send_group";
  text: string;
}
export interface StopGroup {
  group: string;
  type?: "stop_group";
}
export interface BudgetGroup {
  group: string;
  type?: "budget_group";
  max_budget_usd: number | null;
}
/**
 * Ends the group. Other worktrees are removed, and so are their branches unless they hold commits.
 */
export interface Keep {
  group: string;
  type?: "keep";
  /**
   * Null keeps none.
   */
  session: string | null;
  confirm?: string | null;
}
/**
 * Where a run's work is, and whether it merges cleanly. Changes nothing.
 */
export interface PlanMerge {
  session: string;
  type?: "plan_merge";
}
/**
 * Commits what a run left uncommitted, and merges its work into the branch that the user has checked out.
 */
export interface Merge {
  session: string;
  type?: "merge";
  /**
   * From the plan that the user saw. If that is out of date, the answer is the new one, and nothing is done.
   */
  confirm: string;
}
/**
 * Closes a session that has a worktree and no group, and removes that. A branch that holds commits stays.
 */
export interface RemoveWorktree {
  session: string;
  type?: "remove_worktree";
  confirm?: string | null;
}
export interface Results {
  hello: Welcome;
  unpair: Done;
  sessions: SessionList;
  session: Session;
  card: Card;
  decide: Card;
  continue: Queued;
  dismiss: Done;
  continue_at_reset: SessionList;
  stop: SessionList;
  gate: Done;
  rules: UserRules;
  remove_rule: UserRules;
  presence: Done;
  config: Session;
  history: Page;
  search: Found;
  read_blob: Chunk;
  moment: Moment;
  changes: Changes;
  diff: Diff;
  read_file: FileChunk;
  read_image: FileChunk;
  list_files: Listing;
  plan_undo: UndoPlan;
  undo: UndoPlan;
  upload: Done;
  transcribe: Transcribed;
  send: Queued;
  edit_message: Done;
  withdraw_message: Done;
  read_job: JobOutput;
  stop_job: Done;
  start: Queued;
  places: Places;
  tools: Tools;
  past: PastSessions;
  open_past: Session;
  interrupt: Done;
  plan_take_over: HandoverPlan;
  take_over: Session;
  plan_fork: ForkPlan;
  fork: Queued;
  rewind: Queued;
  rename: Session;
  archive: Session;
  delete: Done;
  screen: Screen;
  keys: Done;
  seen: Done;
  device: DeviceStatus;
  devices: Devices;
  rename_device: Done;
  revoke_device: Done;
  rename_machine: Done;
  subscribe: DeviceStatus;
  test_push: DeviceStatus;
  begin_passkey: Challenge;
  passkey: DeviceStatus;
  audit: Audit;
  digest: Digest;
  summary: Summary;
  fan: Group;
  send_group: Group;
  stop_group: Group;
  budget_group: Group;
  keep: Kept;
  plan_merge: MergePlan;
  merge: MergePlan;
  remove_worktree: Kept;
}
export interface Welcome {
  content_key: string;
  epoch: number;
}
export interface Done {}
export interface SessionList {
  sessions: Session[];
}
export interface Session {
  id: string;
  agent: string;
  title: string;
  cwd: string;
  branch: string | null;
  origin: "observed" | "headless" | "terminal";
  state:
    "working" | "waiting" | "background" | "paused" | "blocked" | "idle" | "stopping" | "stopped" | "failed" | "ended";
  /**
   * Why the session failed or stopped, or what Pulse cannot do for it.
   */
  detail: string;
  demo: boolean;
  model: string | null;
  permission_mode: string | null;
  /**
   * The account that the agent says it uses, in words. Empty if it has not said.
   */
  login: string;
  usage: Usage;
  files_touched: number;
  checkpoints: Checkpoints;
  todos: Todo[];
  config: Config;
  rules: Rule[];
  capabilities: Capabilities;
  /**
   * When Pulse made its record of the session, which is later than `started_at` for a past one.
   */
  created_at: number;
  started_at: number;
  updated_at: number;
  last_seq: number;
  /**
   * How far the user had looked, on a device or at the desk.
   */
  seen_seq: number;
  group: string | null;
  /**
   * The session that asked this one, and gets its answer.
   */
  parent: string | null;
  /**
   * The repository, if Pulse has made the session a worktree of it and has not removed that.
   */
  worktree_of: string | null;
  /**
   * The session that its terminal went on to, after `/clear`.
   */
  successor: string | null;
  /**
   * The start of the agent's latest reply, on one line.
   */
  last_words: string;
  /**
   * Null before the first task has ended, and while one runs.
   */
  last_task: LastTask | null;
  jobs: Job[];
  dialog: Dialog | null;
  retry: Retry | null;
  /**
   * Set while a session that is working has shown no sign of it for two minutes.
   */
  silent_since: number | null;
  pause: Pause | null;
  /**
   * These keep the session `blocked`, until the user continues, dismisses them or sends a message.
   */
  expired: ExpiredCard[];
  /**
   * The user's messages that the agent has not read.
   */
  queue: QueuedMessage[];
  /**
   * It comes back when it begins a task or needs the user.
   */
  archived: boolean;
  /**
   * A short `claude -p` run that has not needed the user. It is folded away, and sends no push.
   */
  helper: boolean;
}
/**
 * Totals since the session began.
 */
export interface Usage {
  cost_usd: number;
  /**
   * Estimated from tokens, until the agent reports its own figure.
   */
  cost_estimated: boolean;
  /**
   * Some tokens have no known price, so the true cost is higher than `cost_usd`.
   */
  cost_incomplete: boolean;
  tokens: Tokens;
  /**
   * Replies of the model.
   */
  turns: number;
  context_used: number;
  /**
   * 0 when unknown.
   */
  context_size: number;
}
export interface Tokens {
  input: number;
  output: number;
  cache_read: number;
  cache_write: number;
}
export interface Checkpoints {
  /**
   * The project. Null until the first checkpoint, and if there are none.
   */
  root: string | null;
  /**
   * Why changes are not tracked and cannot be undone, in a sentence.
   */
  problem: string;
  /**
   * How many files differ by the session's work.
   */
  changed: number;
  /**
   * It rises whenever its changes do.
   */
  version: number;
  /**
   * The turns that have been undone whole.
   */
  undone: number[];
  can_redo: boolean;
}
export interface Todo {
  id: string;
  text: string;
  status: "pending" | "in_progress" | "completed";
}
/**
 * Null means the agent's or the machine's default.
 */
export interface Config {
  model: string | null;
  permission_mode: string | null;
  effort: ("low" | "medium" | "high" | "xhigh" | "max") | null;
  max_turns: number | null;
  max_budget_usd: number | null;
  /**
   * Tool names whose prompts are answered yes. The gate still applies.
   *
   * @maxItems 100
   */
  allow_tools: string[];
  /**
   * @maxItems 100
   */
  deny_tools: string[];
  /**
   * Appended to the agent's own.
   */
  system_prompt: string | null;
  auto_accept_edits: boolean;
  gate: ("off" | "risky" | "all") | null;
}
/**
 * An "always allow" that the user granted, for this session.
 */
export interface Rule {
  id: string;
  text: string;
}
export interface Capabilities {
  /**
   * `turn`: a message is a true user turn. `note`: the agent gets it as a note passed on by Pulse.
   */
  message: ("turn" | "note") | null;
  interrupt: boolean;
  images: boolean;
  terminal: boolean;
  /**
   * It runs at the desk, and can be moved to a headless agent while it is idle.
   */
  take_over: boolean;
  models: Choice[];
  permission_modes: Choice[];
  efforts: Choice[];
  /**
   * Slash commands, without the slash.
   */
  commands: Choice[];
  /**
   * The `Config` fields that cannot be set here, each with the reason.
   */
  locked: {
    [k: string]: string;
  };
}
export interface Choice {
  value: string;
  label: string;
  description: string;
}
export interface LastTask {
  outcome: "done" | "background" | "blocked" | "paused" | "interrupted" | "stopped" | "failed";
  /**
   * Of its `turn_end` event. The user has reviewed the task once `seen_seq` has reached this.
   */
  seq: number;
  at: number;
}
/**
 * Work that goes on between turns.
 */
export interface Job {
  id: string;
  /**
   * An `agent` is one that this session has asked. The job has the id of that agent's session.
   */
  kind: "command" | "schedule" | "agent" | "other";
  /**
   * The command, or the prompt of a schedule or an asked agent.
   */
  text: string;
  /**
   * The agent's own, or a schedule's cron expression.
   */
  description: string;
  started_at: number;
  /**
   * When a schedule fires next.
   */
  next_at: number | null;
  can_stop: boolean;
}
/**
 * Something that blocks the agent and has no card, so it can only be answered in the agent's terminal.
 */
export interface Dialog {
  text: string;
  since: number;
  /**
   * The agent reads no message while it is open.
   */
  modal: boolean;
}
/**
 * The agent is repeating a request to its model.
 */
export interface Retry {
  attempt: number;
  limit: number | null;
  error: string;
}
/**
 * A usage limit has cut the task off.
 */
export interface Pause {
  resets_at: number | null;
  /**
   * Pulse will tell the agent to continue when the limit resets.
   */
  continues: boolean;
}
/**
 * A call that was denied because nobody answered. `card` fetches what it showed.
 */
export interface ExpiredCard {
  id: string;
  tool: string;
  summary: string;
  risk: "read-only" | "changing" | "destructive";
  expired_at: number;
}
export interface QueuedMessage {
  /**
   * The id of its `mail` events.
   */
  id: string;
  text: Text;
  /**
   * It waits for the task to end.
   */
  after: boolean;
  /**
   * False once it is on its way.
   */
  editable: boolean;
  /**
   * Why it has not been delivered, in a sentence.
   */
  reason: string;
}
/**
 * Text that may be too long to travel whole.
 */
export interface Text {
  text: string;
  /**
   * The true length, in characters.
   */
  size: number;
  /**
   * Set when `text` is only the start. `read_blob` fetches all of it.
   */
  blob: string | null;
}
export interface Card {
  id: string;
  session: string;
  call: string;
  kind: "tool" | "question" | "plan";
  tool: string;
  preview: Preview;
  risk: "read-only" | "changing" | "destructive";
  reason: string;
  /**
   * Every destructive part, in the order in which they would run. With any, `reason` only sums them up.
   */
  stakes: Stake[];
  /**
   * The folder in which a command starts.
   */
  cwd: string;
  /**
   * Approving the card lets the agent out of its sandbox, or grants more than this one call.
   */
  widens: boolean;
  questions: Question[];
  /**
   * Exactly what "always allow" would cover. Null when it is not offered.
   */
  rule: string | null;
  offer: RuleOffer | null;
  /**
   * Covers all of the above and the call's whole input. A decision must repeat it.
   */
  digest: string;
  /**
   * The permission modes that an approval can switch the agent to.
   */
  modes: Choice[];
  /**
   * What the agent said just before.
   */
  said: string;
  /**
   * The name of the subagent that asks.
   */
  subagent: string | null;
  created_at: number;
  /**
   * Null if the card lasts until it is answered.
   */
  expires_at: number | null;
  /**
   * `desk`: it can only be answered there. `sent`: the agent has a decision, but the desk may have won.
   */
  status: ("pending" | "desk" | "sent") | ("approved" | "denied" | "expired" | "withdrawn" | "passed");
  /**
   * The decision that was sent.
   */
  approve: boolean | null;
  /**
   * Who or what decided: a device's name, "the desk", "the command line" and so on.
   */
  by: string | null;
  note: string;
}
/**
 * What a tool call will do.
 */
export interface Preview {
  /**
   * A `diff` is unified hunks with the file's own line numbers.
   */
  format: "command" | "diff" | "markdown" | "plain";
  body: Text;
  path: string | null;
  /**
   * Other inputs that change what the call does, in words.
   */
  flags: string[];
}
/**
 * What one destructive part of a call would lose.
 */
export interface Stake {
  /**
   * That part as a short command. Empty for a tool that is not a shell.
   */
  part: string;
  /**
   * In sentences. For files: how many, their size, and which exist nowhere else.
   */
  text: string;
  /**
   * Whether Undo would bring it back.
   */
  undo: boolean;
}
export interface Question {
  text: string;
  header: string;
  options: Option[];
  multiple: boolean;
  /**
   * With `option`, the user cannot write an answer of their own.
   */
  accepts: "any" | "option" | "number" | "integer";
  /**
   * Its answer may be empty.
   */
  optional: boolean;
}
export interface Option {
  label: string;
  description: string;
}
/**
 * The `allow` rules that would have let a call pass, exactly as they would be added to rules.toml.
 */
export interface RuleOffer {
  folder: string;
  in_folder: string;
  everywhere: string;
}
export interface Queued {
  session: string;
  /**
   * The id of its `mail` events.
   */
  message: string;
}
export interface UserRules {
  /**
   * Of rules.toml.
   */
  path: string;
  rules: UserRule[];
  /**
   * Why the file was refused. The rules are then the last good ones, and none can be added or removed.
   */
  problem: string;
}
export interface UserRule {
  id: string;
  action: "allow" | "wait" | "deny";
  /**
   * What it covers, and where, in words.
   */
  text: string;
  reason: string;
}
export interface Page {
  /**
   * In `seq` order. A page may be cut short to fit a frame.
   */
  events: (
    | Prompt
    | Printed
    | Speech
    | Thinking
    | ToolCall
    | ToolResult
    | Subagent
    | SubagentProgress
    | Marker
    | Decision
    | UsageChanged
    | TurnEnd
    | Notice
    | Mail
  )[];
}
export interface Prompt {
  seq: number;
  at: number;
  /**
   * The id of the subagent that it belongs to.
   */
  subagent: string | null;
  type: "prompt";
  text: Text;
  images: number;
  /**
   * The id of the `mail` that became this turn. Show one of the two.
   */
  message: string | null;
}
/**
 * The output of the prompt before it, which was a slash command or a `!` command.
 */
export interface Printed {
  seq: number;
  at: number;
  /**
   * The id of the subagent that it belongs to.
   */
  subagent: string | null;
  type: "printed";
  text: Text;
}
/**
 * A piece of assistant Markdown. Pieces with one `id` join in `seq` order.
 */
export interface Speech {
  seq: number;
  at: number;
  /**
   * The id of the subagent that it belongs to.
   */
  subagent: string | null;
  type: "text";
  id: string;
  text: string;
  /**
   * It was said before this tool call, although it was reported later.
   */
  before: string | null;
}
/**
 * What the model thought before it spoke or acted.
 */
export interface Thinking {
  seq: number;
  at: number;
  /**
   * The id of the subagent that it belongs to.
   */
  subagent: string | null;
  type: "thinking";
  text: Text;
  /**
   * It came before this reply or tool call, although it was reported later.
   */
  before: string | null;
}
export interface ToolCall {
  seq: number;
  at: number;
  /**
   * The id of the subagent that it belongs to.
   */
  subagent: string | null;
  type: "tool_call";
  id: string;
  tool: string;
  kind: "command" | "edit" | "read" | "web" | "agent" | "other";
  summary: string;
  preview: Preview;
  risk: "read-only" | "changing" | "destructive";
}
export interface ToolResult {
  seq: number;
  at: number;
  /**
   * The id of the subagent that it belongs to.
   */
  subagent: string | null;
  type: "tool_result";
  id: string;
  status: "ok" | "error" | "denied";
  output: Text;
  /**
   * Those that a tool for reading or editing named. What a command changed is known only from checkpoints.
   */
  files: Touch[];
  /**
   * The images that it returned. `read_image` fetches each.
   */
  images: string[];
}
export interface Touch {
  /**
   * Absolute.
   */
  path: string;
  operation: "read" | "created" | "edited" | "deleted";
  /**
   * Somebody else may have made this change.
   */
  uncertain: boolean;
}
export interface Subagent {
  seq: number;
  at: number;
  /**
   * The id of the subagent that it belongs to.
   */
  subagent: string | null;
  type: "subagent";
  id: string;
  name: string;
  status: "started" | "finished";
}
/**
 * The totals of the subagent that it belongs to.
 */
export interface SubagentProgress {
  seq: number;
  at: number;
  /**
   * The id of the subagent that it belongs to.
   */
  subagent: string | null;
  type: "subagent_progress";
  calls: number;
  /**
   * The size of its context, which is the figure that Claude Code shows.
   */
  tokens: number;
}
/**
 * A break in the conversation. All before `forked` is a copy of another session.
 */
export interface Marker {
  seq: number;
  at: number;
  /**
   * The id of the subagent that it belongs to.
   */
  subagent: string | null;
  type: "marker";
  kind: "compacted" | "rewound" | "interrupted" | "forked";
  text: string;
  /**
   * For `compacted`: what the agent has in place of the earlier conversation.
   */
  summary: Text | null;
  /**
   * For `rewound`: the `seq` of the first prompt that the agent no longer knows of.
   */
  dropped_from: number | null;
  /**
   * It happened before the prompt with this `seq`, although it was reported later.
   */
  before: number | null;
}
/**
 * How a card ended.
 */
export interface Decision {
  seq: number;
  at: number;
  /**
   * The id of the subagent that it belongs to.
   */
  subagent: string | null;
  type: "decision";
  card: string;
  call: string;
  tool: string;
  summary: string;
  outcome: "approved" | "denied" | "expired" | "withdrawn" | "passed";
  by: string;
  /**
   * For `passed`: what the call deletes or overwrites, and why that loses nothing.
   */
  note: string;
  /**
   * For `passed`: the turn whose undo takes the call back. Null if there is nothing to undo.
   */
  turn: number | null;
}
export interface UsageChanged {
  seq: number;
  at: number;
  /**
   * The id of the subagent that it belongs to.
   */
  subagent: string | null;
  type: "usage";
  usage: Usage;
}
/**
 * The summary of one task, from its prompt to here.
 */
export interface TurnEnd {
  seq: number;
  at: number;
  /**
   * The id of the subagent that it belongs to.
   */
  subagent: string | null;
  type: "turn_end";
  outcome: "done" | "background" | "blocked" | "paused" | "interrupted" | "stopped" | "failed";
  detail: string;
  seconds: number;
  cost_usd: number;
  cost_incomplete: boolean;
  turns: number;
  commands: number;
  /**
   * Those that changed, at most 100.
   */
  files: Touch[];
  file_count: number;
  /**
   * Its number in the session, from 1. 0 for a task from before there were checkpoints.
   */
  turn: number;
}
/**
 * What is not part of the conversation.
 */
export interface Notice {
  seq: number;
  at: number;
  /**
   * The id of the subagent that it belongs to.
   */
  subagent: string | null;
  type: "notice";
  /**
   * `agent`: the agent's own notification to the user. `script`: one from `pulse notify`.
   */
  level: "info" | "error" | "agent" | "script";
  text: string;
}
/**
 * A message for the agent. It is recorded again, with the same `id`, when its status or text changes.
 */
export interface Mail {
  seq: number;
  at: number;
  /**
   * The id of the subagent that it belongs to.
   */
  subagent: string | null;
  type: "mail";
  id: string;
  sender: string;
  from_user: boolean;
  text: string;
  images: number;
  status: "queued" | "delivered" | "failed" | "withdrawn";
  detail: string;
}
export interface Found {
  /**
   * In `seq` order. A page may be cut short to fit a frame.
   */
  events: (
    | Prompt
    | Printed
    | Speech
    | Thinking
    | ToolCall
    | ToolResult
    | Subagent
    | SubagentProgress
    | Marker
    | Decision
    | UsageChanged
    | TurnEnd
    | Notice
    | Mail
  )[];
  /**
   * One for each of `events`.
   */
  excerpts: Excerpt[];
}
/**
 * A match, with the words around it.
 */
export interface Excerpt {
  before: string;
  match: string;
  after: string;
}
export interface Chunk {
  text: string;
  /**
   * The offset of the next chunk. Null after the last.
   */
  next: number | null;
}
/**
 * A session as it stood after one event.
 */
export interface Moment {
  seq: number;
  at: number;
  usage: Usage;
  /**
   * The 1,000 touched most recently.
   */
  files: FileHeat[];
}
export interface FileHeat {
  path: string;
  /**
   * The net effect: a file that was created and then edited is `created`.
   */
  operation: "read" | "created" | "edited" | "deleted";
  count: number;
  last_at: number;
  uncertain: boolean;
}
export interface Changes {
  /**
   * The project: the repository around the session's folder, or else that folder.
   */
  root: string;
  /**
   * By path. One page.
   */
  files: ChangedFile[];
  count: number;
  /**
   * The `offset` of the next page.
   */
  next: number | null;
  /**
   * The default branch, if they are against it.
   */
  branch: string | null;
  /**
   * The session's own, or the turn's. Newest first.
   */
  commits: Commit[];
}
export interface ChangedFile {
  /**
   * Absolute.
   */
  path: string;
  operation: "read" | "created" | "edited" | "deleted";
  /**
   * Somebody else may have made this change.
   */
  uncertain: boolean;
  added: number;
  removed: number;
  binary: boolean;
  renamed_from: string | null;
  /**
   * A rename is listed as a deletion and a creation. The counts are with the creation.
   */
  renamed_to: string | null;
  /**
   * Such as "644 to 755".
   */
  mode: string;
  /**
   * Git ignores it, or it lies outside the project. Reading it takes `unlock`.
   */
  ignored: boolean;
  /**
   * False if a version is missing, so that it has no diff and cannot be undone.
   */
  saved: boolean;
}
export interface Commit {
  id: string;
  subject: string;
  at: number;
  /**
   * A remote branch holds it, as far as the laptop's repository knows.
   */
  pushed: boolean;
}
export interface Diff {
  diff: Text;
  /**
   * Checkpoints or, for a session without any, what its editing tools reported.
   */
  source: "git" | "session";
}
export interface FileChunk {
  /**
   * Unpadded base64url.
   */
  data: string;
  /**
   * Of the whole file, in bytes.
   */
  size: number;
  /**
   * By its content: `text/plain`, `application/octet-stream`, or `image/` with png, jpeg, gif or webp.
   */
  media_type: string;
  /**
   * The `offset` of the next chunk.
   */
  next: number | null;
}
export interface Listing {
  root: string;
  entries: Entry[];
  /**
   * There are more than are listed.
   */
  more: boolean;
}
export interface Entry {
  path: string;
  kind: "file" | "folder" | "link";
  size: number;
  /**
   * Reading or listing it takes `unlock`.
   */
  ignored: boolean;
}
/**
 * What an undo or a redo would do or, once `done`, did.
 */
export interface UndoPlan {
  root: string;
  turns: number[];
  /**
   * The first 500.
   */
  files: Restore[];
  count: number;
  /**
   * Later changes stand in the way of these. If there is any, nothing can be done.
   */
  conflicts: string[];
  /**
   * Somebody else may have made these changes, so they stay unless `include_uncertain` is set.
   */
  uncertain: string[];
  /**
   * What it leaves alone or cannot reverse, in sentences.
   */
  notes: string[];
  /**
   * Null if there is nothing that can be done.
   */
  confirm: string | null;
  done: boolean;
}
export interface Restore {
  path: string;
  /**
   * `restore` brings back what is missing, and `revert` changes what is there.
   */
  action: "restore" | "revert" | "delete";
}
export interface Transcribed {
  text: string;
}
export interface JobOutput {
  /**
   * The end of what the command has printed.
   */
  text: string;
  /**
   * Null if the agent does not say where the output goes.
   */
  written_at: number | null;
}
export interface Places {
  agents: Choice[];
  /**
   * Where a device may start a session.
   */
  folders: string[];
  /**
   * Those of `folders` that Pulse made for one run. They come last, and are never a default.
   */
  worktrees: string[];
  /**
   * By agent: the models, modes and efforts that a new task can have.
   */
  capabilities: {
    [k: string]: Capabilities;
  };
}
export interface Tools {
  /**
   * For `Config.deny_tools`: the agent's main tools, then the others that the session has called.
   */
  names: string[];
}
export interface PastSessions {
  sessions: PastSession[];
  /**
   * How many match, on all pages.
   */
  total: number;
}
export interface PastSession {
  id: string;
  agent: string;
  title: string;
  cwd: string;
  updated_at: number;
  live: boolean;
  /**
   * The start of its first prompt, if the agent tells.
   */
  prompt: string;
}
export interface HandoverPlan {
  /**
   * What would end, each in a sentence.
   */
  ends: string[];
  /**
   * The permission mode that a headless agent would go on in. Null is the agent's default.
   */
  mode: Choice | null;
  confirm: string;
}
export interface ForkPlan {
  /**
   * Those that a fork or a rewind can go back to, newest first.
   */
  prompts: ForkPoint[];
  rewind_problem: string;
}
export interface ForkPoint {
  seq: number;
  text: string;
}
/**
 * A terminal session's screen. It is announced, under the session's id, while a device watches.
 */
export interface Screen {
  columns: number;
  rows: Span[][];
  cursor_row: number;
  cursor_column: number;
  cursor_visible: boolean;
}
export interface Span {
  text: string;
  /**
   * An ANSI colour's name, or six hex digits.
   */
  fg: string | null;
  bg: string | null;
  bold: boolean;
  dim: boolean;
  italic: boolean;
  underline: boolean;
  reverse: boolean;
}
export interface DeviceStatus {
  passkey: boolean;
  /**
   * Null without a subscription.
   */
  switches: Switches | null;
  /**
   * When the push service last accepted a push.
   */
  pushed_at: number | null;
  /**
   * Why the push service refused the latest push. Empty if it did not.
   */
  push_problem: string;
}
export interface Switches {
  needs_you: boolean;
  finished: boolean;
  failed: boolean;
}
export interface Devices {
  devices: PairedDevice[];
}
export interface PairedDevice {
  passkey: boolean;
  /**
   * Null without a subscription.
   */
  switches: Switches | null;
  /**
   * When the push service last accepted a push.
   */
  pushed_at: number | null;
  /**
   * Why the push service refused the latest push. Empty if it did not.
   */
  push_problem: string;
  id: string;
  /**
   * No two of a machine's devices have the same.
   */
  name: string;
  paired_at: number;
  /**
   * When it last sent a command, as the app does whenever it connects. Null if that is not known.
   */
  seen_at: number | null;
  /**
   * Set if it knows the machine only by this address, which the machine has left. It does not count as paired.
   */
  earlier_address: string | null;
}
/**
 * For `navigator.credentials`, with user verification required. Valid once, for two minutes.
 */
export interface Challenge {
  challenge: string;
  rp_id: string;
  /**
   * The id of the device's passkey.
   */
  credential: string | null;
}
export interface Audit {
  /**
   * Newest first.
   */
  entries: AuditEntry[];
  /**
   * The `before` of the next page.
   */
  next: number | null;
}
export interface AuditEntry {
  at: number;
  card: string;
  session: string;
  tool: string;
  summary: string;
  risk: "read-only" | "changing" | "destructive";
  outcome: "approved" | "denied" | "expired" | "withdrawn" | "passed";
  by: string;
  /**
   * The id of the device that decided.
   */
  device: string | null;
  /**
   * What tells that device apart, if `by` is no longer its name: `now Work phone`, or `revoked, id 3fKa_9xQ`.
   */
  device_note: string;
  passkey: boolean;
  note: string;
  /**
   * As in a `decision` event.
   */
  turn: number | null;
}
/**
 * What happened in a session after event `after`. The lists hold the latest few.
 */
export interface Digest {
  after: number;
  /**
   * When the first of those events happened. 0 if there is none.
   */
  since: number;
  files: Touch[];
  file_count: number;
  commands: string[];
  command_count: number;
  failures: string[];
  failure_count: number;
  decisions: string[];
  decision_count: number;
  cost_usd: number;
  cost_incomplete: boolean;
  last_reply: string;
  /**
   * What it needs now, in a sentence.
   */
  needs: string;
}
export interface Summary {
  text: string;
  /**
   * The local model that wrote it. Label it as such.
   */
  model: string;
}
/**
 * Sessions fanned out over one repository, each in its own worktree and branch.
 */
export interface Group {
  id: string;
  title: string;
  cwd: string;
  sessions: string[];
  /**
   * For all of the group's sessions together.
   */
  max_budget_usd: number | null;
}
export interface Kept {
  /**
   * If there is any, nothing was done. Ask the user, and repeat the command with `confirm`.
   */
  unsaved: Unsaved[];
  confirm: string | null;
  /**
   * What was kept and removed, in words.
   */
  report: string;
  /**
   * For the run that was kept.
   */
  merge: MergePlan | null;
}
export interface Unsaved {
  session: string;
  /**
   * The first 50.
   */
  files: string[];
  count: number;
}
export interface MergePlan {
  state: "clean" | "conflicts" | "blocked" | "nothing" | "merged";
  /**
   * Where the run's work is, in sentences.
   */
  work: string;
  /**
   * Its worktree.
   */
  folder: string;
  /**
   * The one that holds its commits. Null if it made none.
   */
  branch: string | null;
  commits: number;
  /**
   * How many of its files no commit holds. A merge commits them first.
   */
  uncommitted: number;
  /**
   * The branch that the user has checked out.
   */
  into: string | null;
  /**
   * The state, in a sentence.
   */
  reason: string;
  /**
   * The first 50 of those that would change, that conflict, or that stand in the way.
   */
  files: string[];
  count: number;
  /**
   * Set only if it is `clean`.
   */
  confirm: string | null;
}
export interface Reply {
  now: number;
  result: unknown;
  error: Problem | null;
  /**
   * With the error `passkey`. Send the same command again, under a new id, with an `assertion`.
   */
  challenge: Challenge | null;
  /**
   * The command had been seen before. It did nothing now, and this is its first answer.
   */
  repeated: boolean;
}
export interface Problem {
  /**
   * Only `offline` and `busy` are worth retrying.
   */
  code:
    | "invalid"
    | "unauthorized"
    | "revoked"
    | "forbidden"
    | "passkey"
    | "not_found"
    | "conflict"
    | "expired"
    | "too_large"
    | "busy"
    | "failed"
    | "offline";
  /**
   * For the person: what happened and what to do next.
   */
  message: string;
}
export interface Assertion {
  challenge: string;
  client_data: string;
  authenticator_data: string;
  signature: string;
}
/**
 * The payload of a Web Push message, which is encrypted to the browser.
 */
export interface Push {
  machine: string;
  kind: "needs_you" | "finished" | "failed" | "test";
  title: string;
  body: string;
  tag: string;
  session: string | null;
  card: PushedCard | null;
  /**
   * How many of this machine's cards, dialogs and blocked sessions wait, for the app's badge.
   */
  pending: number;
  now: number;
}
export interface PushedCard {
  id: string;
  digest: string;
  /**
   * The notification shows all of a call that is not destructive. Otherwise Approve must open the app.
   */
  approvable: boolean;
  /**
   * The whole `Card`, packed, under the content key. Null if the push has no room for it.
   */
  sealed: string | null;
}
/**
 * A session's events `first` to `last` as a JSON list, under the content key.
 */
export interface BatchEnvelope {
  v: 1;
  body: string;
  /**
   * From the observer only: the body once more, packed. The relay gives each device one of the two.
   */
  packed?: string | null;
  session: string;
  first: number;
  last: number;
  epoch: number;
}
/**
 * A `Request`, under the channel key. The answer is `{"body": sealed Reply}` or `{"error": Problem}`.
 */
export interface CommandEnvelope {
  v: 1;
  body: string;
  device: string;
  id: string;
  /**
   * The command's `type`.
   */
  kind: string;
}
export interface DeviceAuth {
  role: "device";
  machine: string;
  device: string;
  /**
   * The device's certificate: the machine's signature of `pass(machine, device)`.
   */
  permit: string;
  /**
   * The device's signature of `connect(Engine.IO session id)`, or over REST of `request(body)`.
   */
  proof: string;
  /**
   * False for a socket that only sends commands. It gets no state and no presence.
   */
  listens: boolean;
  /**
   * Wherever an envelope has a packed body, this socket gets that as its `body`.
   */
  packed: boolean;
}
/**
 * `commander:connect`. Replaces the set of sessions whose events the device receives.
 */
export interface Join {
  /**
   * The last `seq` that the device holds of each.
   */
  cursors: {
    /**
     * This interface was referenced by `undefined`'s JSON-Schema definition
     * via the `patternProperty` "^[A-Za-z0-9_][A-Za-z0-9_.:-]{0,127}$".
     */
    [k: string]: number;
  };
  /**
   * Also send every state envelope that the relay holds.
   */
  state: boolean;
  /**
   * Except those with these `rev`s, which the device has already.
   *
   * @maxItems 10000
   */
  held: number[];
}
/**
 * A `PairRequest`, under a key derived from the link's secret. The answer's body is a `PairGrant`.
 */
export interface PairEnvelope {
  v: 1;
  body: string;
  /**
   * Derived from the secret: it names the link without revealing it.
   */
  invitation: string;
}
/**
 * May only send `commander:pair`, to a machine that is online.
 */
export interface PairingAuth {
  role: "pairing";
  machine: string;
}
/**
 * `machine:presence`, and the answer to `commander:connect`.
 */
export interface Presence {
  online: boolean;
  /**
   * Seconds since the relay last heard from the machine.
   */
  silent_for: number;
}
/**
 * `session:replay`, sent after the held batches of one session.
 */
export interface Replay {
  session: string;
  /**
   * Events after the cursor may be missing: page `history` from the laptop.
   */
  gap: boolean;
}
/**
 * The latest state of one thing, under the content key. A higher `rev` replaces a lower one.
 */
export interface StateEnvelope {
  v: 1;
  body: string;
  /**
   * From the observer only: the body once more, packed. The relay gives each device one of the two.
   */
  packed?: string | null;
  kind: "machine" | "session" | "card" | "screen";
  key: string;
  rev: number;
  /**
   * Which content key sealed it.
   */
  epoch: number;
  /**
   * False tells the relay to pass it on and forget the thing. The body is then its last state, or `null`.
   */
  keep: boolean;
}
export interface PairGrant {
  /**
   * The machine's name.
   */
  name: string;
  /**
   * The machine's public exchange key.
   */
  exchange_key: string;
  /**
   * The machine's signature of `binding(its exchange key, device, the device's exchange key)`.
   */
  binding: string;
  permit: string;
}
export interface PairRequest {
  device: string;
  exchange_key: string;
  name: string;
  /**
   * Of the app on the device, which another machine may have served. Its passkey belongs to that origin.
   */
  origin: string | null;
}
/**
 * A laptop's state. The lists are the index: a session or card that is not named here is gone.
 */
export interface Machine {
  name: string;
  version: string;
  home: string;
  gate: "off" | "risky" | "all";
  /**
   * Set while the gate cannot hold Claude Code's calls at the desk, whatever its level: the cause and the fix.
   */
  gate_problem: string;
  /**
   * What `pulse away` or `pulse back` set. Null follows activity at the desk.
   */
  away: boolean | null;
  sessions: string[];
  /**
   * The cards that are `pending`, `desk` or `sent`.
   */
  cards: string[];
  groups: Group[];
  /**
   * Optional abilities: `transcribe` and `summary`.
   */
  features: string[];
  warnings: string[];
  quotas: Quota[];
  /**
   * Whether Pulse keeps the machine awake now and, if it would but cannot, why not. In a sentence.
   */
  sleep: string;
}
/**
 * How much of a subscription's usage window is spent, as the agent last said.
 */
export interface Quota {
  agent: string;
  /**
   * In words, such as "5 hours" or "Week".
   */
  window: string;
  /**
   * From 0 to 1.
   */
  used: number;
  /**
   * Past this time, `used` is out of date.
   */
  resets_at: number | null;
  observed_at: number;
  /**
   * Tells several logins of one agent apart.
   */
  account: string;
}

/** The most that the laptop accepts in the fields that the user fills in. */
export const LIMITS = {
  "answer": 10000,
  "keys": 10000,
  "message": 50000,
  "name": 80,
  "note": 10000,
  "query": 200,
  "systemPrompt": 20000,
  "task": 50000,
  "title": 200,
  "turns": 100000,
  "upload": 10000000
};

export const PACKING_DICTIONARY = "{\"seq\":0,\"at\":0.0,\"subagent\":null,\"type\":\"turn_end\",\"outcome\":\"done\",\"detail\":\"\",\"seconds\":0.0,\"cost_usd\":0.0,\"cost_incomplete\":false,\"turns\":0,\"commands\":0,\"files\":[],\"file_count\":0,\"turn\":0},{\"id\":\"0\",\"agent\":\"claude\",\"title\":\u0000,\"cwd\":\u0000,\"branch\":null,\"origin\":\"observed\",\"state\":\"working\",\"detail\":\"\",\"demo\":false,\"model\":null,\"permission_mode\":null,\"login\":\"\",\"usage\":{\"cost_usd\":0.0,\"cost_estimated\":false,\"cost_incomplete\":false,\"tokens\":{\"input\":0,\"output\":0,\"cache_read\":0,\"cache_write\":0},\"turns\":0,\"context_used\":0,\"context_size\":0},\"files_touched\":0,\"checkpoints\":{\"root\":null,\"problem\":\"\",\"changed\":0,\"version\":0,\"undone\":[],\"can_redo\":false},\"todos\":[],\"config\":{\"model\":null,\"permission_mode\":null,\"effort\":null,\"max_turns\":null,\"max_budget_usd\":null,\"allow_tools\":[],\"deny_tools\":[],\"system_prompt\":null,\"auto_accept_edits\":false,\"gate\":null},\"rules\":[],\"capabilities\":{\"message\":null,\"interrupt\":false,\"images\":false,\"terminal\":false,\"take_over\":false,\"models\":[{\"value\":\u0000,\"label\":\u0000,\"description\":\"\"}],\"permission_modes\":[],\"efforts\":[],\"commands\":[],\"locked\":{}},\"started_at\":0.0,\"updated_at\":0.0,\"last_seq\":0,\"seen_seq\":0,\"group\":null,\"worktree_of\":null,\"successor\":null,\"last_words\":\u0000,\"last_task\":null,\"jobs\":[],\"dialog\":null,\"retry\":null,\"silent_since\":null,\"pause\":null,\"expired\":[],\"queue\":[],\"archived\":false,\"helper\":false},{\"seq\":0,\"at\":0.0,\"subagent\":null,\"type\":\"prompt\",\"text\":{\"text\":\u0000,\"size\":0,\"blob\":null},\"images\":0,\"message\":null},{\"seq\":0,\"at\":0.0,\"subagent\":null,\"type\":\"thinking\",\"text\":{\"text\":\u0000,\"size\":0,\"blob\":null},\"before\":null},{\"seq\":0,\"at\":0.0,\"subagent\":null,\"type\":\"text\",\"id\":\"\",\"text\":\u0000,\"before\":null},{\"seq\":0,\"at\":0.0,\"subagent\":null,\"type\":\"usage\",\"usage\":{\"cost_usd\":0.0,\"cost_estimated\":false,\"cost_incomplete\":false,\"tokens\":{\"input\":0,\"output\":0,\"cache_read\":0,\"cache_write\":0},\"turns\":0,\"context_used\":0,\"context_size\":0}},{\"seq\":0,\"at\":0.0,\"subagent\":null,\"type\":\"tool_call\",\"id\":\"\",\"tool\":\"Read\",\"kind\":\"read\",\"summary\":\u0000,\"preview\":{\"format\":\"plain\",\"body\":{\"text\":\u0000,\"size\":0,\"blob\":null},\"path\":\u0000,\"flags\":[]},\"risk\":\"read-only\"},{\"seq\":0,\"at\":0.0,\"subagent\":null,\"type\":\"tool_result\",\"id\":\"\",\"status\":\"ok\",\"output\":{\"text\":\u0000,\"size\":0,\"blob\":null},\"files\":[{\"path\":\u0000,\"operation\":\"read\",\"uncertain\":false}],\"images\":[]},{\"seq\":0,\"at\":0.0,\"subagent\":null,\"type\":\"tool_call\",\"id\":\"toolu_\",\"tool\":\"Bash\",\"kind\":\"command\",\"summary\":\u0000,\"preview\":{\"format\":\"command\",\"body\":{\"text\":\u0000,\"size\":0,\"blob\":null},\"path\":null,\"flags\":[]},\"risk\":\"changing\"},{\"seq\":0,\"at\":0.0,\"subagent\":null,\"type\":\"tool_result\",\"id\":\"toolu_\",\"status\":\"ok\",\"output\":{\"text\":\"\",\"size\":0,\"blob\":null},\"files\":[],\"images\":[]}";
