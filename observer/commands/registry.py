"""Every command: its handler, whether it acts once, whether it needs a passkey, and whether agents may send it."""

from typing import Any

from observer.commands.changes import ChangeCommands
from observer.commands.control import ControlCommands
from observer.commands.devices import DeviceCommands, UploadCommands
from observer.commands.digest import DigestCommands
from observer.commands.dispatch import C, CommandSpec, Handler
from observer.commands.files import FileCommands
from observer.commands.follow_ups import FollowUps
from observer.commands.forks import ForkCommands
from observer.commands.groups import GroupCommands
from observer.commands.handover import HandoverCommands
from observer.commands.history import HistoryCommands
from observer.commands.jobs import JobCommands
from observer.commands.passkey_policy import PasskeyPolicy
from observer.commands.past import PastCommands
from observer.commands.sessions import SessionCommands
from observer.commands.terminals import TerminalCommands
from observer.commands.undo import UndoCommands
from relay.protocol import commands as c
from relay.protocol.commands import HOUR, MINUTE


def _reads(kind: type[C], handler: Handler[C]) -> CommandSpec[C]:
    return CommandSpec(kind, handler, None, needs_passkey=False, agents_may_send=True, must_be_saved=False)


def _reads_files(kind: type[C], handler: Handler[C]) -> CommandSpec[C]:
    """An agent could use one to read past its sandbox."""
    return CommandSpec(kind, handler, None, lambda command: getattr(command, "unlock"), must_be_saved=False)  # noqa: B009


def build(
    control: ControlCommands,
    sessions: SessionCommands,
    follow_ups: FollowUps,
    jobs: JobCommands,
    groups: GroupCommands,
    terminals: TerminalCommands,
    handovers: HandoverCommands,
    forks: ForkCommands,
    history: HistoryCommands,
    past: PastCommands,
    changes: ChangeCommands,
    files: FileCommands,
    undos: UndoCommands,
    digests: DigestCommands,
    devices: DeviceCommands,
    uploads: UploadCommands,
    widens: PasskeyPolicy,
) -> dict[type, CommandSpec[Any]]:
    specs: list[CommandSpec[Any]] = [
        CommandSpec(c.Decide, control.decide, 5 * MINUTE, widens.decide, must_be_saved=lambda d: d.approve),
        CommandSpec(c.Stop, control.stop, MINUTE, False, agents_may_send=True, must_be_saved=False),
        CommandSpec(c.SetGate, control.set_gate, MINUTE, widens.set_gate),
        CommandSpec(c.RemoveRule, control.remove_rule, MINUTE, widens.remove_rule),
        CommandSpec(c.SetPresence, control.set_presence, MINUTE, False),
        CommandSpec(c.Start, sessions.start, HOUR, widens.start),
        CommandSpec(c.Send, sessions.send, HOUR, widens.send),
        CommandSpec(c.EditMessage, follow_ups.edit, 5 * MINUTE, widens.edit_message),
        CommandSpec(c.WithdrawMessage, follow_ups.withdraw, HOUR, False, must_be_saved=False),
        CommandSpec(c.Continue, follow_ups.approve_late, 5 * MINUTE, widens.approve_late),
        CommandSpec(c.Dismiss, follow_ups.dismiss, HOUR, False, must_be_saved=False),
        CommandSpec(
            c.ContinueAtReset, follow_ups.continue_at_reset, 5 * MINUTE, False, must_be_saved=lambda r: r.on
        ),
        CommandSpec(c.StopJob, jobs.stop, MINUTE, False, must_be_saved=False),
        CommandSpec(c.Archive, sessions.archive, HOUR, False),
        CommandSpec(c.Interrupt, sessions.interrupt, MINUTE, False, must_be_saved=False),
        CommandSpec(c.PlanTakeOver, handovers.plan, None, False, must_be_saved=False),
        # The options that the agent had at the desk end with it, and some of those were limits.
        CommandSpec(c.TakeOver, handovers.take_over, MINUTE),
        CommandSpec(c.PlanFork, forks.plan, None, False, must_be_saved=False),
        # A fork gets its parent's config without its limits at the desk, and both drop what the agent was told.
        CommandSpec(c.Fork, forks.fork, MINUTE),
        CommandSpec(c.Rewind, forks.rewind, MINUTE),
        CommandSpec(c.Configure, sessions.configure, MINUTE, widens.configure),
        CommandSpec(c.Rename, sessions.rename, HOUR, False),
        CommandSpec(c.Delete, sessions.delete, MINUTE),
        CommandSpec(c.Undo, undos.undo, MINUTE),
        CommandSpec(c.Keys, terminals.press, 15),
        CommandSpec(c.Fan, groups.fan, HOUR, widens.fan),
        CommandSpec(c.SendGroup, groups.send, HOUR, widens.send_group),
        CommandSpec(c.StopGroup, groups.stop, MINUTE, False, agents_may_send=True, must_be_saved=False),
        CommandSpec(c.BudgetGroup, groups.set_budget, MINUTE, widens.budget_group),
        CommandSpec(c.Keep, groups.keep, MINUTE),
        CommandSpec(c.Merge, groups.merge, MINUTE),
        CommandSpec(c.RemoveWorktree, groups.remove_worktree, MINUTE),
        CommandSpec(c.Seen, digests.seen, None, False, must_be_saved=False),
        CommandSpec(c.TestPush, devices.test_push, MINUTE, False, must_be_saved=False),
        # These save their change in the keys file, and fail if they cannot.
        CommandSpec(c.Unpair, devices.unpair, MINUTE, widens.unpair, must_be_saved=False),
        CommandSpec(c.Subscribe, devices.subscribe, MINUTE, False, must_be_saved=False),
        CommandSpec(c.SetPasskey, devices.set_passkey, 5 * MINUTE, must_be_saved=False),
        CommandSpec(c.RenameDevice, devices.rename, MINUTE, False, must_be_saved=False),
        CommandSpec(c.RevokeDevice, devices.revoke, MINUTE, must_be_saved=False),
        CommandSpec(c.RenameMachine, devices.rename_machine, MINUTE, False, must_be_saved=False),
        _reads(c.Hello, devices.hello),
        _reads(c.GetRules, control.rules),
        _reads(c.GetDevice, devices.status),
        _reads(c.ListDevices, devices.list),
        _reads(c.BeginPasskey, devices.begin_passkey),
        _reads(c.Upload, uploads.upload),
        _reads(c.Transcribe, uploads.transcribe),
        _reads(c.GetPlaces, sessions.places),
        _reads(c.GetTools, sessions.tools),
        _reads(c.ReadJob, jobs.read),
        _reads(c.ListPast, past.past),
        _reads(c.OpenPast, past.open),
        _reads(c.WatchScreen, terminals.watch),
        _reads(c.ListSessions, history.sessions),
        _reads(c.GetSession, history.session),
        _reads(c.GetCard, history.card),
        _reads(c.History, history.events),
        _reads(c.Search, history.search),
        _reads(c.ReadBlob, history.blob),
        _reads(c.GetMoment, changes.moment),
        _reads(c.GetChanges, changes.changes),
        _reads_files(c.GetDiff, changes.diff),
        _reads_files(c.ListFiles, files.browse),
        _reads_files(c.ReadFile, files.read),
        _reads_files(c.ReadImage, files.image),
        _reads(c.PlanUndo, undos.plan),
        _reads(c.PlanMerge, groups.plan_merge),
        _reads(c.GetAudit, history.audit),
        _reads(c.GetDigest, digests.digest),
        _reads(c.GetSummary, digests.summary),
    ]
    return {spec.kind: spec for spec in specs}
