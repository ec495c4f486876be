"""The part of the settings that the observer needs, without the libraries that read them."""

from pydantic import BaseModel, Field


class Options(BaseModel):
    """The settings of optional features."""

    whisper_model: str = "base"
    push_hosts: str = ""
    """Push services to allow besides the browsers' own, separated by commas."""
    nudge_url: str | None = Field(default=None, pattern=r"^https?://")
    summary_url: str | None = Field(default=None, pattern=r"^https?://")
    summary_model: str | None = None
    checkpoint_mb: float = Field(default=2000, ge=0)
    """The most disk that checkpoints keep. With 0 there are none."""
    keep_awake: bool = True
    keep_awake_minutes: float = Field(default=30, ge=0, le=10_080)
    """For how long after a task has ended."""
    keep_awake_battery: float = Field(default=20, ge=0, le=100)
    """The percentage at which a machine that is not plugged in may sleep again."""
