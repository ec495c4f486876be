"""A user of the released Pulse upgrades in place, with work under way. `released/1` holds that release's wheel."""

import contextlib
import json
import sqlite3

import pytest
from playwright.async_api import expect

from support.agents import add_codex
from support.any_model import AnyModel
from support.browser import button, card, conversation, fully_loaded, open_session, paired_page
from support.laptop import ROOT, is_gone
from support.model import bash, say
from support.releases import WHEELS, install, run_from
from support.story import turns_ended
from support.waiting import until


@pytest.fixture
async def model():
    async with AnyModel() as model:
        yield model


def only_fields_of(old, new):
    """A later version may add fields."""
    if isinstance(old, list) and len(old) == len(new):
        return list(map(only_fields_of, old, new))
    return {name: only_fields_of(old[name], new[name]) for name in old} if isinstance(old, dict) else new


@pytest.mark.parametrize("wheel", WHEELS, ids=lambda path: path.parent.name)
async def test_history_audit_pairing_outbox_and_running_workers_are_kept(scratch, model, browser, wheel):
    laptop, site = scratch, scratch.root / "site"
    run_from(laptop, site)
    add_codex(laptop)
    install(site, wheel)
    await laptop.up()
    page = await paired_page(browser, laptop)
    await fully_loaded(page)

    model.script("old task", bash("touch old"), say("The old task is done."))
    model.script("sent offline", say("Got it."))
    finished = laptop.claude("old task")
    await button(card(page, "touch old"), "Approve").click()
    await finished
    old = (await laptop.session_in("ended"))["id"]
    running = {}
    for agent in ("claude", "codex"):
        model.script(f"{agent} task", bash(f"echo once >> {agent}"), say("Done after the upgrade."))
        started = await laptop.pulse("run", "--detach", "--agent", agent, "--gate", "all", f"{agent} task")
        running[agent] = started.out.strip()
        await expect(card(page, f">> {agent}")).to_be_visible()
    workers, history = laptop.processes("pipe_worker"), laptop.events(old)
    audit = (await laptop.pulse("audit", "--json")).out

    await open_session(page, "old task")
    await expect(conversation(page)).to_contain_text("The old task is done.")
    await page.context.set_offline(True)
    await laptop.kill("relay")
    await page.get_by_role("textbox", name="Message").fill("sent offline")
    await button(page, "Send").click()
    await expect(page.get_by_role("textbox", name="Message")).to_be_empty()
    await expect(page.get_by_text("sent offline")).to_be_visible()
    # The new app must find the message in what the old one stored.
    await page.evaluate("navigator.serviceWorker.ready.then((worker) => worker.unregister())")
    await page.goto("about:blank")

    install(site)
    assert "pair again" not in (await laptop.up()).out
    assert laptop.health()["devices"] == 1
    assert list(map(only_fields_of, history, laptop.events(old))) == history
    lines = (audit, (await laptop.pulse("audit", "--json")).out)
    before, after = ([json.loads(line) for line in each.splitlines()] for each in lines)
    assert only_fields_of(before, after) == before
    with contextlib.closing(
        sqlite3.connect(laptop.paths.state / f"journal.format-{wheel.parent.name}.db")
    ) as backup:
        assert backup.execute("SELECT count(*) FROM sessions").fetchone() == (3,)

    await page.context.set_offline(False)
    await page.goto(laptop.url)
    [script] = (ROOT / "commander" / "dist" / "assets").glob("index-*.js")
    assert script.name in await page.content()
    for agent, session in running.items():
        await button(card(page, f">> {agent}"), "Approve").click()
        assert await turns_ended(laptop, 1, session) == ["done"]
        assert (laptop.project / agent).read_text() == "once\n"
    assert (len(workers), any(map(is_gone, workers))) == (2, False)
    await until(lambda: [mail["status"] for mail in laptop.events(old, "mail")] == ["queued", "delivered"])
    assert "Warning" not in (await laptop.pulse("status")).out
