"""How a command that runs unattended outlasts the observer: it starts one again, as a hook would."""

import contextlib
import subprocess
import time

from observer.client import Client
from observer.system.paths import Paths
from relay.protocol.errors import PulseError

RESTART_SECONDS = 60
RETRY_SECONDS = 0.1


class Reconnector:
    def __init__(self, timeout: float | None = None) -> None:
        self._paths = Paths.find()
        self._deadline = timeout and time.monotonic() + timeout

    def seconds_left(self) -> float | None:
        """Raises TimeoutError if there are none."""
        if self._deadline is None:
            return None
        if (left := self._deadline - time.monotonic()) <= 0:
            raise TimeoutError
        return left

    def request(self, path: str, body: object) -> dict[str, object]:
        """For a request that is safe to repeat."""
        while True:
            try:
                return dict(Client(self._paths, self.seconds_left()).request("POST", path, body))
            except PulseError as error:
                self.recover(error)

    def recover(self, error: PulseError) -> None:
        """Returns once an observer answers again. Raises `error` if its cause is another, or none comes back."""
        from observer.hooks import recovery

        self.seconds_left()
        give_up_at = time.monotonic() + RESTART_SECONDS
        started: subprocess.Popen[bytes] | None = None
        while error.code == "offline" and self._paths.marker.exists() and time.monotonic() < give_up_at:
            with contextlib.suppress(PulseError):
                Client(self._paths, self.seconds_left() or RESTART_SECONDS).request("GET", "/health")
                return
            # An observer that cannot run exits with 1, and one that finds another running with 0.
            if started is None or started.poll() == 0:
                with contextlib.chdir(self._paths.state):
                    started = recovery.start_observer()
            elif started.returncode:
                break
            time.sleep(RETRY_SECONDS)
        raise error
