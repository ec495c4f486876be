"""What the laptop demands of a device that has a passkey."""

import asyncio
import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from observer.agents.claude import tools
from observer.agents.claude.adapter import ClaudeAdapter
from observer.agents.runner import HeadlessRunner
from observer.approvals.gate import ApprovalRequest
from observer.model import lifecycle as life
from relay.protocol import commands
from relay.protocol.errors import PulseError
from support.authenticator import PRESENT, Authenticator
from support.in_process import ORIGIN, InProcess


@pytest.fixture
async def passkey(observer):
    passkey = Authenticator(ORIGIN)
    assert (
        await observer.sealed("passkey", attestation=passkey.create(await observer.sealed("begin_passkey")))
    )["passkey"]
    await observer.hook("SessionStart")
    return passkey


async def demanded(observer, kind, **fields):
    return (await observer.send(observer.seal(kind, **fields)))["challenge"]


async def test_a_destructive_approval_needs_an_assertion_for_that_very_card(observer, passkey):
    first, second = await observer.gate("rm -rf a"), await observer.gate("rm -rf b")
    approval = observer.decision(first, True)
    for forge, cause in (
        (lambda challenge: passkey.get(challenge, PRESENT), "verif"),
        (Authenticator(ORIGIN).get, "signature"),
        (Authenticator("https://elsewhere.example").get, "origin"),
    ):
        with pytest.raises(PulseError, match=cause):
            await observer.sealed(
                "decide", assertion=forge(await demanded(observer, "decide", **approval)), **approval
            )
    for_other = passkey.get(await demanded(observer, "decide", **observer.decision(second, True)))
    with pytest.raises(PulseError, match="made for something else"):
        await observer.sealed("decide", assertion=for_other, **approval)
    stale = passkey.get(await demanded(observer, "decide", **approval))
    await observer.wait(121)
    with pytest.raises(PulseError, match="expired"):
        await observer.sealed("decide", assertion=stale, **approval)
    assert observer.store.card(first.card.id).card.status == "pending"

    await observer.sealed(
        "decide", assertion=passkey.get(await demanded(observer, "decide", **approval)), **approval
    )
    await observer.sealed("decide", **observer.decision(second, False))
    assert (await first.decision(), await second.decision()) == ("allow", "deny")
    entries = (await observer.sealed("audit"))["entries"]
    assert {(entry["outcome"], entry["passkey"], entry["device"]) for entry in entries} == {
        ("approved", True, observer.device),
        ("denied", False, observer.device),
    }


@pytest.mark.parametrize(
    ("kind", "fields", "needed"),
    [
        ("gate", {"level": "off"}, True),
        ("gate", {"level": "all"}, False),
        ("config", {"session": "s1", "config": {"gate": "off"}}, True),
        ("config", {"session": "s1", "config": {"permission_mode": "bypassPermissions"}}, True),
        ("config", {"session": "s1", "config": {"allow_tools": ["Bash"]}}, True),
        ("config", {"session": "s1", "config": {"auto_accept_edits": True}}, True),
        (
            "config",
            {"session": "s1", "config": {"gate": "all", "deny_tools": ["Bash"], "max_budget_usd": 1}},
            False,
        ),
        ("start", {"cwd": "/nowhere", "text": "hi", "config": {"gate": "off"}}, True),
        (
            "start",
            {"cwd": "/nowhere", "text": "hi", "config": {"permission_mode": "bypassPermissions"}},
            True,
        ),
        ("start", {"cwd": "/nowhere", "text": "hi"}, False),
        (
            "fan",
            {"cwd": "/nowhere", "tasks": [{"text": "a"}, {"text": "b", "config": {"gate": "off"}}]},
            True,
        ),
        ("send", {"session": "s1", "text": "\x01 !rm -rf a"}, True),
        ("send", {"session": "s1", "text": "/permissions"}, True),
        ("send", {"session": "s1", "text": "carry on"}, False),
        ("keys", {"session": "s1", "data": "y"}, True),
        ("take_over", {"session": "s1", "confirm": "x"}, True),
        ("plan_take_over", {"session": "s1"}, False),
        ("fork", {"session": "s1", "text": "hi"}, True),
        ("rewind", {"session": "s1", "text": "hi", "before": 1}, True),
        ("plan_fork", {"session": "s1"}, False),
        ("start", {"cwd": "/nowhere", "text": "hi", "worktree": True, "config": {"effort": "max"}}, False),
        ("interrupt", {"session": "s1"}, False),
        ("passkey", {"attestation": None}, True),
        ("unpair", {}, True),
        ("delete", {"session": "s1"}, True),
        ("merge", {"session": "s1", "confirm": "x"}, True),
        ("stop", {"session": "s1"}, False),
        ("history", {"session": "s1"}, False),
    ],
)
async def test_whatever_could_get_round_the_check_needs_it_too(observer, passkey, kind, fields, needed):
    assert bool(await demanded(observer, kind, **fields)) == needed


async def test_a_mode_that_comes_with_an_approval_needs_it(observer, passkey):
    await observer.sealed("gate", level="all")
    approval = observer.decision(await observer.gate("touch a"), True)
    for mode, needed in (("acceptEdits", True), ("auto", True), ("manual", True), ("plan", False)):
        assert bool(await demanded(observer, "decide", **approval, mode=mode)) == needed


async def test_always_allow_and_replacing_the_passkey_need_it(observer, passkey):
    await observer.sealed("gate", level="all")
    asked = await observer.gate("touch a")
    assert await demanded(observer, "decide", **observer.decision(asked, True, always=True))
    assert not await demanded(observer, "decide", **observer.decision(asked, True))
    other = Authenticator(ORIGIN).create(await observer.sealed("begin_passkey"))
    assert await demanded(observer, "passkey", attestation=other)
    assertion = passkey.get(await demanded(observer, "passkey", attestation=None))
    assert not (await observer.sealed("passkey", attestation=None, assertion=assertion))["passkey"]
    assert not await demanded(observer, "gate", level="off")


async def test_one_check_unlocks_one_terminal_for_three_minutes(observer, passkey):
    for name in ("t1", "t2"):
        with observer.store.transaction():
            observer.store.create(name, "terminal", "/").apply(life.Opened("terminal"))
    keys = {"session": "t1", "data": "y"}
    await observer.send(
        observer.seal("keys", assertion=passkey.get(await demanded(observer, "keys", **keys)), **keys)
    )
    assert not await demanded(observer, "keys", session="t1", data="n")
    assert await demanded(observer, "keys", session="t2", data="n")
    observer.now += 181
    assert await demanded(observer, "keys", **keys)


async def test_every_command_is_declared(observer):
    assert set(observer.app.dispatcher.specs) == set(commands.Command.__origin__.__args__)


PROBES = [
    ("Bash", {"command": "touch a"}),
    ("Bash", {"command": "rm -rf a"}),
    ("Bash", {"command": "touch a", "dangerouslyDisableSandbox": True}),
    ("SandboxNetworkAccess", {"host": "example.com"}),
    ("Write", {"file_path": "a", "content": ""}),
    ("Edit", {"file_path": "a", "old_string": "", "new_string": ""}),
]
LEVELS = st.sampled_from(["off", "risky", "all"])
CONFIGS = st.fixed_dictionaries(
    {},
    optional={
        "gate": st.none() | LEVELS,
        "allow_tools": st.lists(st.just("Bash"), max_size=1),
        "deny_tools": st.lists(st.just("Edit"), max_size=1),
        "auto_accept_edits": st.booleans(),
    },
)
FIELDS = {
    "gate": {"level": LEVELS},
    "config": {"session": st.just("s1"), "config": CONFIGS},
    "start": {"agent": st.sampled_from(["claude", "ungated"]), "text": st.just("go"), "config": CONFIGS},
    "decide": {"probe": st.integers(0, len(PROBES) - 1), "always": st.booleans()},
    "delete": {"session": st.just("s1")},
    "passkey": {"attestation": st.none()},
    "unpair": {},
}
STEPS = st.one_of(st.tuples(st.just(kind), st.fixed_dictionaries(fields)) for kind, fields in FIELDS.items())


async def what_runs_unasked(observer):
    """Which of some calls would run without a card, in a session that exists and in any that was started since."""
    gate, runs = observer.app.gate, set()
    for session in observer.store.listed():
        for number, (tool, tool_input) in enumerate(PROBES):
            action = tools.action_of(f"probe{number}", tool, tool_input, str(observer.project))
            call = gate.assess(action, str(observer.project), str(observer.project))
            with contextlib.suppress(InterruptedError), observer.store.transaction():
                for stage in ("gate", "prompt"):
                    answer = gate.request(session, ApprovalRequest(f"probe {stage}", call, stage))
                    if answer and answer.action == ("pass" if stage == "gate" else "allow"):
                        runs.add((session.id if session.id == "s1" else "new", number, stage))
                raise InterruptedError
        if "gate" in session.view.capabilities.locked:
            runs.add((session.id, "anything"))
    return runs


@settings(
    derandomize=True, deadline=None, database=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
@given(st.sampled_from(["risky", "all"]), st.lists(STEPS, min_size=3, max_size=10))
async def test_no_sequence_of_commands_without_the_passkey_widens_what_can_run(
    tmp_path_factory, level, steps
):
    folder = tmp_path_factory.mktemp("passkey")
    (folder / "config").mkdir()
    (folder / "config" / "agents.toml").write_text('[ungated]\ncommand = "/bin/sh"\n')
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(HeadlessRunner, "deliver", lambda _: asyncio.sleep(0))
        patch.setattr(ClaudeAdapter, "check_installed", lambda *_: None)
        async with InProcess(folder, patch) as observer:
            await observer.hook("SessionStart")
            await observer.command("gate", level=level)
            await observer.command("start", cwd=str(observer.project), text="a task with the defaults")
            await observer.command("config", session="s1", config={"deny_tools": ["Edit"]})
            key = Authenticator(ORIGIN)
            await observer.sealed("passkey", attestation=key.create(await observer.sealed("begin_passkey")))
            before = await what_runs_unasked(observer)
            for kind, fields in steps:
                if kind == "decide":
                    tool, given_input = PROBES[fields["probe"]]
                    asked = await observer.call(tool, given_input, "PermissionRequest")
                    if asked.card is None:
                        continue
                    fields = observer.decision(asked, True, always=fields["always"])
                where = {"cwd": str(observer.project)} if kind == "start" else {}
                reply = await observer.send(observer.seal(kind, **fields, **where))
                if kind == "decide" and reply["result"]:
                    assert not (asked.card.widens or asked.card.risk == "destructive")
                assert await what_runs_unasked(observer) <= before


async def test_always_on_a_network_request_covers_that_host_only(observer):
    first = await observer.call("SandboxNetworkAccess", {"host": "a.example"}, "PermissionRequest")
    assert first.card.rule == "Network access to a.example, in this session"
    await observer.sealed("decide", **observer.decision(first, True, always=True))
    same, other = [
        await observer.call("SandboxNetworkAccess", {"host": host}, "PermissionRequest")
        for host in ("a.example", "b.example")
    ]
    assert (await same.decision(), other.card.status) == ("allow", "pending")
