"""The user's rules, and the audit."""

import json

import pytest

from observer.approvals import rules_file
from support.model import bash

RULES = """
[[rule]]
action = "deny"
command = "git push"
reason = "I push myself"

[[rule]]
action = "wait"
command = "npm install *"

[[rule]]
action = "deny"
path = "~/vault"

[[rule]]
action = "wait"
path = ".env*"

[[rule]]
action = "wait"
tool = "mcp__billing__*"
"""


async def ruling(observer, asked):
    return "wait" if asked.card else await asked.decision()


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("git push", "deny"),
        ("cd x && sudo /usr/bin/git -C y push origin main", "deny"),
        ("bash -c 'echo $(git push)'", "deny"),
        ("npm install left-pad; git push", "deny"),
        ("git push; if", "deny"),
        ("echo git push", None),
        ("git commit -m 'push it'", None),
        ("npm install left-pad", "wait"),
        ("npm install", None),
        ("cat ~/vault/key", "deny"),
        ("cd ~ && echo x > vault/key", "deny"),
        ("rm -rf ~", "deny"),
        ("cat ~/vaulted", None),
        ("cat sub/.env.local", "wait"),
        ("ls *", None),
    ],
)
async def test_commands_and_paths_at_gate_off(observer, command, expected):
    observer.paths.rules.write_text(RULES)
    await observer.command("gate", level="off")
    assert await ruling(observer, await observer.gate(command)) in (
        {"deny", "wait"} if command.endswith("if") else {expected}
    )


async def test_file_tools_links_and_other_tools(observer):
    observer.paths.rules.write_bytes(RULES.replace("\n", "\r\n").encode("utf-8-sig"))
    (observer.project / "link").symlink_to(observer.project.parent / "vault")
    assert await ruling(observer, await observer.call("Read", {"file_path": "link/key"})) == "deny"
    assert (
        await ruling(observer, await observer.call("Write", {"file_path": "~/vault/a", "content": ""}))
        == "deny"
    )
    assert await ruling(observer, await observer.call("mcp__billing__refund", {})) == "wait"
    assert await ruling(observer, await observer.call("mcp__notes__add", {})) is None


async def test_nothing_standing_answers_for_a_rule_that_waits(observer):
    observer.paths.rules.write_text(RULES)
    assert await (await observer.gate("npm install x", attended=True, tool_use_id="c")).decision() == "ask"
    await observer.command("config", session="s1", config={"allow_tools": ["Bash"]})
    card = (await observer.gate("npm install x", event="PermissionRequest", tool_use_id=None)).card
    assert (card.status, card.rule, card.reason.startswith("Your rule")) == ("pending", None, True)


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        ('[[rule]]\naction = "deny\n', "line 23"),
        (
            '[[rule]]\naction = "permit"\ncommand = "rm"\n',
            "`action` must be 'allow', 'wait' or 'deny' (at line 23)",
        ),
        (
            '[[rule]]\naction = "deny"\ncomand = "rm"\n',
            "`comand` is not a known field. Check its spelling (at line 24)",
        ),
        ('[[rule]]\naction = "deny"\n', "needs a command, a path or a tool (at line 22)"),
        ('[[rules]]\naction = "deny"\n', "`rules` is not a known field. Check its spelling (at line 22)"),
    ],
)
async def test_a_mistake_is_refused_with_its_line_and_the_last_good_rules_stay(observer, mistake, cause):
    observer.paths.rules.write_text(RULES)
    assert await (await observer.gate("git push")).decision() == "deny"
    observer.paths.rules.write_text(RULES.replace("git push", "git pull") + mistake)
    await observer.restart()
    await observer.wait(0)
    [warning] = observer.app.status.snapshot().warnings
    assert cause in warning
    assert await (await observer.gate("git push")).decision() == "deny"
    observer.paths.rules.unlink()
    assert await (await observer.gate("git push")).decision() is None


def test_an_empty_file_has_no_rules():
    assert rules_file.parse("# nothing yet\n") == []


async def test_a_repository_cannot_loosen_them_and_the_audit_only_reads(laptop, model, phone):
    laptop.paths.rules.write_text(RULES)
    (laptop.project / "rules.toml").write_text("")
    settings = json.dumps({"env": {"PULSE_HOME": str(laptop.project)}, "permissions": {"allow": ["Bash"]}})
    model.script("ship", bash("git push; touch pushed"), bash(f"true > '{laptop.paths.rules}'"))
    run = laptop.claude("ship", "--settings", settings)
    await phone.decide(await phone.card(), False, note="No")
    await run
    assert model.has_read("I push myself")
    assert not (laptop.project / "pushed").exists()
    laptop.paths.rules.write_text("[[rule")
    assert "line 1" in (await laptop.pulse("doctor", check=False)).out

    await laptop.pulse("down")
    before = laptop.paths.journal.read_bytes()
    entries = [json.loads(line) for line in (await laptop.pulse("audit", "--json")).out.splitlines()]
    assert [(entry["outcome"], entry["by"], entry["device"]) for entry in entries] == [
        ("denied", "the rule: deny `git push` (I push myself)", None),
        ("denied", phone.name, phone.id),
    ]
    assert "git push; touch pushed" in (await laptop.pulse("audit")).out
    assert laptop.paths.journal.read_bytes() == before
