"""The user's side of a conversation: prompts and commands, each once, and the breaks between them.

A hook reports most prompts at once. The transcript has them all, a moment later, and alone tells of local commands,
rewinds and the turns of a fork's parent. Every method runs in its caller's transaction.
"""

from collections.abc import Sequence

from observer.agents.claude import markup
from observer.agents.claude.records import Compaction, Entry
from observer.agents.claude.state import ClaudeState, SavedPrompt
from observer.model import lifecycle as life
from observer.model.session import Session
from observer.system.text import content_hash, count_of
from relay.protocol import events

MAX_UNSAVED = 16
# A rewind by more prompts than this is not marked.
MAX_SAVED = 100
# Enough of an id to tell that many apart.
ID_START = 13


def describe_automatic(prompt: str) -> str:
    if prompt.startswith(markup.WAKE_UP):
        return f"A {'message' if 'through Pulse' in prompt else 'background task'} woke the agent."
    return f"Automatic prompt: {prompt}"


def _key(prompt: str) -> str:
    return content_hash(markup.own_words(prompt).split())


class Prompts:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._compaction = Compaction()
        self._last_command = ""
        self._untyped_command: str | None = None
        self._taken_early: Entry | None = None
        self.is_turn_missed = False
        """No hook told of the turn that is being read."""

    @property
    def state(self) -> ClaudeState:
        return self._session.adapter_state(ClaudeState)

    # From hooks

    def expect(self, prompt: str) -> None:
        """A prompt that joins a running turn has no id of its own, so the transcript's is known by its words."""
        self.state.unsaved_prompts = [*self.state.unsaved_prompts, _key(prompt)][-MAX_UNSAVED:]

    def record_typed(self, prompt: str, images: int, message: str | None) -> None:
        if self.state.awaits_copy and message is None:
            self.state.held_prompt = (prompt, images)
        else:
            self.expect(prompt)
            self._session.record_prompt(markup.own_words(prompt), images=images, message=message)

    def stop_awaiting_copy(self) -> None:
        state = self.state
        held, state.held_prompt, state.awaits_copy = state.held_prompt, None, False
        if held:
            self.record_typed(*held, None)

    # From the transcript

    def take_title(self, entry: Entry) -> None:
        if entry.type != "custom-title":
            self._session.name(entry.title, "generated")
        elif entry.title != self.state.custom_title:
            self.state.custom_title = entry.title
            self._session.name(entry.title, "user")

    def take_boundary(self, entry: Entry) -> None:
        self._compaction = entry.compactMetadata

    def take_reply(self, entry: Entry, at: float | None) -> None:
        if self.state.copying_from and not entry.copied_from:
            self._end_copy(at)
        self.state.saved_reply, self.state.copying_from = entry.uuid or "", entry.copied_from

    def take(self, entry: Entry, following: Sequence[Entry], at: float | None, is_copy: bool) -> None:
        """For a user's message that is not the result of a call."""
        if entry is not self._taken_early:
            self._record(entry, following, at, is_copy)
        if not entry.is_queued and entry.subtype != "local_command":
            self._note_author(entry)

    def _record(self, entry: Entry, following: Sequence[Entry], at: float | None, is_copy: bool) -> None:
        typed, printed, held = entry.typed, markup.printed_in(entry.text), self.state.held_prompt
        if not (entry.is_queued or entry.isCompactSummary):
            self._notice_rewind(entry, at)
        if entry.isCompactSummary:
            if self._follows_copy(entry, is_copy):
                self._end_copy(at)
            self._take_summary(entry, following, at)
        elif typed and entry.noCommandRan:
            self._untyped_command = entry.uuid
        elif typed:
            if not entry.is_queued and self._follows_copy(entry, is_copy):
                self._end_copy(at)
                if held and _key(held[0]) == _key(typed.text):
                    self.stop_awaiting_copy()
            self._take_typed(entry, typed, at)
        elif entry.text.startswith(markup.INTERRUPTED):
            self._mark(events.Marker(kind="interrupted", text="Interrupted"), at)
        elif printed.strip():
            self._take_printed(entry, printed, at, is_copy)
        elif entry.starts_turn_by_itself:
            is_watched = entry.promptId and entry.promptId == self.state.turn_prompt
            if not (self._was_reported(entry, entry.text, has_id=True) or is_watched):
                self._session.notice(describe_automatic(entry.text), at=at)

    def _follows_copy(self, entry: Entry, is_copy: bool) -> bool:
        """Only replies are marked as copies. The others keep their time, which tells if Pulse began the fork."""
        if self.state.fork:
            return bool(entry.timestamp and entry.timestamp.timestamp() >= self._session.view.started_at)
        # Many a parent ends with a local command, such as `/exit` or `/branch`.
        return not (is_copy or (entry.typed and entry.typed.kind == "local"))

    def take_feedback(self, words: str, at: float | None) -> None:
        """What the user typed along with their answer at a dialog."""
        self._session.record_prompt(words, at=at or self._session.clock())

    def take_unknown_command(self, complaint: str, at: float | None) -> None:
        session = self._session
        message, words = session.private.typed or ("", "")
        refused = session.inbox.leased(message)
        if refused and complaint.startswith(markup.UNKNOWN_COMMAND + words.split()[0]):
            session.private.typed = None
            session.inbox.fail(refused, complaint)
        else:
            session.notice(complaint, "error", at)

    def _was_reported(self, entry: Entry, prompt: str, has_id: bool) -> bool:
        unsaved, key = self.state.unsaved_prompts, _key(prompt)
        names = {entry.uuid, (entry.turnPromptId or entry.promptId) if has_id else None}
        is_known = key in unsaved or not names.isdisjoint(self._session.private.seen)
        if key in unsaved:
            unsaved.remove(key)
        self.is_turn_missed = not is_known
        return is_known

    def _take_typed(self, entry: Entry, typed: markup.Typed, at: float | None) -> None:
        session, state = self._session, self.state
        # A message from Pulse is the record's id, and a command's output may be on disk before its receipt.
        session.record_delivery(entry.uuid or "")
        if not (
            self._deliver_unavailable(entry)
            or self._was_reported(entry, typed.text, has_id=typed.kind != "local")
        ):
            session.record_prompt(
                typed.text,
                images=len(entry.blocks("image")),
                message=self._claim_message(typed.text),
                at=at or session.clock(),
                names_as="command" if typed.kind == "local" else "prompt",
            )
        self._last_command = typed.text
        follows = [state.saved_reply or entry.parentUuid or "", entry.parentUuid or ""] * (
            not entry.is_queued
        )
        saved = SavedPrompt(follows=[name[:ID_START] for name in follows], seq=session.private.prompt_seq)
        state.saved_prompts = [*state.saved_prompts, saved][-MAX_SAVED:]

    def _deliver_unavailable(self, entry: Entry) -> bool:
        """A command that needs a terminal is saved by a headless agent as bare words, without the message's id."""
        for message in self._session.inbox.leased() if entry.subtype == "local_command" else ():
            if message.lease and message.text.split() == entry.text.split():
                return self._session.record_delivery(message.lease.key)
        return False

    def _claim_message(self, text: str) -> str | None:
        """The id of the message that Pulse typed into the terminal, if this is it."""
        message, words = self._session.private.typed or (None, "")
        if message is None or words.split() != text.split():
            return None
        self._session.private.typed = None
        self._session.inbox.acknowledge(message)
        return message

    def _take_printed(self, entry: Entry, printed: str, at: float | None, is_copy: bool) -> None:
        session = self._session
        if self._last_command.startswith("/compact") and "Compacted" in printed:
            return
        has_no_turn = is_copy or self.state.copying_from or entry.parentUuid == (self._untyped_command or "")
        if entry.entrypoint.startswith("sdk") and not has_no_turn:
            # Without a terminal it is Markdown, and the turn's result repeats it.
            session.record_text(*self.state.replies.feed("record", entry.uuid or "", printed), at=at)
        else:
            session.add(events.Printed(text=session.text(printed)), at)

    def _note_author(self, entry: Entry) -> None:
        """A hook cannot tell a typed prompt from every automatic one. The transcript can, so it lifts a stop."""
        session, state, typed = self._session, self.state, entry.typed
        opens_turn, state.saved_prompt = entry.promptId != state.saved_prompt, entry.promptId
        if opens_turn and entry.is_from_elsewhere and entry.promptId and entry.promptId == state.typed_prompt:
            session.notice("Nobody typed that prompt: Claude Code submitted it by itself.")
        by_person = (typed and typed.kind == "words") or (opens_turn and not entry.is_automatic)
        if by_person and entry.timestamp and state.prompted_at >= session.lifecycle.stopped_at:
            typed_at = entry.sentAtMs / 1000 if entry.sentAtMs else entry.timestamp.timestamp()
            session.apply(life.UserActed(typed_at, at_desk=True))

    # Breaks

    def _mark(self, marker: events.Marker, at: float | None) -> None:
        saved, latest = self.state.saved_prompts, self._session.private.prompt_seq
        if self.state.unsaved_prompts or self._session.lifecycle.origin == "headless":
            marker.before = latest if saved and latest > saved[-1].seq else None
        self._session.add(marker, at)

    def _notice_rewind(self, entry: Entry, at: float | None) -> None:
        """Nothing announces one. The next message just follows a record that an earlier prompt followed."""
        if "parentUuid" not in entry.model_fields_set:
            return
        saved, parent = self.state.saved_prompts, (entry.parentUuid or "")[:ID_START]
        if (first := next((n for n, each in enumerate(saved) if parent in each.follows), None)) is not None:
            text = f"Rewound by {count_of(len(saved) - first, 'prompt')}"
            self._mark(events.Marker(kind="rewound", text=text, dropped_from=saved[first].seq), at)
            self.state.saved_reply = saved[first].follows[0]
            del saved[first:]

    def _take_summary(self, entry: Entry, following: Sequence[Entry], at: float | None) -> None:
        session, compaction, self._compaction = self._session, self._compaction, Compaction()
        # The command that asked for it is written after it.
        for later in following:
            if (typed := later.typed) and typed.text.startswith("/compact"):
                self._take_typed(later, typed, at)
                self._taken_early = later
                break
        text = "Compacted" + " automatically" * (compaction.trigger == "auto")
        text += f" at {count_of(compaction.preTokens, 'token')}" * bool(compaction.preTokens)
        summary = session.text(markup.plain_summary(entry.text))
        self._mark(events.Marker(kind="compacted", text=text, summary=summary), at)

    def _end_copy(self, at: float | None) -> None:
        state = self.state
        # A compacted parent may leave no reply to copy, or only one that names its own parent.
        if parent := state.fork.source if state.fork and state.awaits_copy else state.copying_from:
            state.copying_from = None
            state.replies.forget_recorded()
            self._mark(events.Marker(kind="forked", text=f"Forked from session {parent[:8]}"), at)
            self.stop_awaiting_copy()
