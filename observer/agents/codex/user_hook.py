"""The driver's end of the hook that the user has added to their own Codex. See `observer/install/codex.py`."""

import asyncio
import contextlib

from observer.agents.codex.messages import HookList, Page
from observer.agents.codex.rpc import Rpc
from observer.agents.drivers.driver import Driver
from observer.agents.drivers.protocol import Answer, ApprovalResolved, GateChanged
from observer.install.codex import is_ours
from relay.protocol.errors import PulseError


class UserHook:
    def __init__(self, driver: Driver) -> None:
        self._driver = driver
        self._waiting: dict[str, asyncio.Future[Answer]] = {}
        driver.stack.callback(self._deny_all)

    async def wait(self, key: str) -> Answer:
        """It is cancelled if Codex kills the hook."""
        self._driver.emit(GateChanged(in_force=True))
        answer = self._waiting[key] = asyncio.Future[Answer]()
        try:
            return await answer
        finally:
            # A handler that has lost its connection asks again under the same key.
            if self._waiting.get(key) is answer:
                del self._waiting[key]
                self._driver.emit(ApprovalResolved(key=key))

    def answer(self, command: Answer) -> None:
        if (waiting := self._waiting.pop(command.key, None)) and not waiting.done():
            waiting.set_result(command)

    def _deny_all(self) -> None:
        for key in list(self._waiting):
            self.answer(
                Answer(key=key, approve=False, message="Pulse lost this session while the call waited.")
            )

    async def check_trust(self, rpc: Rpc) -> None:
        """Only a call through the hook shows that it is in force. This finds that it no longer is."""
        with contextlib.suppress(PulseError):
            page = await rpc.fetch(Page[HookList], "hooks/list", cwds=[self._driver.config.cwd])
            if any(
                is_ours(hook.command or "") and hook.enabled and hook.trust_status == "trusted"
                for listed in page.data
                for hook in listed.hooks
            ):
                return
        self._driver.emit(GateChanged(in_force=False))
