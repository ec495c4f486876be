"""The observer's process: `observer.daemon.main STATE_FOLDER CONFIG_FOLDER`."""

import contextlib
import gc
import os
import sys
from pathlib import Path

from observer.system import locks, user_service
from observer.system.paths import Paths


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
    # Socket.IO imports these if it can, at the cost of 15 MB, for transports that the observer never uses.
    unused = dict.fromkeys(("redis", "requests", "websocket"))
    sys.modules.update(unused)  # type: ignore[arg-type]
    gc.disable()
    from observer.daemon import app

    gc.freeze()
    gc.enable()
    for name in unused:
        del sys.modules[name]
    app.run(paths)
