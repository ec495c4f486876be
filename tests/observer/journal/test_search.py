"""Search finds what a reader sees, and lists each row once."""


async def found(observer, query):
    answer = await observer.sealed("search", session="s1", query=query)
    return [
        (event["type"], each["match"])
        for event, each in zip(answer["events"], answer["excerpts"], strict=True)
    ]


async def run(observer, command, output):
    call = {"tool_name": "Bash", "tool_input": {"command": command}, "tool_use_id": command}
    await observer.hook("PostToolUse", tool_response=output, **call)


async def test_a_reply_is_found_across_its_pieces_and_its_markdown(observer):
    await observer.hook("UserPromptSubmit", prompt="Go")
    for index, piece in enumerate(["The **lig", "htho", "use** is\nlit. The lighthouse is lit."]):
        await observer.hook("MessageDisplay", message_id="m", index=index, delta=piece)
    assert await found(observer, "LIGHTHOUSE is lit") == [("text", "lighthouse** is\nlit")]
    assert await found(observer, "lighthouse lit") == await found(observer, " ") == []


async def test_long_and_coloured_output_is_found_once_with_its_call(observer):
    await observer.hook("UserPromptSubmit", prompt='Say "é" 100%')
    await run(observer, "grep needle", "hay\n" * 50_000 + "a \x1b[31mneed\x1b[0mle here")
    await run(observer, "ls", "\x1b[31mfi\x1b[0mles")
    assert await found(observer, "needle") == [("tool_result", "needle")]
    assert await found(observer, "files") == [("tool_result", "files")]
    assert await found(observer, '"É" 100%') == [("prompt", '"é" 100%')]
    assert await found(observer, "31m") == await found(observer, "tool_result") == []


async def test_a_message_is_found_once_whatever_its_receipts(observer):
    await observer.hook("UserPromptSubmit", prompt="Go")
    sent = await observer.sealed("send", session="s1", text="then lint")
    await observer.sealed("withdraw_message", session="s1", message=sent["message"])
    assert await found(observer, "lint") == [("mail", "lint")]
