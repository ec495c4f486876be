"""What a device or a local client may ask of the observer."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import ConfigDict, Field

from relay.protocol import files, results
from relay.protocol.base import GateLevel, Id, Key, Model, Problem
from relay.protocol.cards import Card
from relay.protocol.devices import (
    MAX_NAME,
    Assertion,
    Attestation,
    Challenge,
    Devices,
    DeviceStatus,
    Subscription,
)
from relay.protocol.state import Config, Group, Screen, Session

MINUTE = 60
HOUR = 3600
MAX_MESSAGE = 50_000
MAX_UPLOAD = 10_000_000


class BaseCommand(Model):
    model_config = ConfigDict(extra="forbid")

    Result: ClassVar[type[Model]] = results.Done


class SessionCommand(BaseCommand):
    session: Id


class Hello(BaseCommand):
    """Fetches the content key. The reply also tells the device the laptop's time."""

    Result = results.Welcome
    type: Literal["hello"] = "hello"


class Unpair(BaseCommand):
    """Revokes the device that sends it."""

    type: Literal["unpair"] = "unpair"


class ListSessions(BaseCommand):
    Result = results.SessionList
    type: Literal["sessions"] = "sessions"


class GetSession(SessionCommand):
    Result = Session
    type: Literal["session"] = "session"


class GetCard(BaseCommand):
    Result = Card
    type: Literal["card"] = "card"
    card: Id


class Decide(SessionCommand):
    Result = Card
    type: Literal["decide"] = "decide"
    card: Id
    digest: str = Field(max_length=64)
    approve: bool = Field(strict=True)
    note: str = Field(default="", max_length=10_000)
    """For the model. With an approval or an answer it follows as a message."""
    stop: bool = False
    """With a denial: also stop the session."""
    always: bool = False
    """With an approval: grant the card's `rule`."""
    allow: Literal["in_folder", "everywhere"] | None = None
    """With an approval: add those rules of the card's `offer` to rules.toml."""
    mode: str | None = Field(default=None, max_length=40)
    """With an approval: also switch to this one of the card's `modes`."""
    answers: list[Annotated[str, Field(max_length=10_000)]] = Field(default=[], max_length=20)
    """For a question card: one per question, several labels joined by ", "."""


class Continue(SessionCommand):
    """Approves an expired card's exact call once, and wakes the agent to make it again."""

    Result = results.Queued
    type: Literal["continue"] = "continue"
    card: Id
    digest: str = Field(max_length=64)


class Dismiss(SessionCommand):
    """Leaves an expired card denied, so that it no longer blocks the session."""

    type: Literal["dismiss"] = "dismiss"
    card: Id


class ContinueAtReset(BaseCommand):
    """Sets whether a paused session continues when its usage limit resets. Answers with those that it set."""

    Result = results.SessionList
    type: Literal["continue_at_reset"] = "continue_at_reset"
    session: Id | None
    """Null is every paused session, and those that reach the limit before it resets."""
    on: bool = True


class Stop(BaseCommand):
    Result = results.SessionList
    type: Literal["stop"] = "stop"
    session: Id | None
    """Null stops every session. The answer then lists only those in which something was stopped."""


class SetGate(BaseCommand):
    """Sets the machine's level. A session's own is in its `Config`."""

    type: Literal["gate"] = "gate"
    level: GateLevel


class GetRules(BaseCommand):
    Result = results.UserRules
    type: Literal["rules"] = "rules"


class RemoveRule(BaseCommand):
    """Takes one rule out of rules.toml. Answers with those that are left."""

    Result = results.UserRules
    type: Literal["remove_rule"] = "remove_rule"
    rule: Id


class SetPresence(BaseCommand):
    type: Literal["presence"] = "presence"
    away: bool | None


class Configure(SessionCommand):
    Result = Session
    type: Literal["config"] = "config"
    config: Config = Config()
    """Only the fields that are present change."""
    remove_rules: list[str] = Field(default=[], max_length=100)


class History(SessionCommand):
    """The events just after `after`, else just before `before`, else the newest."""

    Result = results.Page
    type: Literal["history"] = "history"
    after: int | None = Field(default=None, ge=0, lt=2**53)
    before: int | None = Field(default=None, ge=0, lt=2**53)
    limit: int = Field(default=200, ge=1, le=1000)
    brief: bool = False
    """For low-data mode: each long tool output is a line that describes it, and a `blob`."""


class Search(SessionCommand):
    """The newest 50 messages, replies and calls that hold `query`, in any case, with one event for each."""

    Result = results.Found
    type: Literal["search"] = "search"
    query: str = Field(min_length=1, max_length=200)


class ReadBlob(SessionCommand):
    Result = results.Chunk
    type: Literal["read_blob"] = "read_blob"
    blob: Id
    offset: int = Field(default=0, ge=0, lt=2**31)


class GetMoment(SessionCommand):
    Result = results.Moment
    type: Literal["moment"] = "moment"
    seq: int | None = Field(default=None, ge=0, lt=2**53)
    """Null is now."""


class Comparison(SessionCommand):
    """By default, all that the session has changed and not had undone. Set at most one of these."""

    turn: int | None = Field(default=None, ge=1, lt=2**31)
    seq: int | None = Field(default=None, ge=0, lt=2**53)
    """The session's changes as they stood at this event."""
    branch: bool = False
    """The project as it is now against the default branch, whoever changed it."""


class GetChanges(Comparison):
    Result = files.Changes
    type: Literal["changes"] = "changes"
    offset: int = Field(default=0, ge=0, lt=2**31)


class GetDiff(Comparison):
    Result = results.Diff
    type: Literal["diff"] = "diff"
    path: str | None = Field(default=None, max_length=4096)
    """A file that the session changed. Null is all of them, without the ignored ones unless `unlock` is set."""
    unlock: bool = False
    """For what git ignores or lies outside the project. It needs the device's passkey, if there is one."""


class ReadFile(Comparison):
    Result = files.FileChunk
    type: Literal["read_file"] = "read_file"
    path: str = Field(min_length=1, max_length=4096)
    """Absolute, or relative to the session's folder."""
    side: Literal["before", "after"] | None = None
    """A side of the comparison. Null is the file as it is now or, with `seq`, as it was then."""
    offset: int = Field(default=0, ge=0, lt=2**31)
    unlock: bool = False
    """Without it, an ignored file or one outside the project is refused as `forbidden`."""


class ReadImage(SessionCommand):
    Result = files.FileChunk
    type: Literal["read_image"] = "read_image"
    image: Id
    """From a tool result's `images`."""
    offset: int = Field(default=0, ge=0, lt=2**31)
    unlock: bool = False


class ListFiles(SessionCommand):
    """A folder of the project or, with `query`, the files in all of it whose paths match."""

    Result = files.Listing
    type: Literal["list_files"] = "list_files"
    folder: str | None = Field(default=None, max_length=4096)
    """Null is the project's root."""
    query: str | None = Field(default=None, min_length=1, max_length=200)
    unlock: bool = False


class UndoCommand(SessionCommand):
    """By default, the last turn that has not been undone."""

    Result: ClassVar[type[Model]] = files.UndoPlan
    redo: bool = False
    """Reverse the last undo instead."""
    turn: int | None = Field(default=None, ge=1, lt=2**31)
    later_turns: bool = False
    """Also every turn after `turn`."""
    path: str | None = Field(default=None, max_length=4096)
    """Only this file: in `turn` or, without one, in the whole session."""
    include_uncertain: bool = False


class PlanUndo(UndoCommand):
    """Changes nothing."""

    type: Literal["plan_undo"] = "plan_undo"


class Undo(UndoCommand):
    type: Literal["undo"] = "undo"
    confirm: str = Field(max_length=64)
    """From the plan that the user saw. If that is out of date, the answer is the new one, and not `done`."""


class Upload(BaseCommand):
    """One piece of an image, a recording or another file, sent in order. Uploads are kept for a day."""

    type: Literal["upload"] = "upload"
    upload: Id
    media_type: str = Field(
        pattern=r"^(image/(png|jpeg|gif|webp)|audio/[a-z0-9.+-]{1,40}|application/octet-stream)$"
    )
    offset: int = Field(ge=0, le=MAX_UPLOAD)
    data: str = Field(pattern=r"^[A-Za-z0-9_-]*$", max_length=400_000)
    """Unpadded base64url."""


class Transcribe(BaseCommand):
    Result = results.Transcribed
    type: Literal["transcribe"] = "transcribe"
    upload: Id


class AttachedFile(Model):
    upload: Id
    """Sent as `application/octet-stream`."""
    name: str = Field(min_length=1, max_length=1000)


class Send(SessionCommand):
    """A message or a follow-up task. Resumes a session whose process has ended."""

    Result = results.Queued
    type: Literal["send"] = "send"
    text: str = Field(max_length=MAX_MESSAGE)
    """It may be empty if something is attached."""
    images: list[Id] = Field(default=[], max_length=5)
    """Upload ids."""
    files: list[AttachedFile] = Field(default=[], max_length=5)
    """Each is saved on the laptop, and its path is added to the text."""
    after: bool = False
    """Hold it until the task has ended."""


class EditMessage(SessionCommand):
    """Changes a queued message. What is null stays as it is."""

    type: Literal["edit_message"] = "edit_message"
    message: Id
    text: str | None = Field(default=None, min_length=1, max_length=MAX_MESSAGE)
    send_now: bool = False
    """Stop waiting for the task to end."""


class WithdrawMessage(SessionCommand):
    type: Literal["withdraw_message"] = "withdraw_message"
    message: Id


class GetTools(SessionCommand):
    Result = results.Tools
    type: Literal["tools"] = "tools"


class ReadJob(SessionCommand):
    Result = results.JobOutput
    type: Literal["read_job"] = "read_job"
    job: Id


class StopJob(SessionCommand):
    """Ends one background command, or blocks a schedule's prompts. The session goes on."""

    type: Literal["stop_job"] = "stop_job"
    job: Id


class Start(BaseCommand):
    Result = results.Queued
    type: Literal["start"] = "start"
    agent: Id = "claude"
    cwd: str = Field(min_length=1, max_length=4096)
    text: str = Field(min_length=1, max_length=MAX_MESSAGE)
    images: list[Id] = Field(default=[], max_length=5)
    files: list[AttachedFile] = Field(default=[], max_length=5)
    config: Config = Config()
    worktree: bool = False
    """Run it in a new git worktree and branch, from the repository's HEAD."""


class GetPlaces(BaseCommand):
    Result = results.Places
    type: Literal["places"] = "places"


class ListPast(BaseCommand):
    """Lists the agents' own past sessions, which can take seconds since some agents must be started to be asked."""

    Result = results.PastSessions
    type: Literal["past"] = "past"
    query: str = Field(default="", max_length=200)
    """Each of its words must be in the title, first prompt, folder, agent or id."""
    offset: int = Field(default=0, ge=0)
    """How many of the newest to leave out."""
    limit: int = Field(default=100, ge=1, le=100)


class OpenPast(SessionCommand):
    """Reads a past session from the agent's own files into the journal, without starting it."""

    Result = Session
    type: Literal["open_past"] = "open_past"


class Interrupt(SessionCommand):
    type: Literal["interrupt"] = "interrupt"


class PlanTakeOver(SessionCommand):
    """What taking the session over would end. Changes nothing, and is refused if it cannot be taken over now."""

    Result = results.HandoverPlan
    type: Literal["plan_take_over"] = "plan_take_over"


class TakeOver(SessionCommand):
    """Closes an idle session's agent at the desk, and goes on with the conversation in a headless one."""

    Result = Session
    type: Literal["take_over"] = "take_over"
    confirm: str = Field(max_length=64)
    """From the plan that the user saw. If that is out of date, the command is refused."""


class PlanFork(SessionCommand):
    Result = results.ForkPlan
    type: Literal["plan_fork"] = "plan_fork"


class Fork(SessionCommand):
    """Starts a headless session on a copy of this one's conversation, with its config and in its folder."""

    Result = results.Queued
    type: Literal["fork"] = "fork"
    text: str = Field(min_length=1, max_length=MAX_MESSAGE)
    before: int | None = Field(default=None, ge=1)
    """The `seq` of the first prompt to leave out."""


class Rewind(SessionCommand):
    """Sends a message in place of a prompt and all that followed it. Files stay as they are."""

    Result = results.Queued
    type: Literal["rewind"] = "rewind"
    text: str = Field(min_length=1, max_length=MAX_MESSAGE)
    before: int = Field(ge=1)
    """The `seq` of that prompt."""


class Rename(SessionCommand):
    Result = Session
    type: Literal["rename"] = "rename"
    title: str = Field(min_length=1, max_length=200)


class Archive(SessionCommand):
    """Takes a session that is not working off the start page, or brings it back. Its expired cards are dismissed."""

    Result = Session
    type: Literal["archive"] = "archive"
    archived: bool = True


class Delete(SessionCommand):
    """Removes a session that is not running from Pulse's journal. The agent's own files stay."""

    type: Literal["delete"] = "delete"


class WatchScreen(SessionCommand):
    """Asks for the screen to be announced on every change for the next 30 seconds."""

    Result = Screen
    type: Literal["screen"] = "screen"


class Keys(SessionCommand):
    type: Literal["keys"] = "keys"
    data: str = Field(min_length=1, max_length=10_000)
    """What a terminal would send, escape sequences included."""


class Seen(BaseCommand):
    """A visible page shows these cards, or the user has read a session up to an event. Pushes about them wait."""

    type: Literal["seen"] = "seen"
    cards: list[Id] = Field(default=[], max_length=500)
    sessions: dict[Id, int] = Field(default={}, max_length=64)


class GetDevice(BaseCommand):
    Result = DeviceStatus
    type: Literal["device"] = "device"


class ListDevices(BaseCommand):
    Result = Devices
    type: Literal["devices"] = "devices"


class RenameDevice(BaseCommand):
    type: Literal["rename_device"] = "rename_device"
    device: Key
    name: str = Field(max_length=MAX_NAME)


class RevokeDevice(BaseCommand):
    type: Literal["revoke_device"] = "revoke_device"
    device: Key


class RenameMachine(BaseCommand):
    type: Literal["rename_machine"] = "rename_machine"
    name: str | None = Field(max_length=MAX_NAME)
    """Null goes back to the host's name."""


class Subscribe(BaseCommand):
    Result = DeviceStatus
    type: Literal["subscribe"] = "subscribe"
    subscription: Subscription | None


class TestPush(BaseCommand):
    """Pushes to the device that asks or, from this machine, to every device."""

    Result = DeviceStatus
    type: Literal["test_push"] = "test_push"


class BeginPasskey(BaseCommand):
    Result = Challenge
    type: Literal["begin_passkey"] = "begin_passkey"


class SetPasskey(BaseCommand):
    Result = DeviceStatus
    type: Literal["passkey"] = "passkey"
    attestation: Attestation | None
    """Null removes the device's passkey."""


class GetAudit(BaseCommand):
    Result = results.Audit
    type: Literal["audit"] = "audit"
    before: int | None = Field(default=None, ge=0, lt=2**53)


class GetDigest(SessionCommand):
    Result = results.Digest
    type: Literal["digest"] = "digest"
    after: int | None = Field(default=None, ge=0, lt=2**53)
    """Null is the session's `seen_seq`."""


class GetSummary(SessionCommand):
    """The digest in prose. This command may be slow or fail, so show the digest without waiting for it."""

    Result = results.Summary
    type: Literal["summary"] = "summary"
    after: int = Field(ge=0, lt=2**53)


class Task(Model):
    agent: Id = "claude"
    text: str = Field(min_length=1, max_length=MAX_MESSAGE)
    config: Config = Config()


class Fan(BaseCommand):
    """Starts each task in a new worktree and branch, from the repository's HEAD."""

    Result = Group
    type: Literal["fan"] = "fan"
    cwd: str = Field(min_length=1, max_length=4096)
    tasks: list[Task] = Field(min_length=1, max_length=8)
    max_budget_usd: float | None = Field(default=None, gt=0)


class GroupCommand(BaseCommand):
    Result: ClassVar[type[Model]] = Group
    group: Id


class SendGroup(GroupCommand):
    type: Literal["send_group"] = "send_group"
    text: str = Field(min_length=1, max_length=MAX_MESSAGE)


class StopGroup(GroupCommand):
    type: Literal["stop_group"] = "stop_group"


class BudgetGroup(GroupCommand):
    type: Literal["budget_group"] = "budget_group"
    max_budget_usd: float | None = Field(gt=0)


class Keep(GroupCommand):
    """Ends the group. Other worktrees are removed, and so are their branches unless they hold commits."""

    Result = results.Kept
    type: Literal["keep"] = "keep"
    session: Id | None
    """Null keeps none."""
    confirm: str | None = Field(default=None, max_length=64)


class PlanMerge(SessionCommand):
    """Where a run's work is, and whether it merges cleanly. Changes nothing."""

    Result = results.MergePlan
    type: Literal["plan_merge"] = "plan_merge"


class Merge(SessionCommand):
    """Commits what a run left uncommitted, and merges its work into the branch that the user has checked out."""

    Result = results.MergePlan
    type: Literal["merge"] = "merge"
    confirm: str = Field(max_length=64)
    """From the plan that the user saw. If that is out of date, the answer is the new one, and nothing is done."""


class RemoveWorktree(SessionCommand):
    """Closes a session that has a worktree and no group, and removes that. A branch that holds commits stays."""

    Result = results.Kept
    type: Literal["remove_worktree"] = "remove_worktree"
    confirm: str | None = Field(default=None, max_length=64)


Command = Annotated[
    Hello
    | Unpair
    | ListSessions
    | GetSession
    | GetCard
    | Decide
    | Continue
    | Dismiss
    | ContinueAtReset
    | Stop
    | SetGate
    | GetRules
    | RemoveRule
    | SetPresence
    | Configure
    | History
    | Search
    | ReadBlob
    | GetMoment
    | GetChanges
    | GetDiff
    | ReadFile
    | ReadImage
    | ListFiles
    | PlanUndo
    | Undo
    | Upload
    | Transcribe
    | Send
    | EditMessage
    | WithdrawMessage
    | ReadJob
    | StopJob
    | Start
    | GetPlaces
    | GetTools
    | ListPast
    | OpenPast
    | Interrupt
    | PlanTakeOver
    | TakeOver
    | PlanFork
    | Fork
    | Rewind
    | Rename
    | Archive
    | Delete
    | WatchScreen
    | Keys
    | Seen
    | GetDevice
    | ListDevices
    | RenameDevice
    | RevokeDevice
    | RenameMachine
    | Subscribe
    | TestPush
    | BeginPasskey
    | SetPasskey
    | GetAudit
    | GetDigest
    | GetSummary
    | Fan
    | SendGroup
    | StopGroup
    | BudgetGroup
    | Keep
    | PlanMerge
    | Merge
    | RemoveWorktree,
    Field(discriminator="type"),
]


class Request(Model):
    at: float
    """When the user acted: the `now` of the last reply, plus the time that has passed on the device."""
    command: Command
    assertion: Assertion | None = None
    packed: bool = False
    """The reply to `history` may be packed. It is then a short page, whose long outputs have an empty `text`."""


class Reply(Model):
    now: float
    result: Any = None
    error: Problem | None = None
    challenge: Challenge | None = None
    """With the error `passkey`. Send the same command again, under a new id, with an `assertion`."""
    repeated: bool = False
    """The command had been seen before. It did nothing now, and this is its first answer."""
