"""What `pulse up` decided.

The observer reads this file and no settings, so a hook that restarts it from inside a project cannot hand
it that project's environment.
"""

from typing import Literal

from pydantic import BaseModel, ValidationError

from observer.options import Options
from observer.system import atomic
from observer.system.paths import Paths
from relay.protocol.errors import PulseError

AccessMode = Literal["loopback", "lan", "tailscale", "public", "relay"]
# The user service adds this to the observer's command.
STARTED_BY_SERVICE = "--by-service"


class Launch(BaseModel):
    version: Literal[1] = 1
    way_in: AccessMode
    port: int
    app_url: str
    """What the phone opens."""
    relay_url: str
    """What the observer connects to."""
    first_address: str = ""
    """The earliest known `address`. A device whose keys name none was paired there."""
    token: str
    allowed_origins: list[str] = []
    """Other origins that serve the app, for the local relay."""
    approval_timeout: float
    retention_days: float | None
    """None while the settings leave it in doubt. Nothing is pruned then."""
    warnings: list[str] = []
    """What is wrong with the settings."""
    options: Options = Options()
    command: list[str]
    """Starts the observer."""
    environment: dict[str, str]
    """For a restart by the hook handler. It holds none of the user's secrets."""
    code: int
    """Tells one version of Pulse's code from another."""

    def model_post_init(self, _: object) -> None:
        self.first_address = self.first_address or self.address

    @property
    def host(self) -> str:
        """Where the local relay listens."""
        return "0.0.0.0" if self.way_in == "lan" else "127.0.0.1"

    @property
    def relay_apart(self) -> str | None:
        """The relay that devices use, if it is not at the app's address."""
        return self.relay_url if self.way_in == "relay" and self.relay_url != self.app_url else None

    @property
    def address(self) -> str:
        """Where devices find this machine. The relay answers to both names of the loopback address."""
        app_url = self.app_url.replace("//127.0.0.1:", "//localhost:")
        return f"{app_url} via {self.relay_apart}" if self.relay_apart else app_url

    @classmethod
    def read(cls, paths: Paths) -> "Launch":
        try:
            return cls.model_validate_json(paths.launch.read_bytes())
        except ValidationError:
            raise PulseError("failed", f"{paths.launch} is damaged. Delete it and run `pulse up`") from None

    def write(self, paths: Paths) -> None:
        atomic.write(paths.launch, self.model_dump_json(indent=2).encode())
