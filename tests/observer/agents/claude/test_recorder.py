"""Hooks, displayed text and the transcript, arriving in awkward orders."""

import json

import pytest

from relay.protocol.errors import PulseError
from relay.protocol.state import Capabilities, Choice


@pytest.fixture
async def transcript(observer):
    path = observer.project / "t.jsonl"
    path.touch()
    await observer.hook("UserPromptSubmit", prompt="Go", prompt_id="p1", transcript_path=str(path))

    def write(*records, end="\n"):
        with path.open("a") as file:
            file.write(
                "\n".join(json.dumps(record) if isinstance(record, dict) else record for record in records)
                + end
            )

    return write


def assistant(message, block, output=50):
    usage = {"input_tokens": 1000, "output_tokens": output}
    body = {"id": message, "model": "claude-sonnet-5-6", "usage": usage, "content": [block]}
    return {"type": "assistant", "uuid": f"{message}-{block['type']}", "message": body}


def user(text, **more):
    return {"type": "user", "message": {"content": text}, **more}


async def events(observer, *kinds):
    page = await observer.sealed("history", session="s1")
    return [event for event in page["events"] if event["type"] in kinds]


async def test_a_turn_waits_for_its_last_line_and_counts_each_message_once(observer, transcript):
    last = json.dumps(assistant("m2", {"type": "text", "text": "Finished."}))
    transcript(
        user("Go", promptId="p1"),
        assistant("m1", {"type": "thinking", "thinking": "hm"}, output=1),
        assistant("m1", {"type": "text", "text": "Starting."}),
        {"type": "a-kind-from-the-future", "message": {"type": "user"}},
        user("<system-reminder>Internal</system-reminder>"),
        user("Caveat: internal", isMeta=True),
        "not JSON",
        last[:40],
        end="",
    )
    await observer.hook("Stop", last_assistant_message="Finished.")
    assert await events(observer, "turn_end") == []
    transcript(last[40:])
    await observer.wait(0.2)
    prompt, *said, summary = await events(observer, "prompt", "text", "turn_end")
    assert (prompt["text"]["text"], [event["text"] for event in said]) == ("Go", ["Starting.", "Finished."])
    assert (summary["turns"], summary["cost_usd"]) == (2, pytest.approx(0.005))
    assert observer.store.get("s1").view.usage.tokens.output == 100


async def test_words_that_are_shown_after_their_call_are_placed_before_it(observer, transcript):
    card = (await observer.gate("rm -rf a", tool_use_id="c1")).card
    for _ in range(2):
        await observer.hook("MessageDisplay", message_id="d1", delta="Clearing it.")
    transcript(assistant("m1", {"type": "text", "text": "Clearing it."}))
    await observer.wait(0.2)
    [said] = await events(observer, "text")
    assert (said["before"], observer.store.card(card.id).card.said) == ("c1", "Clearing it.")


async def test_a_mode_that_the_agent_lacks_is_refused(observer):
    await observer.hook("SessionStart")
    view = observer.store.get("s1").view
    view.capabilities = Capabilities(permission_modes=[Choice(value="plan", label="Plan")])
    with pytest.raises(PulseError, match="plan"):
        await observer.sealed("config", session="s1", config={"permission_mode": "reckless"})
    assert view.config.permission_mode is None


@pytest.mark.parametrize("missed", [0, 1, 2])
async def test_a_reply_is_whole_although_a_piece_of_it_was_missed(observer, transcript, missed):
    lines = ["First.\n", "The second line.\n", "Third.\n", "And the last."]
    for index, line in enumerate(lines):
        if index != missed:
            await observer.hook("MessageDisplay", message_id="d1", index=index, delta=line)
    transcript(assistant("m1", {"type": "text", "text": "".join(lines)}))
    await observer.wait(0.2)
    said = await events(observer, "text")
    assert ("".join(each["text"] for each in said), len({each["id"] for each in said})) == ("".join(lines), 1)
