"""What a session's state, jobs and queue come to, as devices see them."""

from observer.model.inbox import InboxMessage
from observer.model.lifecycle import Lifecycle
from observer.model.private import Private
from observer.system.text import one_line
from relay.protocol import state
from relay.protocol.base import Text

QUEUE_PREVIEW = 300


def refresh(view: state.Session, private: Private, lifecycle: Lifecycle, has_card: bool) -> None:
    view.origin = lifecycle.origin
    view.worktree_of = private.worktree.repository if private.worktree else None
    view.detail = lifecycle.detail or private.failure or (private.limitation if lifecycle.live else "")
    view.jobs = [each.job for each in private.jobs.values() if each.ended_at is None]
    if view.pause:
        view.pause.continues = private.continues_at_reset
    view.state = _state(view, private, lifecycle, has_card)
    if view.state != "working":
        view.silent_since = None
    if view.state in ("waiting", "blocked", "failed", "paused"):
        view.helper = False
    if view.state in ("waiting", "working"):
        view.archived = False
    view.queue = [
        *(_queued(each, False, _why_unread(each, view, private)) for each in private.inbox if each.from_user),
        *(
            _queued(each, True, why_held(each, view, private, lifecycle) or "It is next.")
            for each in private.held
        ),
    ]


def _state(view: state.Session, private: Private, lifecycle: Lifecycle, has_card: bool) -> state.SessionState:
    if lifecycle.stop != "none" and not lifecycle.stop_is_idle:
        return lifecycle.stop
    if has_card or view.dialog:
        return "waiting"
    is_starting = (
        lifecycle.live and lifecycle.origin == "headless" and any(m.is_awaited for m in private.inbox)
    )
    if lifecycle.is_busy or is_starting or private.ending:
        return "working"
    if view.pause:
        return "paused"
    if view.expired:
        return "blocked"
    if lifecycle.failed or private.failure is not None:
        return "failed"
    return "background" if private.jobs else "idle" if lifecycle.live else "ended"


def _queued(message: InboxMessage, after: bool, reason: str) -> state.QueuedMessage:
    blob = f"mail:{message.seq}" if len(message.text) > QUEUE_PREVIEW else None
    text = Text(text=message.text[:QUEUE_PREVIEW], size=len(message.text), blob=blob)
    return state.QueuedMessage(
        id=message.id, text=text, after=after, editable=not message.lease, reason=reason
    )


def _why_unread(message: InboxMessage, view: state.Session, private: Private) -> str:
    if view.state == "stopping":
        return "It waits for the stop to finish."
    if view.dialog and view.dialog.modal:
        return "A dialog is open in the agent's terminal. It is delivered once that is answered."
    if view.state == "waiting" and not view.dialog:
        return "The agent reads it once its card is answered."
    if private.obstacle and not message.lease:
        return private.obstacle
    if view.state == "working" and view.last_task is None and private.task.started_at:
        is_typed = view.capabilities.terminal and (
            view.agent != "claude" or message.text.startswith(("/", "!"))
        )
        return f"The agent reads it when its current {'turn' if is_typed else 'step'} ends."
    return "It is on its way."


def why_held(message: InboxMessage, view: state.Session, private: Private, lifecycle: Lifecycle) -> str:
    """Empty once the task has ended well. What was meant to follow finished work never follows unfinished work."""
    jobs = [each.job for each in private.jobs.values() if each.job.started_at >= message.follows]
    if message.stalled:
        return f"{message.stalled}, so this waits for you. Send it now, or withdraw it."
    if message is not private.held[0]:
        return "It follows the message before it."
    if view.dialog:
        return (
            "It is sent when the question in the agent's terminal has been answered, and the task has ended."
        )
    if (
        lifecycle.is_busy
        or private.ending
        or view.state == "waiting"
        or any(each.from_user for each in private.inbox)
    ):
        return "It is sent when the task ends."
    if view.pause:
        return "It is sent when the task has continued and ended."
    if jobs and jobs[0].kind == "schedule":
        return "It waits for a schedule, which may never end. Send it now, or withdraw it."
    return f"It is sent when the background work ends ({one_line(jobs[0].text, 80)})." if jobs else ""
