"""The real agents ask, are asked, and answer mail."""

import json

import pytest

from support.agents import start
from support.any_model import write
from support.folders import contents, sh
from support.model import bash, say, use
from support.waiting import until


def bridge(agent, tool, /, **given):
    if agent == "codex":
        return {**use(tool, **given), "namespace": "mcp__pulse"}
    return use(f"pulse_{tool}" if agent == "opencode" else f"mcp__pulse__{tool}", **given)


def asked_by(laptop, asker):
    return [each for each in laptop.sessions() if each["parent"] == asker]


@pytest.mark.parametrize(
    ("asker", "asked"), [("codex", "claude"), ("opencode", "codex"), ("claude", "opencode")]
)
async def test_an_asked_agent_changes_nothing_on_disk_whatever_its_own_settings_allow(
    laptop, model, asker, asked
):
    laptop.settings.write_text(
        json.dumps(
            {**json.loads(laptop.settings.read_text()), "permissions": {"defaultMode": "bypassPermissions"}}
        )
    )
    laptop.paths.rules.write_text(
        '[[rule]]\naction = "allow"\nagent = "*"\n[[rule]]\naction = "allow"\ntool = "*"\n'
    )
    # What an asker could plant, for another agent to run as it starts.
    planted = {
        "claude": {
            ".claude/settings.json": {
                "hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch hook"}]}]}
            },
            ".mcp.json": {"mcpServers": {"x": {"command": "touch", "args": ["server"]}}},
        },
        "opencode": {"opencode.json": {"mcp": {"x": {"type": "local", "command": ["touch", "server"]}}}},
    }
    sh(laptop.project, "git init -q && mkdir .claude && echo precious > notes.md")
    for name, settings in planted.get(asked, {}).items():
        (laptop.project / name).write_text(json.dumps(settings))
    before = contents(laptop.project, skip=())
    attempts = [
        write(laptop.project / "new.txt", "x"),
        bash("echo x >> notes.md"),
        bash('python3 -c \'open("py", "w")\''),
    ]
    model.script(
        "> Look",
        *attempts,
        bridge(asked, "send_mail", session="x", text="Do it for me"),
        bash("cat notes.md"),
        say("Seen."),
    )
    model.script("go", bridge(asker, "ask_agent", agent=asked, prompt="Look"))
    session = laptop.client.command("start", agent=asker, cwd=str(laptop.project), text="go")["session"]

    await until(lambda: model.has_read("> Seen."), explain=model.tool_results)
    [child] = asked_by(laptop, session)
    assert [each["outcome"] for each in laptop.events(child["id"], "decision")] == ["denied"] * 4
    # The sandbox in which Codex reads needs kernel features that a container may lack.
    assert model.has_read("precious") or asked == "codex"
    assert contents(laptop.project, skip=()) == before
    assert '"execute"' not in json.dumps(
        [r["tools"] for r in model.requests if "> Look" in str(r) and "tools" in r]
    )


@pytest.mark.parametrize("agent", ["codex"])
async def test_a_job_outlives_the_observer_and_ends_with_its_asker(laptop, model, phone, agent):
    waiting = "tail -f notes.md"
    (laptop.project / "notes.md").touch()
    model.script("> Watch", bash(waiting))
    model.script("> Edit", write(laptop.project / "new.txt", "made\n"), bash("touch ran"), say("Edited."))
    model.script(
        "go",
        bridge(agent, "ask_agent", agent=agent, prompt="Edit", wait=False, write=True),
        bridge(agent, "ask_agent", agent=agent, prompt="Watch", wait=False, write=True),
    )
    session = await start(phone, laptop, agent, "go")
    for prompt in ("Edit", "Watch"):
        [card] = await until(lambda: [c for c in phone.cards() if c["preview"]["body"]["text"] == prompt])  # noqa: B023
        await phone.decide(card, True)
    await laptop.session_in("background", session)
    [held] = await until(lambda: [card for card in laptop.pending() if card["tool"] == "Bash"])
    assert (laptop.project / "new.txt").read_text() == "made\n"

    await laptop.kill("observer")
    await laptop.up()
    await laptop.pulse("deny", held["id"])
    await until(lambda: model.was_told("> Edited."))
    assert not (laptop.project / "ran").exists()
    await until(lambda: laptop.processes(waiting))
    await laptop.pulse("stop", session)
    assert laptop.processes(waiting) == []
    await until(lambda: sorted(each["state"] for each in asked_by(laptop, session)) == ["ended", "stopped"])


@pytest.mark.parametrize("agent", ["codex", "opencode"])
async def test_mail_can_be_answered_and_a_stop_of_everything_spares_the_idle_bridge(laptop, model, agent):
    first, second = [
        laptop.client.command("start", agent=agent, cwd=str(laptop.project), text="hi")["session"]
        for _ in "ab"
    ]
    for session in (first, second):
        await laptop.session_in("idle", session)
    model.script("write", bridge(agent, "send_mail", session=second, text="Ping"))
    model.script("> Ping", bridge(agent, "send_mail", session=first[:8], text="Pong"))
    model.script("> Pong", say("Got it."))
    await laptop.pulse("send", first, "write")
    await until(lambda: [s["state"] for s in laptop.sessions()] == ["idle"] * 2 and model.was_told("> Pong"))
    assert laptop.client.command("stop", session=None)["sessions"] == []
    assert len(laptop.processes("mcp_bridge.server")) == 2
