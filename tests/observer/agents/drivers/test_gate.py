"""Pulse's gate in the Codex and OpenCode that it starts, beside the user's own rules."""

import asyncio
import contextlib
import json
import sqlite3

import psutil
import pytest

from support.agents import add_codex, add_opencode, next_card, prompts, start
from support.folders import make_repository, only_copy
from support.model import bash, say, use
from support.story import replies, turns_ended
from support.waiting import until

both = pytest.mark.parametrize("agent", ["codex", "opencode"])


def give_own_rules(laptop):
    """`touch forbidden` is denied and `touch asked` asks, by each agent's own settings."""
    add_opencode(laptop, permission={"bash": {"touch forbidden": "deny", "touch asked": "ask"}})
    rules = laptop.home / ".codex" / "rules"
    rules.mkdir(parents=True)
    (rules / "own.rules").write_text(
        'prefix_rule(pattern=["touch", "forbidden"], decision="forbidden")\n'
        'prefix_rule(pattern=["touch", "asked"], decision="prompt")\n'
    )


def made(laptop):
    return sorted(path.name for path in laptop.project.iterdir())


@both
async def test_a_card_names_the_loss_and_the_branch_and_the_rest_passes(laptop, model, phone, agent):
    make_repository(laptop.project)
    model.script("go", bash("git checkout -qb tidy && rm -r docs"), bash("rm notes.md"))
    await start(phone, laptop, agent, "go")
    card = await until(lambda: next((card for card in phone.cards() if card["stakes"]), None))
    assert ([stake["part"] for stake in card["stakes"]], laptop.sessions()[0]["branch"]) == (
        ["rm notes.md"],
        "tidy",
    )


@both
async def test_the_gate_adds_to_the_users_own_rules(laptop, model, phone, agent):
    give_own_rules(laptop)
    only_copy(laptop.project / "build")
    laptop.paths.rules.write_text('[[rule]]\naction = "deny"\ncommand = "mkdir"\n')
    commands = ["touch free", "touch forbidden", "mkdir ruled", "touch asked", "rm -rf build"]
    model.script("go", *map(bash, commands), bash(f"{laptop.program} gate off"))
    await start(phone, laptop, agent, "go")
    asked = await next_card(phone, laptop)
    assert (asked["preview"]["body"]["text"], made(laptop)) == ("touch asked", ["build", "free"])
    await phone.decide(asked, False)
    # Codex would ask about this one too, yet one approval does.
    held = await next_card(phone, laptop, after=asked)
    assert (held["preview"]["body"]["text"], held["risk"]) == ("rm -rf build", "destructive")
    await phone.decide(held, True)
    own = await next_card(phone, laptop, after=held)
    assert "gate off" in own["preview"]["body"]["text"]
    await phone.decide(own, True)
    assert await turns_ended(laptop, 1) == ["done"]
    assert made(laptop) == ["free"]
    assert model.has_read("rule in Pulse forbids")
    assert laptop.events(kind="tool_result")[-1]["status"] == "error"
    assert phone.state("machine")["gate"] == "risky"


@both
async def test_a_subagent_is_gated_and_a_question_is_a_card(laptop, model, phone, agent):
    options = [{"label": "Red", "description": "warm"}, {"label": "Blue", "description": "cool"}]
    question = {"id": "colour", "question": "Which?", "header": "Colour", "options": options}
    if agent == "codex":
        ask = {**use("request_user_input", questions=[question]), "namespace": "message_user"}
        delegate = {**use("spawn_agent", message="clean"), "namespace": "multi_agent_v1"}
    else:
        ask = use("question", questions=[question])
        delegate = use("subagent", agent="general", description="Cleans", prompt="clean")
    only_copy(laptop.project / "build")
    model.script("go", ask, delegate)
    model.script("clean", bash("rm -rf build"), say("Left it."))
    await start(phone, laptop, agent, "go")
    card = await next_card(phone, laptop)
    assert [option["label"] for option in card["questions"][0]["options"]] == ["Red", "Blue"]
    await phone.decide(card, True, answers=["Blue"])
    held = await next_card(phone, laptop, after=card)
    assert (bool(held["subagent"]), held["risk"]) == (True, "destructive")
    await phone.decide(held, False)
    await laptop.session_in("idle")
    assert (made(laptop), replies(laptop, subagent=True), prompts(laptop)) == (
        ["build"],
        ["Left it."],
        ["go"],
    )
    assert model.has_read("Blue")


@both
async def test_silence_or_a_killed_driver_runs_nothing(scratch, model, agent):
    model.script("go", bash("touch first"), bash("touch second"), [asyncio.Event()])
    await scratch.up(env={"SIDECAR_APPROVAL_TIMEOUT": "2"})
    scratch.paths.rules.write_text('[[rule]]\naction = "wait"\ncommand = "touch"\n')
    await scratch.pulse("run", "--agent", agent, "--detach", "go")
    await until(lambda: len(scratch.events(kind="tool_call")) == 2, explain=scratch.events)
    [driver] = set(scratch.processes("drivers.host")) - set(scratch.processes("pipe_worker"))
    driver.kill()
    # The first card expired, and that still blocks the session.
    assert "signal 9" in (await scratch.session_in("blocked"))["detail"]
    await until(lambda: not scratch.processes(str(scratch.bin)), explain=scratch.processes)
    assert model.has_read("nobody approved")
    assert (made(scratch), scratch.pending()) == ([], [])
    if agent == "opencode":
        # Its service would take up a turn that its database still marks as running.
        await until(
            lambda: "was cancelled" in json.dumps(scratch.events(kind="notice")), explain=scratch.events
        )
        [database] = scratch.home.glob(".local/share/opencode/*.db")
        with contextlib.closing(sqlite3.connect(database)) as db:
            assert db.execute("SELECT time_suspended FROM session_v2").fetchall() == [(None,)]


async def add_own_codex_hook(laptop, command):
    """Trusted, as the terminal's dialog would do it."""
    with open(laptop.home / ".codex" / "config.toml", "a", buffering=1) as settings:
        settings.write(f'[[hooks.PreToolUse]]\nhooks = [{{type = "command", command = "{command}"}}]\n')
        server = await laptop.spawn("codex", "app-server", stdin=asyncio.subprocess.PIPE)
        hello = {"clientInfo": {"name": "test", "version": "0"}}
        for method, params in (("initialize", hello), ("hooks/list", {})):
            server.stdin.write(
                json.dumps({"id": method, "method": method, "params": params}).encode() + b"\n"
            )
            while (reply := json.loads(await server.stdout.readline())).get("id") != method:
                pass
        server.stdin.close()
        [hook] = reply["result"]["data"][0]["hooks"]
        settings.write(f'[hooks.state."{hook["key"]}"]\ntrusted_hash = "{hook["currentHash"]}"\n')


async def test_codex_keeps_its_sandbox_its_hooks_and_its_list_of_trusted_folders(laptop, model, phone):
    add_codex(laptop, 'sandbox_mode = "workspace-write"', trusted=False)
    settings = laptop.home / ".codex" / "config.toml"
    await add_own_codex_hook(laptop, "grep -q hooked && echo Own hook says no >&2 && exit 2; exit 0")
    before = settings.read_text()
    outside = laptop.home / "outside"
    model.script(
        "go",
        bash("touch hooked"),
        bash(f"touch {outside}", sandbox_permissions="require_escalated", justification="I must"),
    )
    await start(phone, laptop, "codex", "go", gate="off")
    card = await next_card(phone, laptop)
    assert card["preview"]["flags"] == [
        "Codex says: I must",
        "Once approved, Codex may run it outside its sandbox",
    ]
    await phone.decide(card, False)
    assert await turns_ended(laptop, 1) == ["done"]
    assert (outside.exists(), settings.read_text()) == (False, before)
    assert model.has_read("Own hook says no")


async def test_a_killed_hook_blocks_the_call(laptop, model, phone):
    model.script("go", bash("touch first"), bash("touch second"))
    await start(phone, laptop, "codex", "go", gate="all")
    card = await next_card(phone, laptop)
    [hook] = laptop.processes("hook.py", named="python.*")
    hook.kill()
    assert (await phone.outcome(card))["status"] == "withdrawn"
    assert (await phone.card())["preview"]["body"]["text"] == "touch second"
    [shell] = laptop.processes("hook.py", named="sh")
    [hook] = shell.children()
    shell.kill()
    with contextlib.suppress(psutil.NoSuchProcess):
        hook.kill()
    await turns_ended(laptop, 1)
    await laptop.no_cards()
    assert made(laptop) == []


async def test_opencode_changes_model_and_stops_at_its_budget(laptop, model, phone):
    model.script("spend", *[bash("echo spent >> log")] * 9)
    await start(phone, laptop, "opencode", "spend", model="fake/other", max_budget_usd=0.04)
    assert await turns_ended(laptop, 1) == ["stopped"]
    assert "budget of $0.04" in laptop.sessions()[0]["detail"]
    assert len((laptop.project / "log").read_text().split()) <= 3
    assert model.requests[-1]["model"] == "other"
