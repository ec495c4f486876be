"""The model, mode and effort of a headless Claude Code change while it runs."""

import json

from observer.agents.claude.state import ClaudeState
from support.model import bash, say, use, write_plan
from support.story import replies, turns_ended
from support.waiting import until


class Task:
    def __init__(self, laptop, model, phone):
        self.laptop, self.model, self.phone, self.turns = laptop, model, phone, 0

    async def start(self, text, **config):
        queued = await self.phone.command("start", cwd=str(self.laptop.project), text=text, config=config)
        self.id = queued["session"]
        return self

    @property
    def view(self):
        return self.laptop.client.command("session", session=self.id)

    @property
    def pid(self):
        [worker] = self.laptop.processes("pipe_worker")
        return worker.pid

    async def configure(self, **config):
        await self.phone.command("config", session=self.id, config=config)

    async def ended(self):
        """Returns the model and the effort of the turn's last request."""
        self.turns += 1
        await turns_ended(self.laptop, self.turns)
        request = next(request for request in reversed(self.model.requests) if request.get("tools"))
        return request["model"].split("-")[1], request["output_config"]["effort"]

    async def turn(self, text="again"):
        await self.phone.command("send", session=self.id, text=text)
        return await self.ended()


def add_settings(laptop, **settings):
    laptop.settings.write_text(json.dumps(json.loads(laptop.settings.read_text()) | settings))


def write(laptop, name):
    return use("Write", file_path=str(laptop.project / name), content="x")


async def test_each_changes_alone_and_goes_back_to_the_users_default(laptop, model, phone):
    add_settings(laptop, model="haiku", effortLevel="high", permissions={"defaultMode": "acceptEdits"})
    task = await Task(laptop, model, phone).start("first", model="opus", effort="low", permission_mode="plan")
    assert await task.ended() == ("opus", "low")
    pid = task.pid
    await task.configure(permission_mode="manual")
    await task.configure(model="sonnet")
    assert (await task.turn(), task.view["permission_mode"]) == (("sonnet", "low"), "default")
    await task.configure(effort="max")
    assert await task.turn() == ("sonnet", "max")
    await task.configure(model=None, effort=None, permission_mode=None)
    assert (await task.turn(), task.view["permission_mode"]) == (("haiku", "high"), "acceptEdits")
    assert [task.view["config"][name] for name in ("model", "effort", "permission_mode")] == [None] * 3
    assert task.pid == pid
    assert [e["text"]["text"] for e in laptop.events(kind="prompt")] == ["first", *["again"] * 3]
    assert replies(laptop) == ["Done."] * 4


async def test_a_change_acts_within_the_turn_and_keeps_background_work(laptop, model, phone):
    model.script(
        "work", bash("sleep 771", run_in_background=True), write(laptop, "one"), write(laptop, "two")
    )
    task = await Task(laptop, model, phone).start("work", allow_tools=["Bash"])
    card = await phone.card()
    await task.configure(permission_mode="acceptEdits", model="haiku")
    await until(lambda: task.view["permission_mode"] == "acceptEdits" and "haiku" in task.view["model"])
    await phone.decide(card, True)
    assert (await task.ended())[0] == "haiku"
    assert (laptop.project / "two").exists()
    assert laptop.processes("sleep 771")


async def test_the_default_model_returns_across_a_restart(laptop, model, phone):
    add_settings(laptop, model="haiku")
    task = await Task(laptop, model, phone).start("first", model="sonnet")
    await task.ended()
    pid = task.pid
    await task.configure(model=None, max_turns=9)
    assert (await task.turn())[0] == "haiku"
    assert task.pid != pid


async def test_a_restart_keeps_what_a_plans_approval_and_a_slash_command_chose(laptop, model, phone):
    model.script("plan", write_plan("# Plan"), use("ExitPlanMode"), say("Ready."))
    model.script("edit", write(laptop, "one"))
    task = await Task(laptop, model, phone).start("plan", permission_mode="plan", model="opus")
    await phone.decide(await phone.card(), True, mode="acceptEdits")
    await task.ended()
    await task.turn("/model haiku")
    await task.turn("/effort low")
    await task.configure(max_turns=9)
    assert await task.turn("edit") == ("haiku", "low")
    assert (laptop.project / "one").exists()
    assert task.view["config"]["permission_mode"] == "acceptEdits"
    assert "/model haiku" in [event["text"]["text"] for event in laptop.events(kind="prompt")]


async def test_bypass_takes_a_restart_and_a_plain_approval_of_a_plan_does_not_return_to_it(
    laptop, model, phone
):
    model.script("make", bash("touch made"))
    model.script("plan", write_plan("# Plan"), use("ExitPlanMode"))
    task = await Task(laptop, model, phone).start("first")
    await task.ended()
    await task.configure(permission_mode="bypassPermissions")
    await task.turn("make")
    assert (laptop.project / "made").exists()
    await task.configure(permission_mode="plan")
    await phone.command("send", session=task.id, text="plan")
    await phone.decide(await phone.card(), True)
    await task.ended()
    assert (task.view["permission_mode"], task.view["config"]["permission_mode"]) == ("default", "manual")


async def test_a_model_that_is_refused_is_reported_and_the_config_goes_back(laptop, model, phone):
    task = await Task(laptop, model, phone).start("first", model="sonnet")
    await task.ended()
    await task.configure(model="nonsense")
    await until(lambda: task.view["config"]["model"] == "sonnet")
    assert "did not change the model to nonsense" in json.dumps(laptop.events(kind="notice"))
    assert (await task.turn())[0] == "sonnet"


async def test_a_project_cannot_make_the_default_a_mode_that_seldom_asks(laptop, model, phone):
    (laptop.project / ".claude").mkdir()
    (laptop.project / ".claude" / "settings.json").write_text('{"permissions": {"defaultMode": "auto"}}')
    task = await Task(laptop, model, phone).start("first", permission_mode="plan")
    await task.ended()
    await task.configure(permission_mode=None)
    await task.turn()
    assert task.view["permission_mode"] == "default"


async def test_a_slash_command_counts_when_the_transcript_tells_of_it_first(observer):
    worker = observer.worker("claude")
    with observer.store.transaction():
        observer.store.get("w1").adapter_state(ClaudeState).flags = []
    await observer.command("send", session="w1", text="/model haiku")
    await observer.wait(0)
    [key] = [message["uuid"] for message in worker.received()]
    with observer.store.transaction():
        observer.store.get("w1").record_delivery(key)
    result = {"subtype": "success", "is_error": False, "result": "Set model to haiku"}
    await worker.write({"type": "result", "user_message_uuids": [key], **result})
    assert observer.view("w1").config.model == "haiku"
