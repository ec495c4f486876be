"""The relay on this machine, as `pulse up` and the observer both start and check it. It all blocks."""

import contextlib
import errno
import http.client
import os
import socket
import subprocess
from collections.abc import Mapping

from observer.launch import Launch
from observer.system import spawn
from observer.system.paths import Paths
from relay.protocol.errors import PulseError

MODULE = "observer.relay_process"
ANSWER_SECONDS = 3


def detach(paths: Paths, environment: Mapping[str, str]) -> "subprocess.Popen[bytes]":
    argv = spawn.command(MODULE, str(paths.state), str(paths.config))
    return spawn.detach(argv, paths.log("relay"), {**environment, **spawn.LIGHT_AIOHTTP})


def _check_ipv6(port: int) -> None:
    """A browser looks for `localhost` at ::1 first, and would give the pairing link to whatever listens there."""
    try:
        socket.create_server(("::1", port), family=socket.AF_INET6).close()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise


def check_port(launch: Launch) -> None:
    try:
        socket.create_server((launch.host, launch.port)).close()
        if launch.way_in == "loopback":
            _check_ipv6(launch.port)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else error
        raise PulseError(
            "failed", f"Cannot listen on port {launch.port}: {cause}. Choose another with `pulse up --port N`"
        ) from None


def answers(launch: Launch) -> bool:
    connection = http.client.HTTPConnection("127.0.0.1", launch.port, timeout=ANSWER_SECONDS)
    with contextlib.closing(connection), contextlib.suppress(OSError, http.client.HTTPException):
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False
