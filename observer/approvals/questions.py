"""A question that comes through Pulse's own API, from an agent's `ask_user` or from a script."""

import asyncio
from dataclasses import replace

from observer.approvals.gate import Answer, ApprovalRequest, Gate
from observer.journal.store import Store
from observer.journal.watch import watching
from observer.model.calls import Action
from observer.model.session import Session
from observer.system import processes
from observer.system.processes import ProcessId
from relay.protocol.cards import Question


async def prepare(gate: Gate, question: Question, key: str, cwd: str, pid: int) -> "Asking":
    """`key` is the same when the caller asks again, as it does after a restart. The card goes when `pid` does."""
    action = Action(id=key, tool="ask_user", input={"question": question.text}, questions=[question])
    return await prepare_action(gate, action, cwd, pid)


async def prepare_action(gate: Gate, action: Action, cwd: str, pid: int) -> "Asking":
    def read() -> Asking:
        request = ApprovalRequest(
            action.id, gate.assess(action, cwd, cwd), "prompt", holder=ProcessId.of(pid)
        )
        return Asking(gate, request, [process.pid for process in processes.ancestors(pid)])

    return await asyncio.to_thread(read)


class Asking:
    def __init__(self, gate: Gate, request: ApprovalRequest, family: list[int]) -> None:
        self._gate, self._request, self._family = gate, request, family

    async def answer(self, store: Store, session: Session, is_scripted: bool = False) -> Answer:
        """Opens the card, before its first `await`, and waits for it to end."""
        key = self._request.key
        # The card goes with the turn of the process that asks.
        pid = next((pid for pid in session.lifecycle.working if pid in self._family), 0)
        with watching(store, lambda changes: session in changes.sessions) as changed:
            with store.best_effort():
                # An agent's own call is in the conversation already.
                session.mark_seen(key)
                answer = self._gate.request(session, replace(self._request, pid=pid, is_scripted=is_scripted))
            while answer is None:
                await changed.wait()
                changed.clear()
                with store.best_effort():
                    answer = self._gate.collect(session, key)
        return answer
