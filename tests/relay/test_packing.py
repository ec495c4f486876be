"""Packed bodies: who gets them, what they hold, and what their size tells."""

import hashlib
import json

import pytest

from relay.protocol import packing
from support.hook_player import SocketHookPlayer, tool_call
from support.phone import Phone, unpack
from support.waiting import until


def packed(value):
    return packing.pack(json.dumps(value, separators=(",", ":"), ensure_ascii=False).encode())


@pytest.mark.parametrize(
    "text", ["", "plain", '"id":"x"', 'a\\"', "\\", "\0\1\n", "\ufeffé😀", '","type":"', "$&", "word"]
)
def test_any_text_comes_back_as_it_was(text):
    value = [
        {"text": text, "id": text, "flags": [text, text], text: 1.5},
        {"locked": {"a": text}},
        text,
        None,
    ]
    assert json.loads(unpack(packed(value))) == value


def test_a_right_guess_at_a_secret_is_no_shorter_than_a_wrong_one():
    secret = "token=4f9a1c77d2e8b630"

    def size(guess):
        events = [{"type": "text", "text": f"{secret} {guess}"}, {"summary": guess, "path": secret}]
        return len(
            packed([{"locked": {"a": "}"}}, *events, {"text": f'"locked":{{"a":"{secret} {guess}"}}'}])
        )

    assert size(secret) == size("token=0123456789abcdef") == size("q" * len(secret))


def test_the_dictionary_that_cached_apps_hold_has_not_changed():
    assert hashlib.sha256(packing.DICTIONARY.encode()).hexdigest()[:16] == "0b498fb8e4c1e9c9"


async def test_only_a_device_that_asks_gets_packed_events_without_long_output(laptop, phone):
    agent = await SocketHookPlayer(laptop).prompt("Print")
    async with Phone(packed=True) as asker:
        await (await asker.pair(laptop.link())).connect({"s1": 0})
        await phone.join({"s1": 0})
        call = tool_call("Bash", command="make")
        await agent.fire("PreToolUse", **call)
        await agent.fire("PostToolUse", **call, tool_response="x" * 300)

        def output(device):
            return next((each["output"] for each in device.events.get("s1", []) if "output" in each), None)

        assert (await until(lambda: output(phone)))["text"] == "x" * 300
        assert await until(lambda: output(asker)) == {"text": "", "size": 300, "blob": None}
        await until(lambda: asker.state("session", "s1") == phone.state("session", "s1"))
        page = (await asker.command("history", session="s1"))["events"]
        assert page[-1]["output"] == output(asker)
        blob = f"output:{page[-1]['seq']}"
        assert (await asker.command("read_blob", session="s1", blob=blob))["text"] == "x" * 300

        for _ in range(20):
            await agent.say("word " * 700)
        last = laptop.events()[-1]["seq"]
        newest, oldest = [
            [event["seq"] for event in (await asker.command("history", session="s1", **more))["events"]]
            for more in ({}, {"after": 0})
        ]
        assert (newest[-1], oldest[0]) == (last, 1)
        assert max(len(newest), len(oldest)) < 8
        assert len((await phone.command("history", session="s1"))["events"]) == last

        await until(lambda: asker.events["s1"][-1]["seq"] == last)
        for cursor, gap in ((0, True), (last, False)):
            asker.events.clear()
            asker.replays.clear()
            await asker.join({"s1": cursor})
            assert await until(lambda: asker.replays) == [{"session": "s1", "gap": gap}]
            assert not asker.events
