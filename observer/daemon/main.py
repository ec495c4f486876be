"""The observer's process: `observer.daemon.main STATE_FOLDER CONFIG_FOLDER`."""

import contextlib
import gc
import os
import sys
from collections.abc import Iterator
from pathlib import Path

from observer.system import locks, spawn, user_service
from observer.system.paths import Paths


@contextlib.contextmanager
def _importing_lightly() -> Iterator[None]:
    # Socket.IO imports these if it can, at the cost of 15 MB, for transports that the observer never uses.
    unused = dict.fromkeys(("redis", "requests", "websocket"))
    sys.modules.update(unused)  # type: ignore[arg-type]
    environment = dict(os.environ)
    os.environ.update(spawn.LIGHT_AIOHTTP)
    gc.disable()
    yield
    gc.freeze()
    gc.enable()
    for name in spawn.LIGHT_AIOHTTP:
        del os.environ[name]
    os.environ.update(environment)
    for name in unused:
        del sys.modules[name]


def main() -> None:
    paths = Paths(Path(sys.argv[1]), Path(sys.argv[2]))
    if not paths.state.is_dir():
        return
    os.chdir(paths.state)
    with contextlib.suppress(OSError):
        paths.reserve.unlink()
    # Several hooks may start an observer at once. The losers leave before the slow imports.
    lock = locks.claim(paths.state, "observer")
    if lock is None or not paths.marker.exists():
        return
    # Its agents end by themselves. An orderly exit would write to whatever folder has taken the old one's place.
    locks.exit_when_lost(lock)
    user_service.refresh_ssh_agent()
    with _importing_lightly():
        from observer.daemon import app
    app.run(paths)
