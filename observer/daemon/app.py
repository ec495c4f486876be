"""Joins the observer's parts, and shuts down in order."""

import asyncio
import contextlib
import logging
import os
import shutil
import signal
import socket
import sqlite3
import sys
import time
from collections.abc import Callable
from pathlib import Path

from aiohttp import web

from observer.agents.emergency_stop import EmergencyStop
from observer.agents.registry import Agents
from observer.approvals.assess import path_context
from observer.approvals.gate import Gate
from observer.approvals.rules_file import RulesFile
from observer.checkpoints.tracker import Checkpoints
from observer.checkpoints.vault import Vault
from observer.commands import registry
from observer.commands.asks import Asks
from observer.commands.changes import ChangeCommands
from observer.commands.control import ControlCommands
from observer.commands.devices import DeviceCommands, UploadCommands
from observer.commands.digest import DigestCommands
from observer.commands.dispatch import Dispatcher
from observer.commands.file_access import OwnFiles
from observer.commands.files import FileCommands
from observer.commands.follow_ups import FollowUps
from observer.commands.forks import ForkCommands
from observer.commands.groups import GroupCommands
from observer.commands.handover import HandoverCommands
from observer.commands.history import HistoryCommands
from observer.commands.jobs import JobCommands
from observer.commands.passkey_policy import PasskeyPolicy
from observer.commands.past import PastCommands
from observer.commands.recent_diffs import RecentDiffs
from observer.commands.sessions import SessionCommands
from observer.commands.terminals import TerminalCommands
from observer.commands.undo import UndoCommands
from observer.daemon import hook_spool, openapi, pauses
from observer.daemon.api import Api, Request, Route, WithEnvironment
from observer.daemon.ask_api import AskApi
from observer.daemon.bridge_api import BridgeApi
from observer.daemon.command_watch import CommandWatch
from observer.daemon.desk_api import DeskApi
from observer.daemon.device_api import DeviceApi
from observer.daemon.event_stream import EventStreams
from observer.daemon.hook_spool import HookSpool
from observer.daemon.hook_state_files import HookStateFiles, begin_journal
from observer.daemon.keep_awake import KeepAwake
from observer.daemon.machine import MachineStatus
from observer.daemon.outbox import Outbox
from observer.daemon.relay_client import RelayClient
from observer.daemon.relay_keeper import RelayKeeper
from observer.daemon.scheduler import Job, Scheduler
from observer.daemon.script_api import ScriptApi
from observer.daemon.status_api import StatusApi
from observer.devices.keyring import Keyring
from observer.devices.notifier import Notifier
from observer.devices.passkeys import Passkeys
from observer.devices.pusher import Pusher
from observer.journal import database, space
from observer.journal.store import Store
from observer.launch import Launch
from observer.model import lifecycle as life
from observer.system import atomic
from observer.system.lineage import Lineage
from observer.system.paths import SOCKET, Paths
from observer.system.tasks import Tasks, run_query
from observer.system.uploads import Uploads
from observer.workers.manager import Workers
from relay.protocol.errors import PulseError

log = logging.getLogger(__name__)

# `pulse up` waits no longer for the past of the sessions that were open before it.
ADOPT_SECONDS = 5
AWAKE_SECONDS = 1
CHECK_SECONDS = 4
CLEANUP_SECONDS = 20
PRUNE_SECONDS = 3600
RESERVE_BYTES = 1_000_000


def _keep_reserve(paths: Paths) -> None:
    with contextlib.suppress(OSError):
        if not paths.reserve.exists() and shutil.disk_usage(paths.state).free > 4 * RESERVE_BYTES:
            atomic.write(paths.reserve, os.urandom(RESERVE_BYTES))


class Observer:
    def __init__(self, paths: Paths, launch: Launch, clock: Callable[[], float] = time.time) -> None:
        self._paths, self._launch, self.is_on = paths, launch, True
        self.done = asyncio.Event()
        for folder in (paths.spool, paths.receipts):
            folder.mkdir(mode=0o700, exist_ok=True)
        self.keyring = keyring = Keyring(paths.keys, launch)
        self.store = store = Store(paths.journal, clock)
        begin_journal(store, paths)
        self.tasks, self._uploads = tasks, uploads = Tasks(), Uploads(paths.state)
        self._workers = workers = Workers(store, paths.workers)
        rules = RulesFile(paths.rules, store.preferences.rules)
        self.checkpoints = checkpoints = Checkpoints(
            store, tasks, Vault(paths, launch.options.checkpoint_mb * 1e6)
        )
        self.gate = gate = Gate(
            store, rules, checkpoints, path_context(paths), lambda: keyring.paired, launch.approval_timeout
        )
        self.agents = agents = Agents(store, gate, workers, tasks, paths, checkpoints)
        lineage = Lineage(paths.lineage)
        self.command_watch = CommandWatch(store, lineage, agents.claude.name)
        stop, passkeys = (
            EmergencyStop(store, tasks, agents.controller, lineage),
            Passkeys(keyring, launch.app_url, clock),
        )
        notifier = Notifier(store, gate.presence, keyring, Pusher(keyring, launch.options), tasks)

        sessions = SessionCommands(store, agents, workers, uploads, tasks)
        terminals = TerminalCommands(store, agents, workers, tasks)
        handovers = HandoverCommands(store, agents, workers, sessions)
        groups, files = (
            GroupCommands(store, sessions, stop, checkpoints),
            UploadCommands(uploads, workers, tasks, launch.options.whisper_model),
        )
        diffs, own_files = RecentDiffs(clock), OwnFiles(paths, self._secrets)
        follow_ups, changes = FollowUps(store, sessions), ChangeCommands(store, checkpoints, diffs, own_files)
        asks = Asks(store, agents, workers, stop)
        specs = registry.build(
            ControlCommands(store, gate, stop, sessions),
            sessions,
            follow_ups,
            JobCommands(store, agents, asks),
            groups,
            terminals,
            handovers,
            ForkCommands(store, agents, workers, sessions),
            HistoryCommands(store, diffs, keyring),
            PastCommands(store, agents),
            changes,
            FileCommands(store, checkpoints, changes, own_files),
            UndoCommands(store, checkpoints),
            DigestCommands(store, notifier, changes, launch.options),
            DeviceCommands(keyring, passkeys, notifier),
            files,
            PasskeyPolicy(store, gate, agents, keyring),
        )
        self.dispatcher = Dispatcher(specs, store, keyring, passkeys, tasks)

        self.relay_keeper = keeper = RelayKeeper(paths, launch, lambda: self.is_on)
        self.keep_awake = awake = KeepAwake(
            store, launch.options, lambda: keyring.paired, lambda: workers.environment, notifier.warn
        )
        self.status = status = MachineStatus(
            store, gate, agents, keyring, notifier, paths, launch.warnings, keeper, awake
        )
        status.features = ["transcribe"] * files.transcribes + ["summary"] * bool(launch.options.summary_url)
        outbox, hook_files = (
            Outbox(store, keyring, status.snapshot, terminals.screens),
            HookStateFiles(store, gate, paths),
        )
        status.on_change = terminals.on_change = awake.on_change = outbox.flush_now
        keyring.listeners += [hook_files.update, outbox.flush_now]
        self.relay = RelayClient(launch, keyring, self.dispatcher, outbox)
        self.relay.on_lost, keeper.on_back = keeper.check_now, self.relay.retry_now

        self.spool = HookSpool(paths.spool, agents.claude.hooks, tasks, lambda: self.is_on)
        every_tick: tuple[Callable[[], object], ...] = (
            store.retry,
            store.wal.fold_if_long,
            keyring.save_times,
            self.spool.poll,
            stop.review,
            checkpoints.review,
            groups.enforce_budgets,
            follow_ups.send_due,
            asks.review,
            notifier.review,
        )
        periodic = (status.refresh, status.check_gate, hook_files.update, self._finish_switching_off)
        jobs = [
            *map(Job, every_tick),
            *(Job(run, CHECK_SECONDS) for run in periodic),
            Job(awake.review, AWAKE_SECONDS),
            Job(self._clean_up, CLEANUP_SECONDS),
            Job(self._prune, PRUNE_SECONDS),
        ]
        self.scheduler = Scheduler(store, agents, tasks, jobs)
        self.ask_api = AskApi(store, gate, asks, tasks)
        self.api = Api(
            store,
            agents,
            self.dispatcher,
            self.spool,
            [
                Route("POST", "/api/up", self._up, is_public=False),
                Route("POST", "/api/down", self._down, is_public=False),
                Route("GET", "/api/openapi.json", self._openapi, agents_may_call=True),
                *StatusApi(store, status, self.relay, keyring, awake, workers).routes,
                *DeskApi(store, tasks, sessions, terminals, handovers).routes,
                *BridgeApi(store, gate, agents).routes,
                *self.ask_api.routes,
                *DeviceApi(keyring, launch, clock).routes,
                *ScriptApi(store, gate, agents, notifier).routes,
                *EventStreams(store).routes,
            ],
            lambda: self.is_on,
        )
        self._end_orphans()
        hook_files.update()

    def _secrets(self) -> list[str]:
        keys = self.keyring.keys
        return [keys.seed, keys.exchange_secret, keys.content_key, self._launch.token]

    def _end_orphans(self) -> None:
        """Nobody would answer a session whose agent has been taken out of agents.toml."""
        for session in self.store.live():
            if session.agent not in self.agents.adapters:
                if agent := session.lifecycle.worker_agent:
                    agent.signal(signal.SIGTERM)
                with self.store.best_effort():
                    session.apply(life.Closed())
                    session.apply(life.CommandsEnded(was_settled=True))

    def _finish_switching_off(self) -> None:
        if not self.is_on:
            with contextlib.suppress(OSError):
                self._paths.marker.unlink(missing_ok=True)
                self.done.set()

    async def _clean_up(self) -> None:
        self.store.unload_old()
        for adapter in self.agents.adapters.values():
            adapter.forget_unloaded()
        await self._workers.clean_up()
        await asyncio.to_thread(_keep_reserve, self._paths)
        self._paths.receipts.mkdir(mode=0o700, exist_ok=True)
        receipts = await asyncio.to_thread(lambda: list(self._paths.receipts.iterdir()))
        for receipt in [] if self.store.problem else receipts:
            if not any(session.inbox.leased(receipt.name) for session in self.store.live()):
                receipt.unlink()

    async def _prune(self) -> None:
        await run_query(self._uploads.prune)
        if days := self._launch.retention_days:
            await run_query(space.remove_backups, self._paths.journal, self.store.prune(days * 86_400))
        await self.store.free_disk()
        await self.checkpoints.collect()

    def switch_off(self) -> None:
        """Nobody will answer the cards or the headless agents any more."""
        self.is_on = False
        for session in self.store.live():
            with self.store.best_effort():
                session.release(life.Release("Pulse was switched off", calls=False))
                self.agents.controller(session).release(life.Closed("Pulse was switched off"))

    async def _openapi(self, _: Request) -> dict[str, object]:
        """This description."""
        return await run_query(openapi.describe, self.api.routes)

    async def _up(self, request: Request) -> object:
        """`pulse up` and `pulse down` ask first whether the caller may, and `up` has just started a relay."""
        if environment := request.read(WithEnvironment).environment:
            self._workers.environment, self.is_on = environment, True
            await asyncio.wait([self.tasks.start(self.agents.claude.hooks.adopt())], timeout=ADOPT_SECONDS)
        self.relay_keeper.check_now()
        self.relay.retry_now()
        return {}

    async def _down(self, _: Request) -> object:
        """On a read-only disk the hooks stay on, so the observer lets them pass until it can remove the marker."""
        self.switch_off()
        return {}


def run(paths: Paths) -> None:
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    try:
        try:
            asyncio.run(_serve(paths))
        except sqlite3.DatabaseError as error:
            if error.sqlite_errorcode & 0xFF not in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
                raise
            log.error("the journal is damaged (%s), so it is set aside", error)
            database.set_aside(paths.journal)
            asyncio.run(_serve(paths))
    except PulseError as error:
        sys.exit(error.message)
    except (sqlite3.Error, OSError) as error:
        sys.exit(f"Pulse cannot use its files in {paths.state}: {error}")


def _listen() -> socket.socket:
    Path(SOCKET).unlink(missing_ok=True)
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(SOCKET)
    os.chmod(SOCKET, 0o600)
    return listener


async def _serve(paths: Paths) -> None:
    observer = Observer(paths, Launch.read(paths))
    server = web.AppRunner(observer.api.app, access_log=None, handler_cancellation=True, shutdown_timeout=0.2)
    await server.setup()
    await web.SockSite(server, _listen()).start()
    for stamp in ("unreachable", "starting"):
        (paths.state / stamp).unlink(missing_ok=True)
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, observer.done.set)
    asyncio.get_running_loop().add_signal_handler(hook_spool.SIGNAL, observer.spool.start_taking)
    for work in (observer.scheduler.run(), observer.relay.run()):
        # Without either the observer would be half alive. The next hook starts a whole one.
        observer.tasks.start(work).add_done_callback(lambda _: observer.done.set())
    for adapter in observer.agents.adapters.values():
        observer.tasks.start(adapter.run())
    for work in (observer.relay_keeper.run(), observer.command_watch.run()):
        observer.tasks.start(work)
    observer.tasks.start(pauses.keep_short())
    log.info("observer %d is serving", os.getpid())
    await observer.done.wait()
    if not paths.marker.exists():
        observer.switch_off()
    await observer.relay.drain()
    await server.cleanup()
    await observer.tasks.cancel()
    await observer.keep_awake.release()
    with contextlib.suppress(OSError):
        paths.reserve.unlink()
    observer.store.retry()
    observer.store.close()
