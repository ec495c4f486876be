"""The shell alias that runs `claude` under `pulse term`."""

import shlex
import shutil

import pytest

from observer.cli.desk import opens_conversation
from support.desk import Terminal
from support.waiting import until

BASH = {"SHELL": "/bin/bash"}
OFFER = "Add it to"


@pytest.mark.parametrize(
    ("line", "opens"),
    [
        ("", True),
        ("--model opus 'fix the test'", True),
        ("-c", False),
        ("--resume 1234", False),
        ("--permission-mode plan", True),
        ("-p hello", False),
        ("-cp 'go on'", False),
        ("--model opus --print", False),
        ("--version", False),
        ("--bg 'fix it'", False),
        ("mcp list", False),
        ("--verbose mcp list", False),
        ("some-future-subcommand", False),
    ],
)
def test_only_a_conversation_in_this_terminal_is_wrapped(line, opens):
    assert opens_conversation(shlex.split(line)) == opens


async def test_it_wraps_a_conversation_and_nothing_else(scratch):
    startup = scratch.home / ".bashrc"
    startup.write_text("PS1='ready> '")
    for _ in range(2):
        await scratch.up("--alias", env=BASH)
    assert len(startup.read_text().splitlines()) == 2
    async with Terminal(scratch, shutil.which("bash")) as shell:
        shell.press("claude -p 'say it'; claude hi\\ there | cat; claude mcp list; echo status-$?\r")
        await shell.shows("status-0")
        assert (shell.text().count("Done."), "Connected" in shell.text()) == (2, True)
        assert {each["origin"] for each in scratch.sessions()} == {"observed"}

        shell.press("claude --permission-mode plan\r")
        await shell.shows("plan mode on")
        [wrapped] = [each for each in scratch.sessions() if each["origin"] == "terminal"]
        await scratch.pulse("send", wrapped["id"], "/exit")
        await until(lambda: not scratch.processes("terminal_worker"))

        await scratch.pulse("down")
        shutil.rmtree(scratch.paths.state)
        shell.press("claude --permission-mode manual\r")
        await shell.shows("manual mode on")
        assert not scratch.processes("terminal_worker")
    await scratch.pulse("install", "--remove")
    assert startup.read_text() == "PS1='ready> '\n"


async def test_up_offers_it_once_and_not_in_tmux(laptop, phone):
    async def up(answer=None, **env):
        async with Terminal(laptop, laptop.program, "up", rows=80, env=BASH | env) as desk:
            if answer:
                await desk.shows(OFFER)
                desk.press(answer)
            assert await desk.exit_status() == 0

    await up(TMUX="/nowhere,1,0")
    await up("\r")
    await up()
    assert not (laptop.home / ".bashrc").exists()
    laptop.paths.alias.unlink()
    await up("y\r")
    assert "alias.sh" in (laptop.home / ".bashrc").read_text()
    await laptop.up("--no-alias", env=BASH)
    assert (laptop.home / ".bashrc").read_text() == ""


async def test_a_claude_of_the_users_own_is_left_alone(laptop):
    startup, own = laptop.home / ".zshrc", "alias claude='claude --model opus'\n"
    startup.write_text(own)
    assert "has a `claude` of its own" in (await laptop.up("--alias", env={"SHELL": "/bin/zsh"})).out
    assert startup.read_text() == own
    assert "only to bash, zsh or fish" in (await laptop.up("--alias", env={"SHELL": "/bin/tcsh"})).out
