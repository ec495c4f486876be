"""`up`, `down`, `status`, `doctor` and `demo`, as a new user meets them."""

import json
import signal

from support.desk import Terminal
from support.waiting import until


async def test_before_the_first_run_every_command_says_what_to_do(scratch):
    assert (await scratch.pulse("status", "--json")).json["observer"] == {"pid": None}
    assert "Pulse is off" in (await scratch.pulse("down")).out
    for command in ("sessions", "pending", "pair", "demo", "doctor"):
        ran = await scratch.pulse(command, check=False)
        assert (ran.code, "`pulse up`" in ran.out + ran.err) == (1, True), ran
    assert (ran.out.count("FAIL"), "pulse install" in ran.out) == (1, False)
    assert not scratch.settings.exists()


async def test_up_shows_a_code_and_starts_only_what_is_missing(scratch):
    first = await scratch.up()
    assert ("█" in first.out, f"{scratch.app_url}/#pair=1." in first.out) == (True, True)
    before = (await scratch.pulse("status", "--json")).json
    assert (before["relay"]["url"], before["relay"]["connected"]) == (scratch.url, True)
    assert "FAIL" not in (await scratch.pulse("doctor")).out

    await scratch.begin_outage()
    await until(lambda: not scratch.client.request("GET", "/health")["relay"]["connected"])
    assert "FAIL  Relay" in (await scratch.pulse("doctor", check=False)).out
    assert "Installed" not in (await scratch.pulse("up")).out
    after = (await scratch.pulse("status", "--json")).json
    assert (after["observer"], after["relay"]["connected"]) == (before["observer"], True)
    assert after["relay"]["pid"] != before["relay"]["pid"]

    await scratch.pulse("install", "--remove")
    assert "Run `pulse install`" in (await scratch.pulse("doctor", check=False)).out
    await scratch.pulse("down")
    assert not scratch.processes()


async def test_the_demo_obeys_its_cards_names_a_loss_can_be_undone_and_leaves_nothing(laptop, phone):
    async with Terminal(laptop, laptop.program, "demo", "--fast", columns=200) as demo:
        kinds = []
        while await until(lambda: phone.cards() or "Ctrl-C" in demo.text(), explain=demo.text) is not True:
            [card] = phone.cards()
            kinds.append(card["kind"] if card["kind"] != "tool" else card["risk"])
            is_wanted = card["preview"]["body"]["text"] != "npm test"
            await phone.decide(card, is_wanted, answers=["20"] * len(card["questions"]))
            await until(lambda card=card: card not in phone.cards())
        assert kinds == ["question", "plan", "changing", "changing", "destructive"]
        assert "2 exist nowhere else" in card["reason"]

        played = card["session"]
        [source] = (laptop.root / "tmp").glob("pulse-demo-*/acme/lighthouse/src")
        await laptop.session_in("ended", played)
        await laptop.pulse("undo", played, "--yes")
        assert "admin pages" in (source / "legacy/NOTES.md").read_text()
        assert "guard" not in (source / "server.ts").read_text()
        await laptop.pulse("redo", played, "--yes")
        assert sorted(each.name for each in source.iterdir()) == ["rateLimit.ts", "routes", "server.ts"]

        demo.child.kill(signal.SIGHUP)
        assert await demo.exit_status() == 0
    await until(lambda: [(s["state"], s["demo"]) for s in laptop.sessions()] == [("ended", True)] * 2)
    log = (await laptop.pulse("log", "demo")).out
    assert ("**20** attempts" in log, "| Not run |" in log) == (True, True)
    assert "edited" in [each["operation"] for each in (await laptop.pulse("diff", played, "--json")).json]
    assert (await laptop.pulse("undo", played, "--yes", check=False)).code == 1
    assert not [*laptop.project.iterdir(), *(laptop.root / "tmp").glob("pulse-demo*")]


async def test_no_timeout_can_outlast_the_hooks_own(scratch):
    ran = await scratch.up(env={"SIDECAR_APPROVAL_TIMEOUT": "86401"}, check=False)
    assert (ran.code, "SIDECAR_APPROVAL_TIMEOUT" in ran.err) == (1, True)
    await scratch.up(env={"SIDECAR_APPROVAL_TIMEOUT": "86400"})
    [gate] = json.loads(scratch.settings.read_text())["hooks"]["PreToolUse"][0]["hooks"]
    assert (gate["timeout"] > 86_400, gate["onFailure"]) == (True, "block")


async def test_text_that_looks_like_options_or_shell_stays_text(laptop, model):
    task, rules = "--version; $(touch pwned)", "--model=haiku `touch pwned`"
    await laptop.pulse("run", "--system-prompt", rules, "--", task)
    request = json.dumps(model.requests[-1])
    assert (task in request, rules in request, "haiku" in model.requests[-1]["model"]) == (True, True, False)
    assert "not valid" in (await laptop.pulse("run", "--model=--help", "hi", check=False)).err
    assert "not valid" in (await laptop.pulse("log", "../*", check=False)).err
    assert not list(laptop.project.iterdir())
