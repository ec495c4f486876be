"""The observer's settings, from the environment or `.env` in Pulse's config folder."""

import io
import os
import re
from difflib import get_close_matches
from typing import TypeVar

from dotenv.parser import parse_stream
from pydantic import Field, ValidationError
from pydantic_settings import BaseSettings, SettingsConfigDict

from observer.options import Options
from observer.system.paths import Paths
from relay.protocol.errors import PulseError, describe_fault

S = TypeVar("S", bound=BaseSettings)


class ObserverSettings(BaseSettings, Options):
    model_config = SettingsConfigDict(
        env_prefix="SIDECAR_", extra="ignore", env_ignore_empty=True, env_file_encoding="utf-8-sig"
    )

    relay_url: str | None = None
    auth_token: str | None = None
    # The hooks' own timeout is a week, so Pulse always answers first.
    approval_timeout: float = Field(default=300, gt=0, le=86_400)
    retention_days: float = Field(default=30, gt=0)

    def options(self) -> Options:
        return Options.model_validate(self.model_dump())


_KEYS = [f"SIDECAR_{name.upper()}" for name in ObserverSettings.model_fields]


def load(kind: type[S], paths: Paths) -> S:
    try:
        return kind(_env_file=paths.env_file)
    except ValidationError as error:
        fault = error.errors()[0]
        name = f"{kind.model_config.get('env_prefix', '')}{fault['loc'][0]}".upper()
        raise PulseError(
            "invalid", f"{describe_fault(fault, name)}. Set it in the environment or {paths.env_file}"
        ) from None
    except UnicodeDecodeError:
        raise PulseError("invalid", f"{paths.env_file} is not UTF-8 text. Save it as UTF-8") from None


def _is_meant_for_pulse(name: str) -> bool:
    """Whether a variable of the environment, which other programs share, looks like one of the observer's."""
    has_typo_in_prefix = get_close_matches(name[:8], ["SIDECAR_"], 1, 0.7) and get_close_matches(
        name, _KEYS, 1, 0.8
    )
    return (
        name.startswith("SIDECAR")
        or name.replace("PULSE_", "SIDECAR_", 1) in _KEYS
        or bool(has_typo_in_prefix)
    )


def unknown_keys(paths: Paths) -> list[str]:
    """A warning for each setting that seems meant for the observer and has no effect."""
    found = [(name, "the environment") for name in os.environ if _is_meant_for_pulse(name.upper())]
    faults = []
    text = paths.env_file.read_text("utf-8-sig") if paths.env_file.is_file() else ""
    for line in parse_stream(io.StringIO(text)):
        name = (line.key or "").upper()
        if line.error or (name and line.value is None):
            number = line.original.line + re.split(r"\S", line.original.string)[0].count("\n")
            faults.append(f"Line {number} of {paths.env_file} is ignored, because it is not NAME=value.")
        elif _is_meant_for_pulse(name) or get_close_matches(name, _KEYS, 1, 0.75):
            found.append((name, str(paths.env_file)))
    faults += [
        f"{name} in {source} is not a setting. Did you mean {get_close_matches(name.upper(), _KEYS, 1, 0)[0]}?"
        for name, source in found
        if name.upper() not in _KEYS
    ]
    return [f"{fault} No history is deleted until you fix it and run `pulse up`." for fault in faults]
