"""The local relay's process: `observer.relay_process STATE_FOLDER CONFIG_FOLDER`."""

import sys
from pathlib import Path

from pydantic import SecretStr

from observer.launch import Launch
from observer.system import locks
from observer.system.paths import Paths
from relay.main import run_relay
from relay.protocol.errors import PulseError
from relay.settings import RelaySettings


def _run(paths: Paths) -> None:
    lock = locks.claim(paths.state, "relay")
    # Looked at under the lock: `pulse down` or `pulse up --relay` may have run while this process was starting.
    if lock is None or not paths.marker.exists() or (launch := Launch.read(paths)).way_in == "relay":
        return
    locks.exit_when_lost(lock)
    # Not from the environment: a developer's shell often holds the HOST or REDIS_URL of some other project.
    settings = RelaySettings.model_construct(
        host=launch.host,
        port=launch.port,
        auth_token=SecretStr(launch.token),
        public_url=launch.app_url,
        allowed_origins=launch.allowed_origins,
    )
    run_relay(settings, lambda: locks.mark_ready(paths.state, "relay"))


def main() -> None:
    paths = Paths(Path(sys.argv[1]), Path(sys.argv[2]))
    try:
        _run(paths)
    except PulseError as error:
        sys.exit(error.message)
    except OSError as error:
        sys.exit(f"The relay cannot use its files in {paths.state}: {error.strerror}")
