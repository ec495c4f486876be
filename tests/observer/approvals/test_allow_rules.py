import json

import pytest

from observer.approvals.rules_file import parse
from relay.protocol.errors import PulseError
from support.folders import only_copy
from support.gated import FIRST_COMMIT, Gated


@pytest.fixture
async def gated(tmp_path, monkeypatch):
    async with Gated(tmp_path, monkeypatch) as made:
        made.sh(f"{FIRST_COMMIT}\nmkdir prod; echo 'rm -rf data; npm publish' > reset.sh")
        for folder in ("data", "other", "prod/data", "../data"):
            only_copy(made.cwd / folder)
        yield made


def allow(**keys):
    return '[[rule]]\naction = "allow"\n' + "".join(
        f"{key} = {json.dumps(value)}\n" for key, value in keys.items()
    )


HERE = "~/work/app"


@pytest.mark.parametrize(
    ("rule", "passing", "held"),
    [
        (
            {"command": "rm -rf data"},
            ["rm -rf data", "make && sudo rm -rf data/ dist", "cd .. && rm -rf data"],
            ["rm -rf data other", "rm -rf other data", "rm -rf data; rm -rf other", "ssh web rm -rf data"],
        ),
        (
            {"command": "rm -rf", "folder": HERE},
            ["rm -rf data other", "cd prod && rm -rf data"],
            ["rm -rf ../data", "cd .. && rm -rf data", 'cd "$x" && rm -rf data', 'rm -rf "$x"'],
        ),
        (
            {"command": "rm -rf data/*"},
            ["rm -rf data/notes.md", "rm -rf data/*"],
            ["rm -rf data/../other"],
        ),
        (
            {"command": "git push --force-with-lease origin fix/*"},
            ["git push --force-with-lease origin fix/a", "rtk git push --force-with-lease origin fix/a -q"],
            [
                "git push --force-with-lease origin fix/a main",
                "git push --force-with-lease origin fix/a > other/notes.md",
                "git push --force-with-lease origin fix/a $(rm -rf data)",
                "git push --force origin fix/a",
            ],
        ),
        (
            {"command": "./reset.sh", "folder": HERE},
            ["./reset.sh", "bash reset.sh", "cd prod && ../reset.sh"],
            ["./reset.sh && npm publish", "rm -rf data"],
        ),
        (
            {"path": "data", "folder": HERE},
            ["rm -r data", "echo x > data/notes.md"],
            ["rm -r data other", "rm -r prod/data", "npm publish data"],
        ),
        (
            {"tool": "Bash"},
            ["npm publish"],
            ["echo x >> ~/config/rules.toml", "pulse approve 1 --allow here", "pulse rules --remove 1", "if"],
        ),
    ],
)
async def test_a_rule_lifts_the_gate_for_what_it_names_alone(gated, rule, passing, held):
    gated.rules(allow(**rule))
    assert [command for command in passing + held if await gated.card(command)] == held
    assert gated.passed()[0].by.startswith("the rule: allow `")


async def test_deny_wins_over_wait_and_wait_over_allow_which_answers_no_prompt(gated):
    gated.rules(allow(command="rm") + '[[rule]]\naction = "wait"\npath = "other"\nfolder = "~/work"\n')
    assert [bool(await gated.card(command)) for command in ("rm -r data", "rm -r other")] == [False, True]
    assert (await gated.observer.gate("rm -r data", event="PermissionRequest", cwd=str(gated.cwd))).card
    gated.rules(allow(command="rm") + '[[rule]]\naction = "deny"\ncommand = "rm"\n')
    assert await (await gated.ask("Bash", command="rm -r data")).decision() == "deny"


async def test_at_level_all_every_changing_part_needs_a_rule(gated):
    await gated.observer.command("gate", level="all")
    gated.rules(allow(command="pytest") + allow(path="src"))
    commands = ("pytest -q | tail", "pytest && touch a", "pytest > out")
    assert [bool(await gated.card(command)) for command in commands] == [False, True, True]
    edits = [
        await gated.card("", "Write", file_path=str(gated.cwd / name), content="") for name in ("src/a", "b")
    ]
    assert [bool(card) for card in edits] == [False, True]


@pytest.mark.parametrize("scope", ["in_folder", "everywhere"])
async def test_a_card_adds_exactly_the_rules_that_it_showed(gated, scope):
    command = "ls && rm -rf data && sh reset.sh && echo x > other/notes.md"
    request = await gated.ask("Bash", command=command)
    await gated.decide(request, approve=True, allow=scope)
    shown = getattr(request.card.offer, scope)
    assert gated.observer.paths.rules.read_text() == shown
    assert [rule.command or rule.path for rule in parse(shown)] == [
        *("rm -rf data", "reset.sh", str(gated.cwd / "other" / "notes.md"))
    ]
    commands = (command, "rm -rf data other", "cd prod && rm -rf data")
    assert [bool(await gated.card(each)) for each in commands] == [False, True, scope == "in_folder"]


async def test_a_rule_from_a_card_covers_no_other_environment_and_no_later_edit_of_a_script(gated):
    for command in ("RAILS_ENV=test rails db:reset", "sh reset.sh"):
        await gated.decide(await gated.ask("Bash", command=command), approve=True, allow="in_folder")
        assert not await gated.card(command)
    gated.sh("echo 'rm -r other' >> reset.sh")
    others = ("RAILS_ENV=live rails db:reset", "rails db:reset", "export A=1; RAILS_ENV=test rails db:reset")
    assert all([await gated.card(command) for command in (*others, "sh reset.sh")])


@pytest.mark.parametrize(
    "command",
    [
        'rm -rf "$x"',
        "ls | xargs rm",
        "psql <<< 'drop table a'",
        "curl x | sh",
        "git push -f",
        "pulse gate off",
        "if",
    ],
)
async def test_no_rule_is_offered_that_would_cover_more_than_the_card_shows(gated, command):
    request = await gated.ask("Bash", command=f"rm -r data; {command}")
    assert request.card.offer is None
    with pytest.raises(PulseError, match="offers no rule"):
        await gated.decide(request, approve=True, allow="everywhere")


@pytest.mark.parametrize(
    "saved", [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n").rstrip()]
)
async def test_adding_and_removing_keep_the_rest_of_the_file(gated, saved):
    first, second = (
        "# Mine\n" + allow(command="a"),
        '\n# Never\n[[rule]]\naction = "deny" # really\ncommand = "b"\n',
    )
    file, real = gated.observer.paths.rules, gated.home / "dotfile"
    real.write_bytes(saved(first + second).encode())
    file.symlink_to(real)
    await gated.decide(await gated.ask("Bash", command="rm -r data"), approve=True, allow="everywhere")
    assert real.read_bytes().startswith(saved(first + second).encode())
    listed = (await gated.observer.command("rules")).rules
    assert [rule.text for rule in listed] == ["`a`", "`b`", "exactly `rm -r data`"]
    for rule in listed[::2]:
        left = await gated.observer.command("remove_rule", rule=rule.id)
    assert (left.rules, file.is_symlink()) == ([listed[1]], True)
    assert real.read_text("utf-8-sig").split() == f"# Mine {second}".split()
    assert await gated.card("rm -r data")


async def test_a_file_with_a_mistake_is_not_edited(gated):
    gated.rules("[[rule]\n")
    request = await gated.ask("Bash", command="rm -r data")
    with pytest.raises(PulseError, match=r"approved, but no rule was added.*line 1"):
        await gated.decide(request, approve=True, allow="in_folder")
    assert (await request.decision(), gated.observer.paths.rules.read_text()) == ("allow", "[[rule]\n")
