import pytest

from observer.risk import PathContext, Rating, rate_read, rate_write

PLACES = PathContext(
    "/home/dev/app", "/home/dev", ("/home/dev/.local/state/pulse", "/home/dev/config/settings.json")
)


def test_an_ordinary_write_is_changing():
    paths = ("/home/dev/app/a.py",)
    rating = rate_write("src/../a.py", PLACES)
    assert (rating.level, rating.reason, rating.named, rating.altered) == (
        "changing",
        "Writes a.py",
        paths,
        paths,
    )


@pytest.mark.parametrize(
    "path",
    [
        ".claude/settings.json",
        "/srv/other/.claude/settings.local.json",
        ".Claude/Settings.json",
        "../config/settings.json",
        "~/.local/state/pulse/marker",
        "~/.ssh/config",
        "~/.bashrc",
        "~/.npmrc",
        ".git/hooks/pre-push",
        ".env",
        "/etc/hosts",
    ],
)
def test_writing_settings_credentials_or_start_up_files_is_destructive(path):
    assert rate_write(path, PLACES).level == "destructive"


@pytest.mark.parametrize(
    "path",
    [".vscode/settings.json", ".claude/commands/a.md", ".npmrc", ".env.example", "~/.local/state/pulse2/a"],
)
def test_writing_a_look_alike_is_changing(path):
    assert rate_write(path, PLACES).level == "changing"


@pytest.mark.parametrize("path", ["a.py", "~/.bashrc", ".claude/settings.json", "~/.local/state/pulse2"])
def test_reading_is_read_only(path):
    rating = rate_read(path, PLACES)
    assert rating == Rating("read-only", "Only reads", named=rating.named)


@pytest.mark.parametrize(
    "path", ["~/.local/state/pulse", "../.local/state/pulse/keys", "//home/dev/.local/./state/pulse/keys"]
)
def test_reading_pulses_state_is_destructive(path):
    assert rate_read(path, PLACES).level == "destructive"
