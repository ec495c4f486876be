"""Commands about devices and the machine's name, and the files that a device uploads."""

import asyncio
from asyncio.subprocess import PIPE
from importlib.util import find_spec

from observer.commands.dispatch import Deferred, Sender
from observer.devices.keyring import Device, Keyring
from observer.devices.notifier import Notifier
from observer.devices.passkeys import Passkeys
from observer.system import spawn
from observer.system.tasks import Tasks, run_query
from observer.system.uploads import Uploads
from observer.workers.manager import Workers
from relay.protocol import commands, results
from relay.protocol.devices import Challenge, Devices, DeviceStatus, PairedDevice
from relay.protocol.errors import PulseError

TRANSCRIBE_SECONDS = 55


def status_of(device: Device) -> DeviceStatus:
    return DeviceStatus(
        passkey=device.passkey is not None,
        switches=device.subscription.switches if device.subscription else None,
        pushed_at=device.pushed_at,
        push_problem=device.push_problem,
    )


def listed(keyring: Keyring) -> Devices:
    current = keyring.current_devices
    return Devices(
        devices=[
            PairedDevice(
                **device.model_dump(include={"id", "name", "paired_at", "seen_at"}),
                **status_of(device).model_dump(),
                earlier_address=None if device in current else device.addresses[-1],
            )
            for device in keyring.keys.devices.values()
        ]
    )


class DeviceCommands:
    def __init__(self, keyring: Keyring, passkeys: Passkeys, notifier: Notifier) -> None:
        self._keyring = keyring
        self._passkeys = passkeys
        self._notifier = notifier

    def _own(self, sender: Sender) -> Device:
        if sender.device is None:
            raise PulseError("forbidden", "Only a paired device can send this")
        return self._keyring.device(sender.device)

    def hello(self, _: commands.Hello, sender: Sender) -> results.Welcome:
        self._own(sender)
        return results.Welcome(content_key=self._keyring.keys.content_key, epoch=self._keyring.keys.epoch)

    def unpair(self, _: commands.Unpair, sender: Sender) -> results.Done:
        self._keyring.revoke(self._own(sender).id)
        return results.Done()

    def status(self, _: commands.GetDevice, sender: Sender) -> DeviceStatus:
        return status_of(self._own(sender))

    def list(self, _: commands.ListDevices, __: Sender) -> Devices:
        return listed(self._keyring)

    def rename(self, command: commands.RenameDevice, _: Sender) -> results.Done:
        self._keyring.rename(command.device, command.name)
        return results.Done()

    def revoke(self, command: commands.RevokeDevice, _: Sender) -> results.Done:
        self._keyring.revoke(command.device)
        return results.Done()

    def rename_machine(self, command: commands.RenameMachine, _: Sender) -> results.Done:
        self._keyring.rename_machine(command.name)
        return results.Done()

    def subscribe(self, command: commands.Subscribe, sender: Sender) -> DeviceStatus:
        if command.subscription:
            self._notifier.pusher.check_endpoint(command.subscription.endpoint)
        self._keyring.update(self._own(sender).id, subscription=command.subscription, push_problem="")
        return status_of(self._own(sender))

    def test_push(self, _: commands.TestPush, sender: Sender) -> Deferred:
        def status() -> DeviceStatus:
            nobody = DeviceStatus(passkey=False, switches=None, pushed_at=None, push_problem="")
            return status_of(self._own(sender)) if sender.device else nobody

        async def push() -> DeviceStatus:
            await self._notifier.test(sender.device)
            return status()

        return Deferred(push, status())

    def begin_passkey(self, command: commands.BeginPasskey, sender: Sender) -> Challenge:
        return self._passkeys.challenge(self._own(sender), command)

    def set_passkey(self, command: commands.SetPasskey, sender: Sender) -> DeviceStatus:
        if command.attestation:
            self._passkeys.add(self._own(sender), command.attestation)
        else:
            self._keyring.update(self._own(sender).id, passkey=None)
        return status_of(self._own(sender))


class UploadCommands:
    def __init__(self, uploads: Uploads, workers: Workers, tasks: Tasks, speech_model: str) -> None:
        self._uploads = uploads
        self._workers = workers
        self._tasks = tasks
        self._speech_model = speech_model
        self.transcribes = find_spec("faster_whisper") is not None

    async def upload(self, command: commands.Upload, _: Sender) -> results.Done:
        await run_query(self._uploads.add, command)
        return results.Done()

    async def transcribe(self, command: commands.Transcribe, _: Sender) -> results.Transcribed:
        if not self.transcribes:
            raise PulseError(
                "not_found", "This laptop cannot transcribe. Install Pulse with its `voice` extra"
            )
        recording, _media_type = await asyncio.to_thread(self._uploads.find, command.upload, "audio")
        argv = spawn.command("observer.system.transcribe", str(recording), self._speech_model)
        process = await asyncio.create_subprocess_exec(
            *argv, env=self._workers.environment, stdout=PIPE, stderr=PIPE
        )
        # Left running after the timeout, so that a first download of the model is not wasted.
        done, _running = await asyncio.wait(
            [self._tasks.start(process.communicate())], timeout=TRANSCRIBE_SECONDS
        )
        if not done:
            raise PulseError(
                "failed", "Transcribing is slow the first time, as it downloads a model. Try again"
            )
        words, errors = done.pop().result()
        if process.returncode:
            cause = errors.decode(errors="replace").strip().rpartition("\n")[2]
            raise PulseError("failed", f"The recording could not be transcribed: {cause[:300]}")
        return results.Transcribed(text=words.decode())
