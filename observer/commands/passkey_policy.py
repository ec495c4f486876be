"""Whether a command could widen what an agent can run. A device with a passkey must then prove it."""

from observer.agents.registry import Agents
from observer.approvals.gate import Gate, strictness
from observer.devices.keyring import Keyring
from observer.journal.store import Store
from observer.model.session import Session
from relay.protocol import commands as c
from relay.protocol.state import Config

# From the narrowest. Any other mode, and the user's own default, may be wider than all of them.
_ASKING_MODES = ("plan", "manual")


def _is_higher(new: float | None, old: float | None) -> bool:
    return old is not None and (new is None or new > old)


def _is_command(text: str) -> bool:
    """Agents run what begins with `/` or `!` themselves, past the gate."""
    return "".join(filter(str.isprintable, text)).lstrip().startswith(("/", "!"))


class PasskeyPolicy:
    def __init__(self, store: Store, gate: Gate, agents: Agents, keyring: Keyring) -> None:
        self._store = store
        self._gate = gate
        self._agents = agents
        self._keyring = keyring

    def decide(self, decision: c.Decide) -> bool:
        card = self._store.card(decision.card).card
        is_wide = decision.always or bool(decision.allow) or card.risk == "destructive" or card.widens
        # Any mode but the narrowest may be wider than the one that the desk is in by now.
        is_wide |= decision.mode not in (None, "plan")
        has_note = bool(decision.note.strip())
        return decision.approve and (
            is_wide or (has_note and self._gets_round_gate(self._store.get(card.session), decision.note))
        )

    def remove_rule(self, command: c.RemoveRule) -> bool:
        return not any(rule.id == command.rule and rule.action == "allow" for rule in self._gate.rules.rules)

    def approve_late(self, command: c.Continue) -> bool:
        card = self._store.card(command.card).card
        return (
            card.risk == "destructive"
            or card.widens
            or self._gets_round_gate(self._store.get(command.session), "")
        )

    def edit_message(self, command: c.EditMessage) -> bool:
        return command.text is not None and self._gets_round_gate(
            self._store.get(command.session), command.text
        )

    def unpair(self, _: c.Unpair) -> bool:
        """With no device left, the gate is off."""
        return len(self._keyring.current_devices) == 1

    def set_gate(self, command: c.SetGate) -> bool:
        return strictness(command.level) < strictness(self._store.preferences.gate)

    def configure(self, command: c.Configure) -> bool:
        old = self._store.get(command.session).view.config
        return self._is_wider(old.model_copy(update=command.config.model_dump(exclude_unset=True)), old)

    def budget_group(self, command: c.BudgetGroup) -> bool:
        return _is_higher(command.max_budget_usd, self._store.group(command.group).max_budget_usd)

    def send(self, command: c.Send) -> bool:
        return self._gets_round_gate(self._store.get(command.session), command.text)

    def send_group(self, command: c.SendGroup) -> bool:
        return any(
            self._gets_round_gate(session, command.text) for session in self._store.members(command.group)
        )

    def start(self, task: c.Start | c.Task) -> bool:
        is_gated = (
            self._agents.for_task(task.agent).gates_own_sessions
            and (task.config.gate or self._store.preferences.gate) != "off"
        )
        return not is_gated or self._is_wider(task.config, Config()) or _is_command(task.text)

    def fan(self, command: c.Fan) -> bool:
        return any(map(self.start, command.tasks))

    def _is_wider(self, new: Config, old: Config) -> bool:
        new_gate, old_gate = (strictness(each.gate or self._store.preferences.gate) for each in (new, old))
        narrower_modes = _ASKING_MODES[: 1 if old.permission_mode == "plan" else 2]
        return (
            new_gate < old_gate
            or new.permission_mode not in (old.permission_mode, *narrower_modes)
            or not set(new.allow_tools) <= set(old.allow_tools)
            or not set(new.deny_tools) >= set(old.deny_tools)
            or new.auto_accept_edits > old.auto_accept_edits
            or _is_higher(new.max_turns, old.max_turns)
            or _is_higher(new.max_budget_usd, old.max_budget_usd)
        )

    def _gets_round_gate(self, session: Session, text: str) -> bool:
        """With no gate, or straight into a shell, a message can do anything."""
        return (
            self._gate.level(session) == "off"
            or "gate" in session.view.capabilities.locked
            or _is_command(text)
        )
