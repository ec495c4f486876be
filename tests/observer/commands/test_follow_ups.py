"""Blocked tasks, the queue and usage limits, with a clock that the test moves."""

import pytest

from observer.agents import runner
from observer.commands import follow_ups
from observer.journal import store
from observer.model import task
from relay.protocol.errors import PulseError

SHELL = {"id": "b1", "type": "shell", "command": "npm test"}
LIMIT = {"error": "rate_limit", "last_assistant_message": "You've hit your 5-hour limit"}


async def begin(observer, **more):
    await observer.wait(1)
    await observer.hook("UserPromptSubmit", prompt="work", **more)


async def expire(observer, command="rm -rf a", **more):
    card = (await observer.gate(command, **more)).card
    await observer.wait(301)
    return card


async def approve_late(observer, card):
    return await observer.command("continue", session="s1", card=card.id, digest=card.digest)


async def pause(observer):
    await begin(observer)
    with observer.store.transaction():
        observer.store.get("s1").note_limit(observer.now + 3600)
    await observer.hook("StopFailure", "s1", **LIMIT)


def unheld(observer):
    return [message.text.text for message in observer.view("s1").queue if not message.after]


async def test_a_late_approval_covers_its_own_call_once_and_only_in_its_own_folder(observer):
    await begin(observer)
    card = await expire(observer)
    await observer.hook("Stop")
    await observer.restart()
    assert observer.view().state == "blocked"
    await approve_late(observer, card)
    with pytest.raises(PulseError, match="no longer blocks"):
        await approve_late(observer, card)
    others = [
        await observer.gate("rm -rf a b"),
        await observer.gate("rm -rf a", cwd=str(observer.project.parent)),
        await observer.call("Bash", {"command": "rm -rf a", "dangerouslyDisableSandbox": True}),
    ]
    assert all(other.card for other in others)
    assert await (await observer.gate("rm -rf a")).decision() == "allow"
    assert (await observer.gate("rm -rf a")).card


@pytest.mark.parametrize("then", ["stop", "withdraw", "a task that leaves it unused"])
async def test_a_late_approval_does_not_outlive_its_message(observer, then):
    await begin(observer)
    card = await expire(observer)
    await observer.hook("Stop")
    queued = await approve_late(observer, card)
    if then == "stop":
        await observer.command("stop", session=None)
    elif then == "withdraw":
        await observer.command("withdraw_message", session="s1", message=queued.message)
    else:
        delivery = await observer.hook("UserPromptSubmit", prompt="<task-notification>")
        (observer.paths.receipts / delivery.key).touch()
        await observer.hook("Stop")
    await begin(observer)
    assert (await observer.gate("rm -rf a")).card


async def test_only_the_user_or_a_repeat_that_is_answered_unblocks_a_session(observer):
    await begin(observer)
    first, second = await expire(observer), await expire(observer, "rm -rf b")
    await expire(observer, "rm -rf c")
    repeat = await observer.gate("rm -rf c")
    await observer.command("decide", **observer.decision(repeat, True))
    await repeat.decision()
    await observer.hook("Stop")
    await observer.hook("UserPromptSubmit", prompt="<task-notification>")
    await observer.hook("Stop")
    await observer.hook("SessionEnd")
    assert (observer.view().state, [card.id for card in observer.view().expired]) == (
        "blocked",
        [first.id, second.id],
    )
    await observer.command("dismiss", session="s1", card=first.id)
    assert observer.view().state == "blocked"
    await begin(observer)
    await observer.hook("Stop")
    assert [event.outcome for event in observer.events("turn_end")] == ["blocked", "blocked", "done"]


async def test_held_messages_go_one_to_a_task_and_never_follow_unfinished_work(observer):
    await begin(observer)
    texts = ["first " * 100, "second"]
    queued = [await observer.command("send", session="s1", text=text, after=True) for text in texts]
    whole = await observer.command("read_blob", session="s1", blob=observer.view().queue[0].text.blob)
    assert (whole.text, await (await observer.hook("Stop")).output) == (texts[0], {})
    await observer.restart()
    await observer.wait(1)
    assert [message.after for message in observer.view().queue] == [False, True]
    delivery = await observer.hook("UserPromptSubmit", prompt="<task-notification>")
    with pytest.raises(PulseError, match="on its way"):
        await observer.command("edit_message", session="s1", message=queued[0].message, text="late")
    (observer.paths.receipts / delivery.key).touch()
    await observer.hook("StopFailure", error="server_error")
    await observer.wait(3600)
    [waiting] = observer.view().queue
    assert (waiting.after, "The task failed, so this waits for you" in waiting.reason) == (True, True)
    await observer.command("edit_message", session="s1", message=waiting.id, send_now=True)
    assert unheld(observer) == ["second"]
    await observer.wait(3)
    assert "cannot wake this session" in observer.view().queue[0].reason


async def test_a_message_waits_for_the_jobs_of_its_task_and_not_for_older_ones(observer):
    await begin(observer)
    await observer.hook("Stop", background_tasks=[SHELL])
    early = await observer.command("send", session="s1", text="early", after=True)
    await begin(observer)
    await observer.hook("Stop", background_tasks=[SHELL])
    await observer.wait(10)
    assert ([event.outcome for event in observer.events("turn_end")], unheld(observer)) == (
        ["background", "done"],
        [],
    )
    await observer.command("withdraw_message", session="s1", message=early.message)
    await observer.command("send", session="s1", text="late", after=True)
    assert (observer.view().state, unheld(observer)) == ("background", ["late"])


async def test_a_message_does_not_follow_a_job_that_ended_with_its_agent(observer):
    await begin(observer)
    await observer.hook("Stop", background_tasks=[SHELL])
    await observer.command("send", session="s1", text="commit", after=True)
    await observer.hook("SessionEnd")
    await observer.wait(10)
    assert (observer.view().state, "The agent exited" in observer.view().queue[0].reason) == ("ended", True)
    assert [view.id for view in (await observer.command("stop", session=None)).sessions] == ["s1"]
    assert observer.view().queue == []


@pytest.mark.parametrize("kind", ["background_tasks", "session_crons"])
async def test_a_headless_agent_with_a_job_is_not_closed_as_idle(observer, kind):
    worker = observer.worker("claude")
    job = SHELL if kind == "background_tasks" else {"id": "c1", "schedule": "0 3 * * *", "prompt": "chore"}

    def hook(event, **fields):
        given = {"hook_event_name": event, "session_id": "w1", "cwd": "/", "background_tasks": [], **fields}
        return {"type": "control_request", "request_id": event, "request": {"input": given}}

    await worker.write(hook("Stop", **{kind: [job]}))
    await observer.wait(10 * runner.IDLE_SECONDS)
    assert (observer.view("w1").state, observer.store.get("w1").lifecycle.worker) == ("background", "running")
    await worker.write(hook("Stop"))
    for _ in range(2):
        await observer.wait(runner.IDLE_SECONDS)
    assert observer.store.get("w1").lifecycle.worker == "closing"


async def test_a_stopped_schedule_has_its_prompt_blocked_until_the_agent_makes_another(observer):
    cron = {"id": "c1", "schedule": "* * * * *", "prompt": "chore"}
    await begin(observer)
    await observer.hook("Stop", session_crons=[cron])
    await observer.command("stop_job", session="s1", job="c1")
    assert (await (await observer.hook("UserPromptSubmit", prompt="chore")).output)["decision"] == "block"
    await begin(observer)
    await observer.hook("Stop", session_crons=[cron])
    assert observer.view().state == "idle"
    await begin(observer)
    await observer.hook("Stop", session_crons=[cron, cron | {"id": "c2"}])
    assert await (await observer.hook("UserPromptSubmit", prompt="chore")).output == {}


async def test_a_continuation_waits_for_the_reset_and_is_kept_if_the_limit_comes_again(observer):
    await pause(observer)
    await observer.command("continue_at_reset", session="s1")
    await observer.command("send", session="s1", text="then this", after=True)
    await observer.restart()
    await observer.wait(3599)
    assert (observer.view().state, unheld(observer)) == ("paused", [])
    await observer.wait(10)
    await observer.wait(10)
    [told] = unheld(observer)
    delivery = await observer.hook("UserPromptSubmit", prompt="<task-notification>")
    (observer.paths.receipts / delivery.key).touch()
    await observer.hook("StopFailure", **LIMIT)
    await observer.wait(follow_ups.RETRY_SECONDS - 1)
    assert unheld(observer) == []
    await observer.wait(2)
    assert unheld(observer) == [told]


@pytest.mark.parametrize("how", ["stop", "stop all", "cancel", "the agent continues by itself"])
async def test_a_continuation_is_dropped(observer, how):
    await pause(observer)
    await observer.command("continue_at_reset", session=None)
    if how == "cancel":
        await observer.command("continue_at_reset", session="s1", on=False)
    elif how.startswith("stop"):
        await observer.command("stop", session="s1" if how == "stop" else None)
    else:
        await observer.hook("UserPromptSubmit", prompt="Your claude.ai usage limit has reset.")
        await observer.hook("Stop")
    await observer.wait(7200)
    assert observer.events("mail") == []


async def test_a_continuation_that_was_sent_before_a_stop_is_refused(observer):
    await pause(observer)
    late = observer.seal("continue_at_reset", session="s1")
    await observer.wait(1)
    await observer.command("stop", session=None)
    assert (await observer.send(late))["error"]
    assert not observer.view().pause.continues


async def test_a_refusal_that_is_no_usage_limit_is_a_failure(observer):
    await begin(observer)
    await observer.hook("StopFailure", error="rate_limit", last_assistant_message="API Error: 429")
    assert (observer.view().state, observer.view().pause) == ("failed", None)


async def test_stopping_everything_counts_and_relabels_only_what_ran_and_holds_everywhere(observer):
    for name in ("working", "idle", "failed", "stopped", "background"):
        await begin(observer, session=name)
    await observer.hook("Stop", "idle")
    await observer.hook("StopFailure", "failed", error="server_error")
    await observer.hook("Stop", "background", background_tasks=[SHELL])
    await observer.hook("Stop", "stopped")
    await observer.command("stop", session="stopped")
    answer = await observer.command("stop", session=None)
    assert [view.id for view in answer.sessions] == ["working", "background"]
    assert [observer.view(name).state for name in ("idle", "failed", "stopped")] == [
        "idle",
        "failed",
        "stopped",
    ]
    assert (observer.view("failed").detail, observer.events("notice", "idle")) == ("server_error", [])
    automatic = await observer.hook("UserPromptSubmit", "idle", prompt="<task-notification>")
    assert ((await automatic.output)["decision"], observer.view("idle").state) == ("block", "stopped")


async def test_a_working_session_that_shows_no_sign_of_it_is_marked_until_it_does(observer):
    await begin(observer)
    began = observer.now
    await observer.wait(task.SILENT_SECONDS + 1)
    assert observer.view().silent_since == began
    await observer.gate("ls")
    assert observer.view().silent_since is None


async def test_an_archived_session_comes_back_when_it_works_and_a_working_one_cannot_be_archived(observer):
    await begin(observer)
    with pytest.raises(PulseError, match="Stop it first"):
        await observer.command("archive", session="s1")
    await expire(observer)
    await observer.hook("Stop")
    view = await observer.command("archive", session="s1")
    assert (view.archived, view.state) == (True, "idle")
    await begin(observer)
    assert not observer.view().archived


async def test_helper_runs_crowd_no_other_session_out_of_the_list(observer):
    for number in range(store.LISTED + 6):
        observer.now += 1
        with observer.store.transaction():
            observer.store.create(f"s{number}", "claude", "/").view.helper = number > 0
    await observer.restart()
    listed = [view.id for view in (await observer.command("sessions")).sessions]
    assert (len(listed), listed[-1]) == (store.LISTED + 1, "s0")


@pytest.mark.parametrize("then", ["an automatic turn", "a question"])
@pytest.mark.parametrize("how", ["failed", "blocked", "blocked first", "its job is stopped"])
async def test_no_later_turn_releases_a_message_onto_unfinished_work(observer, how, then):
    await begin(observer)
    if how != "blocked first":
        await observer.command("send", session="s1", text="commit", after=True)
    if how.startswith("blocked"):
        await expire(observer)
    cron = {"id": "c1", "schedule": "* * * * *", "prompt": "chore"}
    await observer.hook("StopFailure" if how == "failed" else "Stop", session_crons=[cron] * ("job" in how))
    if how == "blocked first":
        await observer.command("send", session="s1", text="commit", after=True)
    if "job" in how:
        await observer.command("stop_job", session="s1", job="c1")
    await observer.hook("UserPromptSubmit", prompt="why?" if then == "a question" else "<task-notification>")
    await observer.hook("Stop")
    for _ in range(2):
        await observer.wait(10)
    assert [("waits for you" in each.reason) for each in observer.view().queue] == [True]
    stays = then == "an automatic turn" and "job" not in how
    assert observer.view().state == (how.split()[0] if stays else "idle")


async def test_approving_late_lets_the_held_message_follow(observer):
    await begin(observer)
    await observer.command("send", session="s1", text="commit", after=True)
    card = await expire(observer)
    await observer.hook("Stop")
    await approve_late(observer, card)
    assert observer.view().queue[1].reason == "It is sent when the task ends."


async def test_claude_codes_own_continuation_is_dropped_if_the_task_has_gone_on(observer):
    await pause(observer)
    await begin(observer)
    await observer.hook("Stop")
    late = await observer.hook("UserPromptSubmit", prompt="Your claude.ai usage limit has reset.")
    assert (await late.output)["decision"] == "block"


async def test_a_schedules_firing_is_no_finished_task(observer):
    cron = {"id": "c1", "schedule": "* * * * *", "prompt": "chore"}
    for prompt in ("plan it", "thanks", "chore"):
        await observer.wait(1)
        await observer.hook("UserPromptSubmit", prompt=prompt)
        await observer.hook("Stop", session_crons=[cron])
    assert [event.outcome for event in observer.events("turn_end")] == ["background", "done", "background"]
