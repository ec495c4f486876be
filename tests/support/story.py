"""Reading a session's journal as a story."""

from support.waiting import until


def replies(laptop, session=None, subagent=False):
    """The agent's replies, each joined from its pieces."""
    joined = {}
    for event in laptop.events(session, "text"):
        if bool(event["subagent"]) == subagent:
            joined[event["id"]] = joined.get(event["id"], "") + event["text"]
    return list(joined.values())


def mail(laptop, session=None):
    return [event["status"] for event in laptop.events(session, "mail")]


def text_of(screen):
    return "\n".join("".join(span["text"] for span in row) for row in screen["rows"]) if screen else ""


async def held_back(laptop, words):
    """Waits until the first queued message gives those words as its reason."""
    await until(lambda: words in laptop.sessions()[0]["queue"][0]["reason"], explain=laptop.sessions)


async def turns_ended(laptop, count, session=None):
    """Waits for that many turns, and returns their outcomes."""
    await until(laptop.sessions)
    await until(
        lambda: len(laptop.events(session, "turn_end")) >= count, explain=lambda: laptop.events(session)
    )
    return [event["outcome"] for event in laptop.events(session, "turn_end")]
