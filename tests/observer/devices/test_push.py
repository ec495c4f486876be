"""Web Push and nudges, against a push service on loopback."""

import json
from unittest.mock import ANY

import pytest

from observer.devices import notifier
from relay.protocol.devices import Subscription
from relay.protocol.errors import PulseError
from support.folders import only_copy
from support.in_process import InProcess
from support.model import bash
from support.phone import Phone
from support.push_service import ALLOWED, PushService
from support.waiting import until


@pytest.fixture
async def service():
    async with PushService() as service:
        yield service


@pytest.fixture
async def observer(tmp_path, monkeypatch, service):
    async with InProcess(tmp_path, monkeypatch, push_hosts="127.0.0.1") as observer:
        observer.keyring.update(observer.device, subscription=Subscription(**service.subscription()))
        yield observer


async def pushed_after(observer, service, seconds):
    """What the passing of that much time pushes."""
    before = len(service.pushes)
    await observer.wait(seconds)
    return service.pushes[before:]


async def test_a_signed_push_decrypts_to_the_card_and_a_nudge_holds_no_content(scratch, service):
    await scratch.up(env={**ALLOWED, "SIDECAR_NUDGE_URL": f"{service.url}/nudge"})
    async with await Phone().pair(scratch.link()) as phone, PushService() as second:
        await phone.connect()
        await phone.command("subscribe", subscription=service.subscription())
        async with await Phone().pair(scratch.link()) as tablet:
            await (await tablet.connect()).command("subscribe", subscription=second.subscription())
        await scratch.pulse("gate", "all")
        hook = scratch.gate("touch secret-name")
        [push] = await until(lambda: service.pushes)
        card = await phone.card()
        assert push["card"] == {"id": card["id"], "digest": card["digest"], "approvable": True, "sealed": ANY}
        assert (push["body"], push["pending"], push["tag"]) == ("touch secret-name", 1, card["id"])
        assert await until(lambda: second.pushes) == [push]
        [nudge] = await until(lambda: service.nudges)
        assert not any(word in nudge for word in ("secret", "project", card["id"]))
        await phone.decide({"session": push["session"], **push["card"]}, True)
        assert (await hook).decision == "allow"

        assert (await phone.command("test_push"))["pushed_at"]
        assert "the last one was sent" in (await scratch.pulse("doctor")).out
        service.status = 403
        assert "answered 403" in (await scratch.pulse("test-push", check=False)).out
        assert "answered 403" in (await scratch.pulse("doctor", check=False)).out
        service.status = 410
        status = await phone.command("test_push")
        assert (status["switches"], "lapsed" in status["push_problem"]) == (None, True)


@pytest.mark.parametrize(
    "endpoint",
    [
        "http://fcm.googleapis.com/x",
        "https://fcm.googleapis.com.example.com/x",
        "https://fcm.googleapis.com@example.com/",
        "x",
    ],
)
async def test_only_push_services_can_be_named(observer, service, endpoint):
    subscription = service.subscription()
    await observer.command(
        "subscribe", subscription={**subscription, "endpoint": "https://web.push.apple.com/abc"}
    )
    with pytest.raises(PulseError, match="not a known push service"):
        await observer.command("subscribe", subscription={**subscription, "endpoint": endpoint})


async def test_a_card_is_pushed_once_and_only_a_whole_harmless_command_can_be_approved_there(
    observer, service
):
    await observer.command("gate", level="all")
    for command in ("touch a", "rm -rf b", "touch " + "\U0001f600" * 3000, "touch a\u202e", "ls"):
        await observer.gate(command)
    assert await pushed_after(observer, service, 1) == []
    pushes = await pushed_after(observer, service, notifier.CONFIRM_SECONDS)
    assert sorted((push["card"]["approvable"], push["body"] == "touch a") for push in pushes) == [
        (False, False)
    ] * 3 + [(True, True)]
    await observer.restart()
    assert await pushed_after(observer, service, 100) == []


async def test_a_visible_page_puts_the_push_off_until_the_card_stays_unanswered(observer, service):
    card = (await observer.gate("rm -rf a")).card
    for _ in range(4):
        await observer.command("seen", cards=[card.id])
        assert await pushed_after(observer, service, 10) == []
    assert [push["tag"] for push in await pushed_after(observer, service, 10)] == [card.id]


async def test_pushes_wait_while_the_user_is_at_the_desk(observer, service):
    await observer.command("presence", away=False)
    await observer.gate("rm -rf a")
    assert await pushed_after(observer, service, 30) == []
    assert len(await pushed_after(observer, service, 31)) == 1


async def test_finishing_and_failing_each_have_a_switch(observer, service):
    async def turn(ending, **fields):
        await observer.hook("UserPromptSubmit", prompt="work")
        await observer.hook(ending, **fields)
        return [(push["kind"], push["body"]) for push in await pushed_after(observer, service, 5)]

    assert await turn("Stop", last_assistant_message="All done.") == [("finished", "All done.")]
    assert await turn("Interrupt") == []
    await observer.command("subscribe", subscription=service.subscription(finished=False))
    assert await turn("Stop") == []
    assert await turn("StopFailure", error="rate_limit") == [("failed", "rate_limit")]
    assert observer.keyring.keys.content_key not in json.dumps(service.pushes)


async def titles_after(observer, service, seconds):
    return [push["title"].rpartition(" · ")[0] for push in await pushed_after(observer, service, seconds)]


async def test_what_still_waits_is_pushed_again_at_growing_intervals_also_across_a_restart(observer, service):
    await observer.call("Bash", {"command": "make"}, event="PermissionRequest", attended=True)
    minutes = []
    for minute in range(5, 300, 5):
        minutes += [minute] * len(await pushed_after(observer, service, 300))
        if minute == 60:
            await observer.restart()
    assert minutes == [5, 10, 30, 90, 270]
    assert service.pushes[-2]["title"].startswith("Approve Bash? · Still waiting after 90 min")
    assert len({push["tag"] for push in service.pushes}) == 1


async def test_a_blocked_task_a_dialog_and_a_silence_are_pushed_and_none_as_finished(observer, service):
    await observer.hook("UserPromptSubmit", prompt="work")
    assert await titles_after(observer, service, 901) + await titles_after(observer, service, 1) == [
        "No activity for 15 min"
    ]
    await observer.hook("Notification", notification_type="permission_prompt", message="Network access")
    assert await titles_after(observer, service, 1) == ["Needs you at the desk"]
    await observer.hook("PostToolUse")
    await observer.gate("rm -rf a")
    await observer.wait(301)
    await observer.hook("Stop")
    assert await titles_after(observer, service, 5) == ["Blocked"]
    assert await titles_after(observer, service, 600) == ["Still blocked after 10 min"]
    assert {push["kind"] for push in service.pushes} == {"needs_you"}


async def test_background_work_is_pushed_as_finished_only_once_it_has_finished(observer, service):
    running = [{"id": "b1", "type": "shell", "command": "npm test"}]
    await observer.hook("UserPromptSubmit", prompt="work")
    await observer.hook("Stop", background_tasks=running)
    assert await titles_after(observer, service, 60) == []
    assert await titles_after(observer, service, 61) == ["Still running in the background"]
    for jobs, titles in ((running, []), ([], ["Finished"])):
        await observer.hook("UserPromptSubmit", prompt="<task-notification>")
        await observer.hook("Stop", background_tasks=jobs)
        assert await titles_after(observer, service, 200) == titles


async def test_a_short_print_run_is_folded_and_muted_unless_it_needs_the_user(scratch, model, service):
    await scratch.up(env={"SIDECAR_NUDGE_URL": f"{service.url}/nudge"})
    async with await Phone().pair(scratch.link()) as phone:
        await phone.connect()
        await scratch.claude("write a commit message")
        assert (await scratch.session_in("ended"))["helper"]
        assert "commit message" not in (await scratch.pulse("sessions")).out
        only_copy(scratch.project / "a")
        model.script("clean", bash("rm -rf a"))
        scratch.claude("clean")
        assert not (await scratch.session_in("waiting"))["helper"]
        # Pushes go out in order, so the first run's would have come before this one.
        [nudge] = await until(lambda: service.nudges)
        assert nudge.endswith("A session needs you.")
