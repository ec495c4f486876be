"""Codex, OpenCode and an ACP agent while nobody is at the desk: limits, retries, jobs, forms and subagents."""

import asyncio
import contextlib
import json
import sys
import time

import aiohttp
import pytest

from observer.agents.runner import IDLE_SECONDS
from support import form_server
from support.agents import READY, Tui, add_codex, add_opencode, next_card, start
from support.folders import only_copy
from support.model import bash, say, use
from support.phone import Phone
from support.story import replies, turns_ended
from support.waiting import until

both = pytest.mark.parametrize("agent", ["codex", "opencode"])
anywhere = pytest.mark.parametrize("where", ["started", "desk"])


@pytest.fixture
async def begin(laptop, phone, agent, where):
    """Gives a prompt, from the phone or in the agent's own terminal. Returns the session's id."""
    async with contextlib.AsyncExitStack() as stack:

        async def begin(text):
            if where == "started":
                return await start(phone, laptop, agent, text)
            begin.terminal = terminal = await stack.enter_async_context(Tui(laptop, agent))
            await terminal.shows(READY[agent])
            await terminal.prompt(text)
            return (await until(laptop.sessions, explain=terminal.text))[0]["id"]

        yield begin


def view(laptop):
    return laptop.sessions()[0]


def in_background(agent, command):
    return bash(command, **{"yield_time_ms": 300} if agent == "codex" else {"background": True})


def running(laptop, word):
    return laptop.processes(word, named="sleep")


def codex_windows(percent, resets_at):
    given = {"primary-used-percent": percent, "primary-window-minutes": 300, "primary-reset-at": resets_at}
    given |= {"secondary-used-percent": 12, "secondary-window-minutes": 10080}
    return {f"x-codex-{name}": str(value) for name, value in given.items()}


@both
@anywhere
async def test_a_usage_limit_is_a_pause_that_continues_at_its_reset(laptop, model, phone, agent, begin):
    session = await begin("hello")
    await until(lambda: replies(laptop))
    await laptop.session_in("idle")
    resets_at = int(time.time()) + 4
    model.refusal = (
        429,
        {"type": "usage_limit_reached", "message": "Usage limit reached", "resets_at": resets_at},
    )
    model.headers = codex_windows(100, resets_at)
    await phone.command("send", session=session, text="go on")
    assert (await laptop.session_in("paused"))["pause"]["resets_at"] == resets_at
    if agent == "codex":
        quotas = [
            (q["window"], q["used"], q["resets_at"]) for q in (await laptop.pulse("usage", "--json")).json
        ]
        assert quotas == [("5 hours", 1, resets_at), ("Week", 0.12, None)]
    await phone.command("continue_at_reset", session=session)
    model.refusal, model.headers = None, codex_windows(1, resets_at + 18_000)
    await laptop.kill("observer")
    await laptop.up()
    await until(lambda: model.was_told("limit has reset"))
    await laptop.session_in("idle")
    assert [event["outcome"] for event in laptop.events(kind="turn_end")][-2:] == ["paused", "done"]


@both
@pytest.mark.parametrize("where", ["desk"])
async def test_a_limit_that_came_before_pulse_joined_is_a_pause_too(scratch, model, agent, where):
    resets_at = int(time.time()) + 200_000
    model.refusal = (429, {"type": "usage_limit_reached", "message": "usage limit", "resets_at": resets_at})
    async with Tui(scratch, agent) as terminal:
        await terminal.shows(READY[agent])
        await terminal.prompt("hello")
        await terminal.shows("usage limit")
        await scratch.up()
        if agent == "opencode":
            # OpenCode names only the sessions that work, so Pulse hears of this one at its next prompt.
            await terminal.prompt("again")
        paused = await scratch.session_in("paused")
    assert 0 <= paused["pause"]["resets_at"] - resets_at <= 60


@both
@anywhere
async def test_retries_show_until_the_model_answers(laptop, model, agent, begin):
    add_codex(laptop, retries=20)
    model.refusal = (500, {"message": "Scripted overload"})
    await begin("hello")
    retry = await until(lambda: (found := view(laptop)["retry"]) and found["attempt"] >= 2 and found)
    assert (retry["limit"], bool(retry["error"])) == (20 if agent == "codex" else None, True)
    model.refusal = None
    assert await turns_ended(laptop, 1) == ["done"]
    assert view(laptop)["retry"] is None


@both
@anywhere
async def test_background_commands_are_jobs_with_output_and_a_stop_each(laptop, model, phone, agent, begin):
    waits = "until [ -e {} ]; do sleep 0.1; done"
    build = f"{waits.format('half')}; echo halfway; {waits.format('whole')}"
    model.script("go", *(in_background(agent, each) for each in (build, "echo serving; sleep 811")))
    model.script("hang", bash("sleep 812"))
    session = await begin("go")
    jobs = {job["text"]: job["id"] for job in (await laptop.session_in("background"))["jobs"]}
    building, serving = jobs.pop(build), jobs.pop("echo serving; sleep 811")
    assert (jobs, view(laptop)["last_task"]["outcome"]) == ({}, "background")

    async def output(job):
        return (await phone.command("read_job", session=session, job=job))["text"]

    await laptop.kill("observer")
    await laptop.up()
    await phone.reconnect()
    assert await output(serving) == "serving\n"
    (laptop.project / "half").touch()
    await until(
        lambda: laptop.client.command("read_job", session=session, job=building)["text"] == "halfway\n"
    )

    await phone.command("send", session=session, text="hang")
    await until(lambda: running(laptop, "812"))
    await phone.command("interrupt", session=session)
    await until(lambda: not running(laptop, "812"))
    await until(lambda: {job["id"] for job in view(laptop)["jobs"]} == {building, serving})
    assert running(laptop, "811")

    await phone.command("stop_job", session=session, job=serving)
    await until(lambda: not running(laptop, "811"))
    assert [job["id"] for job in view(laptop)["jobs"]] == [building]
    await phone.command("stop", session=session)
    await laptop.session_in("stopped")
    assert laptop.processes("halfway") == []
    await until(lambda: not view(laptop)["jobs"])


@both
@anywhere
async def test_the_task_is_done_when_its_job_is(laptop, model, phone, agent, begin):
    model.script("go", in_background(agent, "until [ -e built ]; do sleep 0.1; done"))
    session = await begin("go")
    await laptop.session_in("background")
    await phone.command("send", session=session, text="then this", after=True)
    assert not model.was_told("then this")
    (laptop.project / "built").touch()
    assert await turns_ended(laptop, 3) == ["background", "done", "done"]
    assert model.was_told("then this")


@pytest.mark.parametrize(("agent", "where"), [("opencode", "desk")])
async def test_a_schedule_is_a_job(laptop, model, phone, agent, begin):
    add_opencode(laptop, experimental={"schedules": True})
    session = await begin("hello")
    await laptop.session_in("idle")
    service = json.loads((laptop.home / ".local/state/opencode/service.json").read_text())
    login = {"Authorization": aiohttp.encode_basic_auth("opencode", service["password"])}
    async with aiohttp.ClientSession(service["url"], headers=login, raise_for_status=True) as http:
        schedule = {"sessionID": session, "when": {"every": "2 hours"}, "prompt": "Check the build"}
        await http.post("/api/experimental/schedule", json=schedule)
        await phone.command("send", session=session, text="more")
        [job] = (await laptop.session_in("background"))["jobs"]
        assert (job["kind"], job["text"], job["next_at"] > time.time()) == (
            "schedule",
            "Check the build",
            True,
        )
        await phone.command("stop_job", session=session, job=job["id"])
        listed = await (await http.get("/api/experimental/schedule", params={"sessionID": session})).json()
    assert [each["status"] for each in listed["data"]] == ["paused"]
    await laptop.session_in("idle")


def add_form_server(laptop):
    command = [sys.executable, form_server.__file__]
    add_opencode(laptop, mcp={"forms": {"type": "local", "command": command, "codemode": False}})
    own = f'{{command = "{command[0]}", args = ["{command[1]}"], default_tools_approval_mode = "approve"}}'
    add_codex(laptop, f'sandbox_mode = "danger-full-access"\nmcp_servers.forms = {own}')


def form(agent, **properties):
    schema = {"type": "object", "properties": properties, "required": [next(iter(properties))]}
    call = use("book" if agent == "codex" else "forms_book", message="Book a table?", requestedSchema=schema)

    def when_connected(request):
        if "The form said" in json.dumps(request["messages"]):
            return say("Booked.")
        if agent == "opencode" and "forms_book" not in json.dumps(request["tools"]):
            return bash("sleep 0.2")
        return {**call, "namespace": "mcp__forms"}

    return [when_connected] * (1 if agent == "codex" else 100)


@both
@anywhere
async def test_an_mcp_form_is_a_card_that_never_expires(laptop, model, phone, agent, begin):
    add_form_server(laptop)
    fields = {"guests": {"type": "integer"}, "note": {"type": "string"}, "outside": {"type": "boolean"}}
    model.script("book it", *form(agent, **fields, time={"type": "string", "enum": ["noon", "eight"]}))
    await begin("book it")
    card = await next_card(phone, laptop)
    assert ("Book a table?" in card["questions"][0]["text"], card["expires_at"]) == (True, None)
    asked = [(question["accepts"], question["optional"]) for question in card["questions"]]
    assert asked == [("integer", False), ("any", True), ("option", True), ("option", True)]
    await laptop.kill("observer")
    await laptop.up()
    await phone.reconnect()
    await phone.decide(card, True, answers=["4", "", "No", "eight"])
    assert await turns_ended(laptop, 1) == ["done"]
    assert '"content":{"guests":4,"outside":false,"time":"eight"}' in "".join(
        model.tool_results()[-1].replace("\\", "").split()
    )


@pytest.mark.parametrize("agent", ["codex"])
@anywhere
async def test_a_form_that_no_card_can_show_needs_the_desk_or_is_refused(laptop, model, agent, where, begin):
    add_form_server(laptop)
    model.script("book it", *form(agent, **{f"field{number}": {"type": "string"} for number in range(21)}))
    await begin("book it")
    if where == "desk":
        assert "form from forms" in (await laptop.session_in("waiting"))["dialog"]["text"]
        await laptop.kill("observer")
        await laptop.up()
        await begin.terminal.shows("Book a table?")
        assert view(laptop)["dialog"]
        await begin.terminal.press_until_gone("\x1b", "esc to cancel")
    await turns_ended(laptop, 1)
    assert (view(laptop)["state"], view(laptop)["dialog"]) == ("idle", None)
    assert ("cannot show this form" in json.dumps(laptop.events(kind="notice"))) == (where == "started")


@both
@anywhere
@pytest.mark.parametrize("ending", ["done", "interrupted"])
async def test_a_task_lasts_as_long_as_its_subagents(laptop, model, phone, agent, begin, ending):
    spawn = {**use("spawn_agent", message="child"), "namespace": "multi_agent_v1"}
    delegate = use("subagent", agent="general", description="Helps", prompt="child", background=True)
    joined, finish = asyncio.Event(), asyncio.Event()
    model.script("go", [joined, spawn if agent == "codex" else delegate], say("Delegated."))
    model.script("child", [finish, bash("touch made")], say("Made."))
    session = await begin("go")
    await laptop.session_in("working")
    joined.set()
    await until(lambda: "Delegated." in replies(laptop) and laptop.events(kind="subagent"))
    assert (view(laptop)["state"], laptop.events(kind="turn_end")) == ("working", [])
    if ending == "done":
        finish.set()
    else:
        await phone.command("interrupt", session=session)
    assert (await turns_ended(laptop, 1))[0] == ending
    assert laptop.events(kind="turn_end")[0]["commands"] == (ending == "done")


@both
async def test_an_expired_hold_blocks_until_it_is_approved_and_continued(scratch, model, agent):
    only_copy(scratch.project / "build")
    await scratch.up(env={"SIDECAR_APPROVAL_TIMEOUT": "1"})
    scratch.paths.rules.write_text('[[rule]]\naction = "wait"\ncommand = "rm"\n')
    model.script("go", bash("rm -rf build"))
    await scratch.pulse("run", "--agent", agent, "--detach", "go")
    [expired] = (await scratch.session_in("blocked"))["expired"]
    original = model._reply_to
    again = [[bash("rm -rf build")]]
    model._reply_to = lambda request: again.pop() if again and request.get("tools") else original(request)
    model.scripts.clear()
    await scratch.pulse("approve", expired["id"], "--continue")
    assert await turns_ended(scratch, 2) == ["blocked", "done"]
    assert not (scratch.project / "build").exists()


@pytest.mark.parametrize("agent", ["codex", "opencode", "opencode1"])
async def test_the_agents_own_prompt_outlasts_the_gates_timeout(scratch, model, agent):
    add_opencode(scratch, permission={"bash": "ask"}) if agent == "opencode" else None
    escalated = {"sandbox_permissions": "require_escalated", "justification": "I must"}
    add_codex(scratch, 'sandbox_mode = "read-only"')
    model.script("go", bash("touch made", **escalated if agent == "codex" else {}))
    await scratch.up(env={"SIDECAR_APPROVAL_TIMEOUT": "1"})
    async with Phone() as phone:
        await phone.pair(scratch.link())
        await start(await phone.connect(), scratch, agent, "go")
        card = await next_card(phone, scratch)
        assert card["expires_at"] is None
        await phone.decide(card, True)
        assert await turns_ended(scratch, 1) == ["done"]
    assert (scratch.project / "made").exists()


async def test_an_agent_is_closed_as_idle_only_once_its_jobs_have_ended(observer):
    worker = observer.worker("codex")
    jobs = {"type": "jobs", "jobs": [{"id": "c1", "text": "npm run dev"}]}
    await worker.write({"type": "began"}, jobs, {"type": "ended", "outcome": "done"})
    await observer.wait(2 * IDLE_SECONDS)
    assert (observer.view("w1").state, observer.store.get("w1").lifecycle.worker) == ("background", "running")
    await worker.write({"type": "jobs", "jobs": []})
    await observer.wait(2 * IDLE_SECONDS)
    assert observer.store.get("w1").lifecycle.worker == "closing"
