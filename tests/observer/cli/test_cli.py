"""`up`, `down`, `status`, `doctor` and `demo`, as a new user meets them."""

import asyncio
import json

from support.waiting import until


async def test_before_the_first_run_every_command_says_what_to_do(scratch):
    assert (await scratch.pulse("status", "--json")).json["observer"] == {"pid": None}
    assert "Pulse is off" in (await scratch.pulse("down")).out
    for command in ("sessions", "pending", "pair", "demo", "doctor"):
        ran = await scratch.pulse(command, check=False)
        assert (ran.code, "`pulse up`" in ran.out + ran.err) == (1, True), ran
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


async def test_the_demo_is_labelled_obeys_its_cards_and_touches_nothing(laptop, phone):
    demo = asyncio.create_task(laptop.pulse("demo", "--fast"))
    kinds = []
    while await until(lambda: phone.cards() or demo.done()) is not True:
        [card] = phone.cards()
        kinds.append(card["kind"] if card["kind"] != "tool" else card["risk"])
        await phone.decide(card, card["risk"] != "destructive", answers=["20"] * len(card["questions"]))
        await until(lambda card=card: card not in phone.cards())
    assert kinds == ["question", "plan", "changing", "changing", "destructive"]
    await until(lambda: [(s["state"], s["demo"]) for s in laptop.sessions()] == [("ended", True)] * 2)
    log = (await laptop.pulse("log", "demo")).out
    assert ("**20** attempts" in log, "| Kept |" in log) == (True, True)
    [played] = [each["id"] for each in laptop.sessions() if each["id"].startswith("demo-")]
    assert "edited" in [each["operation"] for each in (await laptop.pulse("diff", played, "--json")).json]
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
