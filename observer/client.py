"""A client of the observer's socket. It imports little, so that the CLI starts quickly."""

import contextlib
import http.client
import json
import socket
from collections.abc import Callable, Iterator
from typing import Any

from observer.system.paths import SOCKET, Paths
from relay.protocol.errors import PulseError


class Client:
    def __init__(self, paths: Paths, timeout: float | None = 30) -> None:
        self._paths = paths
        self._timeout = timeout

    @contextlib.contextmanager
    def _exchange(
        self, method: str, path: str, body: object
    ) -> Iterator[tuple[socket.socket, http.client.HTTPResponse]]:
        connection = http.client.HTTPConnection("localhost")
        connection.sock = link = socket.socket(socket.AF_UNIX)
        link.settimeout(self._timeout)
        try:
            with contextlib.chdir(self._paths.state):
                link.connect(SOCKET)
            connection.request(method, path, None if body is None else json.dumps(body).encode())
            if (response := connection.getresponse()).status != 200:
                raise PulseError(**json.load(response)["error"])
            yield link, response
        except TimeoutError:
            raise PulseError(
                "busy", "The observer does not answer. Run `pulse down`, then `pulse up`"
            ) from None
        except (OSError, http.client.HTTPException):
            raise PulseError("offline", "Pulse is not running. Start it with `pulse up`") from None
        finally:
            connection.close()

    def request(self, method: str, path: str, body: object = None) -> Any:
        with self._exchange(method, path, body) as (_, response):
            return json.loads(response.read().strip() or b"{}")

    def stream(self, path: str, seconds_left: Callable[[], float | None]) -> Iterator[tuple[str, Any]]:
        """The name and data of each of the observer's server-sent events. It ends only by raising."""
        with self._exchange("GET", path, None) as (link, response):
            name = ""
            while True:
                link.settimeout(seconds_left() or self._timeout)
                if not (line := response.readline()).endswith(b"\n"):
                    raise ConnectionError
                field, _, value = line.decode().partition(": ")
                if field == "event":
                    name = value.strip()
                elif field == "data":
                    yield name, json.loads(value)

    def command(self, kind: str, **fields: object) -> Any:
        return self.request("POST", "/api/command", {"type": kind, **fields})
