"""An agent that is missing, untested, misconfigured or broken says why, and the others work on."""

import json
import os

import pytest

from observer.agents.acp.listing import AgentsFile
from support.agents import add_codex, next_card, start
from support.model import bash
from support.story import turns_ended
from support.waiting import until


def replace_program(laptop, name, script):
    (laptop.bin / name).unlink(missing_ok=True)
    (laptop.bin / name).write_text(f"#!/bin/sh\n{script}\n")
    (laptop.bin / name).chmod(0o755)


@pytest.mark.parametrize(("agent", "version"), [("codex", "0.170.0"), ("opencode", "3.0.0")])
async def test_an_untested_version_that_works_gets_a_warning(laptop, model, phone, agent, version):
    real = (laptop.bin / agent).readlink()
    replace_program(laptop, agent, f'[ "$1" != --version ] || exec echo {version}; exec {real} "$@"')
    model.script("make it", bash("touch made"))
    await start(phone, laptop, agent, "make it", gate="all")
    await phone.decide(await next_card(phone, laptop), True)
    assert await turns_ended(laptop, 1) == ["done"]
    [notice] = laptop.events(kind="notice")
    assert f"this is {version}. It passed Pulse's checks" in notice["text"]


async def test_an_opencode_that_loses_the_race_for_its_database_is_started_again(laptop, phone):
    real, lost = (laptop.bin / "opencode").readlink(), laptop.root / "lost"
    replace_program(laptop, "opencode", f'[ "$1" = serve ] && mkdir {lost} && exit 1; exec {real} "$@"')
    await start(phone, laptop, "opencode", "hi")
    assert (await turns_ended(laptop, 1), lost.exists()) == (["done"], True)


async def test_each_failure_is_named_and_disturbs_no_other_session(laptop, model, phone):
    model.script("make it", bash("touch made"))
    healthy = await start(phone, laptop, "codex", "make it", gate="all")
    card = await next_card(phone, laptop)

    async def refusal(agent, task="my task"):
        ran = await laptop.pulse("run", "--agent", agent, task, check=False, env={"PATH": str(laptop.bin)})
        assert ran.code == 1, ran
        return ran.err

    model.script("bad luck", "api-error")
    assert "Scripted failure" in await refusal("codex", "bad luck")
    add_codex(laptop)
    settings = laptop.home / ".codex" / "config.toml"
    settings.write_text(settings.read_text().replace("features = {", "features = { hooks = false,"))
    assert "switches hooks off" in await refusal("codex")
    replace_program(laptop, "codex", "echo codex-cli 0.98.0")
    assert "tested with Codex 0.177, and this is 0.98.0" in await refusal("codex")

    (laptop.bin / "opencode").unlink()
    assert "OpenCode was not found" in await refusal("opencode")
    (laptop.bin / "opencode").symlink_to((laptop.bin / "opencode1").readlink())
    assert "says `1.19.5`. OpenCode 1 works as an ACP agent" in await refusal("opencode")

    replace_program(laptop, "opencode1", "echo no such mode >&2; exit 3")
    assert "OpenCode 1 exited unexpectedly. no such mode" in await refusal("opencode1")

    service = laptop.home / ".local" / "state" / "opencode" / "service.json"
    service.parent.mkdir(parents=True, exist_ok=True)
    service.write_text(json.dumps({"version": "3.0.0", "url": model.url, "pid": os.getpid(), "password": ""}))
    await until(lambda: "this is 3.0.0" in " ".join(phone.state("machine")["warnings"]))

    await phone.decide(card, True)
    assert await turns_ended(laptop, 1, healthy) == ["done"]
    assert (laptop.project / "made").exists()


async def test_a_command_of_a_session_that_pulse_has_not_joined_cannot_lower_the_gate(laptop):
    for mark in ("CODEX_THREAD_ID", "OPENCODE_SESSION_ID"):
        ran = await laptop.pulse("gate", "off", env={mark: "unheard-of"}, check=False)
        assert (ran.code, "agent" in ran.err) == (1, True), ran


async def test_the_observer_loads_no_driver_until_one_is_used(scratch):
    code = "import sys, observer.daemon.app; print(*sys.modules)"
    modules = (await scratch.run(scratch.program.with_name("python"), "-c", code)).out.split()
    assert "observer.agents.drivers.adapter" in modules
    assert not {"acp", "observer.agents.codex.driver", "observer.agents.opencode.driver"} & set(modules)


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("[bad]\ncommand = []", "[bad] is not valid. `command` must not be empty"),
        ('[bad]\ncommand = "a \'b"', "No closing quotation"),
        ('[bad]\ncommand = "a"\nlable = "b"', "lable"),
        ('[codex]\ncommand = "a"', "built-in"),
        ('["My agent"]\ncommand = "a"', "lower-case"),
    ],
)
def test_a_bad_entry_costs_only_itself(tmp_path, entry, cause):
    (tmp_path / "agents.toml").write_text(f"[good]\ncommand = \"gemini --acp 'a b'\"\n{entry}")
    listing = AgentsFile(tmp_path, taken=["codex"])
    assert [(found.name, found.command) for found in listing.profiles] == [
        ("good", ["gemini", "--acp", "a b"])
    ]
    assert cause in listing.warnings()[0]


def test_a_damaged_or_changed_list_of_agents_is_a_warning(tmp_path):
    before = AgentsFile(tmp_path, taken=[])
    assert before.warnings() == []
    (tmp_path / "agents.toml").write_text("[unclosed\n")
    assert "has changed" in before.warnings()[0]
    assert "line 1" in AgentsFile(tmp_path, taken=[]).warnings()[0]
