"""What a session is said to have changed, against an independent reading of the folder."""

import asyncio
import random

import pytest

from observer.checkpoints import objects, project, targets
from relay.protocol.errors import PulseError
from support.folders import contents, difference, random_command, sh
from support.waiting import until

SUBMODULE = """
    git init -q ../module && cd ../module && echo one > inner && git add -A && git commit -qm one && cd ../project
    git -c protocol.file.allow=always submodule -q add ../module vendor && git commit -qm module
"""
CASES = {
    "a script": ("", "python3 -c \"open('src/b.txt', 'a').write('x'); open('made', 'w')\""),
    "a glob": ("touch a.tmp b.tmp", "rm *.tmp"),
    "a command that fails": ("", "echo x >> top.txt && false"),
    "a copy into a folder": ("", "cp top.txt docs"),
    "a rename": ("", "mv src/b.txt src/c.txt && mv docs manual"),
    "120 files": ("", "for n in $(seq 120); do echo $n > f$n; done"),
    "a pack of files": ("", "mkdir many; for n in $(seq 250); do echo $n > many/$n; done; ln -s 1 many/link"),
    "a commit": ("", "echo x >> top.txt && git add -A && git commit -qm work"),
    "a branch switch": (
        "git stash -qu; git switch -qc side; git rm -q top.txt; git commit -qm x",
        "git switch -q main",
    ),
    "no commit": ("rm -rf .git && git init -q", "echo x >> top.txt"),
    "no git": ("rm -rf .git", "rm -r docs; echo x > new"),
    "a submodule": (SUBMODULE, "echo two >> vendor/inner; touch vendor/new"),
    "ignored data": ("", "rm -r data .env"),
    "ignored data in a folder": ("echo x > src/lib/out.log", "rm -rf src"),
    "ignored data by a glob": ("", "cd data && rm *.txt; echo new > ../.env"),
    "a new ignored file": ("", "echo x > run.log"),
    "git clean": ("", "git clean -fdxq"),
    "find": ("", "find . -name '*.txt' -delete"),
    "ignored data that is moved": ("", "mv data kept"),
    "uncommitted work": ("", "git checkout -- ."),
    "a tracked file that is ignored": (
        "echo x > a.log; git add -f a.log",
        "python3 -c \"open('a.log', 'w')\"",
    ),
    "modes": ("", "chmod 600 top.txt; chmod 644 run; chmod 700 docs"),
    "links": ("", "rm link; ln -s docs link; rm -r src; ln -s docs src; rm top.txt; ln -s /nowhere top.txt"),
    "line ends and filters": (
        "echo '* text eol=crlf ident' > .gitattributes; printf '$Id: 1 $\\r\\nb\\n' > f",
        "rm f",
    ),
    "odd names": (
        "touch -- ':(x)' '-n' 'a\nb' '*' 'é'",
        "python3 -c \"import os; [os.remove(n) for n in os.listdir() if len(n) < 5 and n[0] in ':-a*é']\"",
    ),
    "the same size and time": ("echo aa > f; echo bb > g; touch -r f g", "cp -p g f"),
}


def script(folder, text):
    """A command whose own text does not tell what it does."""
    path = folder.parent / "script"
    path.write_text(f"#!/usr/bin/env python3\nimport os\nos.system({text!r})\n")
    path.chmod(0o755)
    return str(path)


@pytest.mark.parametrize("case", CASES)
async def test_the_changes_are_those_on_disk_and_undo_and_redo_are_exact(agent, repository, case):
    sh(repository, CASES[case][0])
    before = contents(repository)
    ended = await agent.turn(CASES[case][1])
    after, git = contents(repository), contents(repository / ".git")
    assert await agent.changes() == difference(before, after) != {}
    assert ended.file_count == agent.observer.view().checkpoints.changed == len(difference(before, after))
    assert {heat.path for heat in (await agent.ask("moment")).files} == {
        str(repository / n) for n in difference(before, after)
    }
    assert (await agent.ask("digest", after=0)).file_count == ended.file_count
    assert (await agent.undo()).done
    assert (contents(repository), await agent.changes()) == (before, {})
    assert (await agent.undo(redo=True)).done
    assert (contents(repository), contents(repository / ".git")) == (after, git)


@pytest.mark.parametrize("seed", range(6))
async def test_random_turns_are_undone_one_by_one_and_redone(agent, repository, seed):
    chance, states = random.Random(seed), [contents(repository)]
    for _ in range(3):
        await agent.begin()
        for _ in range(6):
            await agent.run(random_command(chance, repository))
            if chance.random() < 0.1:
                await agent.observer.settle()
                await agent.observer.restart()
        ended = await agent.end()
        states.append(contents(repository))
        assert await agent.changes(turn=ended.turn) == difference(*states[-2:])
    assert await agent.changes() == difference(states[0], states[-1])
    for state in states[-2::-1]:
        await agent.undo()
        assert contents(repository) == state
    for state in states[1:]:
        await agent.undo(redo=True)
        assert contents(repository) == state
    await agent.undo(turn=2, later_turns=True)
    assert contents(repository) == states[1]


async def test_what_changes_nothing_is_not_reported(agent, repository):
    ended = await agent.turn(
        "rm -f absent", "touch top.txt", "echo x > f", "rm f", "git add -A; git commit -qm mine"
    )
    assert (ended.files, await agent.changes()) == ([], {})
    with pytest.raises(PulseError, match="Turn 1 has no change"):
        await agent.undo()


async def test_edits_outside_the_starting_folder_and_outside_the_project_are_seen(agent, repository):
    agent.cwd, outside = repository / "src", repository.parent / "elsewhere.txt"
    outside.write_text("old")
    await agent.turn("python3 -c \"open('../top.txt', 'w')\"", f"echo new > {outside}")
    assert await agent.changes() == {"top.txt": "edited", "../elsewhere.txt": "edited"}
    assert "+new" not in (await agent.ask("diff")).diff.text
    assert "+new" in (await agent.ask("diff", path=str(outside), unlock=True)).diff.text
    await agent.undo()
    assert outside.read_text() == "old"


async def test_an_agent_that_moves_to_a_worktree_is_followed(agent, repository):
    await agent.begin()
    await agent.run("git worktree add -q .claude/worktrees/w")
    agent.cwd = repository / ".claude" / "worktrees" / "w"
    await agent.run("python3 -c \"open('top.txt', 'w')\"")
    await agent.end()
    assert await agent.changes() == {".claude/worktrees/w/top.txt": "edited"}


async def test_a_file_that_is_no_longer_ignored_is_never_deleted_as_new(agent, repository):
    await agent.turn(script(repository, ": > .gitignore; printf MORE=2 >> .env"))
    assert await agent.changes() == {".gitignore": "edited", ".env": "edited"}
    assert "no copy of these as they were, so it leaves them: .env" in (await agent.undo()).notes[0]
    assert ((repository / ".env").read_text(), (repository / "data" / "rows.txt").exists()) == (
        "SECRET=1\nMORE=2",
        True,
    )


async def test_ignored_data_that_a_script_moved_or_deleted_is_named_and_not_deleted(agent, repository):
    await agent.turn(script(repository, "mv data kept; rm .env; touch new"))
    plan = await agent.undo()
    assert ".env, data." in plan.notes[0] and plan.uncertain == [str(repository / "kept" / "rows.txt")]
    assert ((repository / "kept" / "rows.txt").exists(), (repository / "new").exists()) == (True, False)


async def test_the_users_edits_before_between_and_during_turns_are_not_the_sessions(agent, repository):
    await agent.turn("sed -i 's/line 1 /first /' top.txt")
    sh(repository, "sed -i 's/line 10 /mine /' top.txt; echo x > between; rm docs/d.txt")
    await agent.begin()
    await agent.run("python3 -c \"open('made', 'w')\"")
    await agent.ask("changes")
    sh(repository, "echo x > thinking; sed -i 's/line 5 /mine /' src/b.txt; rm notes.md")
    await asyncio.sleep(project.TICK_SECONDS * 2)
    await agent.run("sed -i 's/line 20 /last /' top.txt src/b.txt")
    await asyncio.sleep(project.TICK_SECONDS * 2)
    call = await agent.start("Bash", command="sleep 1; touch plain")
    sh(repository, "touch plain meanwhile")
    await agent.finish(call)
    await agent.end()
    own = {"top.txt": "edited", "src/b.txt": "edited", "made": "created", "plain": "created"}
    assert await agent.changes() == own | {"meanwhile": "created?"}
    assert "+mine" not in (await agent.ask("diff")).diff.text
    plan = await agent.undo(turn=1, later_turns=True)
    assert (plan.done, plan.uncertain) == (True, [str(repository / "meanwhile")])
    status = [
        " D docs/d.txt",
        " M src/a.txt",
        " M src/b.txt",
        " M top.txt",
        "?? between",
        "?? meanwhile",
        "?? thinking",
    ]
    assert sh(repository, "git status --short").splitlines() == status
    assert [
        line
        for line in sh(repository, "git diff top.txt src/b.txt").splitlines()
        if line[:2] in ("+m", "+f", "+l")
    ] == [
        "+mine of src/b",
        "+mine of top",
    ]
    await agent.undo(path=str(repository / "meanwhile"), include_uncertain=True)
    assert not (repository / "meanwhile").exists()


async def test_a_change_that_either_of_two_sessions_may_have_made_is_claimed_by_neither(
    agent, other, repository
):
    for each in (agent, other):
        await each.begin()
    await agent.run("python3 -c \"open('first', 'w')\"")
    await asyncio.sleep(project.TICK_SECONDS * 2)
    calls = [
        await agent.start("Bash", command="make; touch named"),
        await other.start("Bash", command="make"),
    ]
    sh(repository, "touch either named")
    for each, call in zip((agent, other), calls, strict=True):
        await each.finish(call)
    await agent.end()
    assert await agent.changes() == {"first": "created", "named": "created", "either": "created?"}
    assert await other.changes() == {"either": "created?"}
    with pytest.raises(PulseError, match="An agent is working in this folder"):
        await agent.undo()


async def test_what_the_user_changes_while_a_card_waits_is_not_the_calls_and_is_what_undo_restores(
    agent, repository
):
    observer = agent.observer
    await observer.command("gate", level="risky")
    await agent.begin()
    held = await observer.gate("rm -rf data; make")
    sh(repository, "echo more >> data/rows.txt; echo x > mine")
    before = contents(repository)
    await asyncio.sleep(project.TICK_SECONDS * 2)
    await observer.command("decide", **observer.decision(held, True))
    assert await held.decision() == "allow"
    sh(repository, "rm -rf data")
    await agent.finish({name: held.payload[name] for name in ("tool_name", "tool_input", "tool_use_id")})
    await agent.end()
    await agent.undo()
    assert contents(repository) == before


@pytest.mark.parametrize(
    "meanwhile", ["", "echo x >> src/lib/c.txt", "echo x > src/lib/new", "mv src old && mv data src"]
)
async def test_a_folder_is_saved_again_before_its_removal_only_if_it_has_changed(
    agent, repository, meanwhile
):
    await asyncio.sleep(project.TICK_SECONDS * 2)
    await agent.begin()
    sh(repository, meanwhile)
    tracked = agent.observer.app.checkpoints.vault.project(str(repository))
    assert targets.is_unseen([f"{repository}/src"], tracked) == bool(meanwhile)
    before = contents(repository)
    await agent.run("rm -rf src")
    await agent.end()
    await agent.undo()
    assert contents(repository) == before


async def test_a_formatter_hook_belongs_to_its_edit_and_a_background_jobs_files_are_uncertain(
    agent, repository
):
    await agent.begin()
    call = await agent.start("Write", file_path=str(repository / "new.py"), content="x=1")
    (repository / "new.py").write_text("x=1")
    await agent.finish(call)
    await agent.ask("changes")
    (repository / "new.py").write_text("x = 1\n")
    await agent.run("./serve > served &")
    await asyncio.sleep(project.TICK_SECONDS * 2)
    sh(repository, "echo up >> served; touch built")
    await agent.end()
    assert await agent.changes() == {"new.py": "created", "served": "created", "built": "created?"}
    assert "+x = 1" in (await agent.ask("diff")).diff.text


async def test_a_long_command_shows_its_changes_while_it_runs(agent, repository):
    await agent.begin()
    await agent.start("Bash", command="make")
    sh(repository, "touch half")

    async def shown():
        await agent.observer.wait(0)
        return agent.observer.view().checkpoints.changed == 1

    await until(shown)


async def test_time_travel_the_default_branch_renames_and_commits(agent, repository):
    sh(
        repository,
        "git clone -q --bare . ../origin && git remote add origin ../origin && git switch -qc work",
    )
    first = await agent.turn("echo one > top.txt; git commit -qm One top.txt; git push -q origin work")
    await agent.turn(
        "echo two > top.txt; git mv src/b.txt src/e.txt; git commit -qm Two top.txt src/b.txt src/e.txt"
    )
    assert await agent.changes(seq=first.seq) == {"top.txt": "edited"}
    assert "+one" in (await agent.ask("diff", seq=first.seq)).diff.text
    found = await agent.ask("changes")
    assert [(commit.subject, commit.pushed) for commit in found.commits] == [("Two", False), ("One", True)]
    counts = [
        (file.added, file.removed, bool(file.renamed_from), bool(file.renamed_to)) for file in found.files
    ]
    assert counts == [(0, 0, False, True), (0, 0, True, False), (1, 20, False, False)]
    assert await agent.changes(branch=True) == await agent.changes() | {
        "src/a.txt": "edited",
        "notes.md": "created",
    }
    commits, push = (await agent.undo(turn=1, later_turns=True)).notes
    assert (
        f"2 commits that it made will stay. Turn 1 began at commit {sh(repository, 'git rev-parse main')[:10]}"
        in commits
    )
    assert "cannot be reversed: echo one" in push


async def test_nothing_that_a_repository_configures_is_run_and_nothing_in_it_is_written(agent, repository):
    programs = (
        "core.fsmonitor",
        "filter.x.clean",
        "filter.x.smudge",
        "diff.x.textconv",
        "diff.external",
        "merge.x.driver",
    )
    settings = "; ".join(f"git config {name} 'touch {repository}/../ran; cat'" for name in programs)
    sh(repository, f"echo '* filter=x diff=x merge=x' > .gitattributes; {settings}; touch top.txt")
    files = list((repository / ".git").rglob("*"))
    times = [path.stat().st_mtime_ns for path in files]
    await agent.turn("echo x >> top.txt")
    for kind in ("changes", "diff"):
        await agent.ask(kind, branch=True)
    await agent.undo()
    assert (repository.parent / "ran").exists() is False
    assert (list((repository / ".git").rglob("*")), [path.stat().st_mtime_ns for path in files]) == (
        files,
        times,
    )


async def test_a_checkpoint_outlives_the_repository_and_even_the_project(agent, repository):
    before = contents(repository)
    await agent.turn(f"rm -rf {repository}")
    await agent.undo()
    assert contents(repository) == before


async def test_home_and_a_folder_that_is_too_large_get_no_checkpoints_and_say_so(agent, other, monkeypatch):
    monkeypatch.setattr(project, "FOLDER_LIMITS", (2, 10**6))
    sh(agent.cwd, "touch a b c")
    other.cwd = agent.cwd.parent
    for each, cause in ((agent, "too large: it has more than 2 files"), (other, "home folder")):
        assert (await each.turn("touch d")).outcome == "done"
        assert cause in agent.observer.view(each.session).checkpoints.problem
        with pytest.raises(PulseError, match=cause):
            await each.changes()


@pytest.mark.parametrize("where", ["data/big", "big", ".git"])
async def test_a_card_says_if_what_it_deletes_cannot_be_undone(agent, repository, monkeypatch, where):
    monkeypatch.setattr(objects, "MAX_FILE_BYTES", 1000)
    if not (repository / where).exists():
        (repository / where).write_bytes(bytes(2000))
    await agent.observer.command("gate", level="risky")
    await agent.begin()
    cards = [
        (await agent.observer.call("Bash", {"command": f"rm -rf {name}"})).card for name in (where, "src")
    ]
    assert [[stake.undo for stake in card.stakes] for card in cards] == [[False], [True]]


async def test_a_name_that_is_not_utf8_is_shown_and_restored(agent, repository):
    sh(repository, r"""echo x > "$(printf 'caf\351')" """)
    before = contents(repository)
    await agent.turn("rm caf*")
    assert await agent.changes() == {r"caf\xe9": "deleted"}
    await agent.observer.restart()
    await agent.undo(path=rf"{repository}/caf\xe9")
    assert contents(repository) == before


async def test_what_the_user_changes_while_a_dialog_without_a_card_is_open_is_not_the_calls(
    agent, repository
):
    with agent.observer.keyring.changing() as keys:
        keys.devices.clear()
    await agent.begin()
    call = await agent.start("Bash", command="make")
    await agent.hook("PermissionRequest", tool_name="Bash", tool_input=call["tool_input"])
    sh(repository, "touch mine")
    await agent.ask("changes")
    assert await agent.changes() == {}
    await agent.hook("Interrupt")
    await agent.observer.settle()
    assert await agent.changes() == {}


async def test_what_changed_while_pulse_was_away_in_the_middle_of_a_call_is_uncertain(agent, repository):
    await agent.begin()
    await agent.start("Bash", command="make")
    sh(repository, "touch whose")
    agent.observer.now += 3600
    await agent.observer.restart()
    assert await agent.changes() == {"whose": "created?"}
