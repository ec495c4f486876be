"""What a page sends, as counted by the `edit_states` fixture."""

from support.browser import outlast_timers


async def commands_after(page, sent, seconds):
    await outlast_timers(page, seconds)
    return {kind: count for kind, count in sent.items() if kind != "commander:ping"}
