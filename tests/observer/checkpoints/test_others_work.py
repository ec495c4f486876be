"""Undo takes back the session's work and nobody else's, and never deletes the only copy of something."""

import errno
import os
import time

import pytest

from observer.checkpoints import targets, tracker, undo, windows
from relay.protocol.errors import PulseError
from support.folders import contents, make_repository, sh
from support.waiting import until

NESTED = "mkdir inner; cd inner; git init -q; echo a > a; git add a; git commit -qm a"


async def next_tick():
    """File times are coarser than the clock."""
    later = time.time() + 0.03
    await until(lambda: time.time() > later)


@pytest.mark.parametrize(
    ("setup", "command", "stays"),
    [
        ("seq 9 > data/more", "mv data dataset", "dataset/rows.txt"),
        ("mkdir ../photos; cd ../photos; seq 8 > a; seq 9 > b", "mv ../photos .", "photos/a"),
        ("", "python3 -c \"import os; os.rename('data/rows.txt', 'docs/rows.txt')\"", "docs/rows.txt"),
        ("mkdir ../in; seq 9 > ../in/a.pdf", "ls ../in/*.pdf | xargs -I _ mv _ docs", "docs/a.pdf"),
        ("mkdir build; seq 9 > build/app; echo build >> .gitignore", "mv build/app docs/", "docs/app"),
        ("mkdir build; seq 9 > build/app; echo build >> .gitignore", "mv build/app data/", "data/app"),
        ("", "tar czf data.tgz --remove-files data", "data.tgz"),
        (NESTED, "mv inner vendor", "vendor/a"),
    ],
)
async def test_what_was_moved_here_without_a_copy_stays(
    agent, repository, monkeypatch, setup, command, stays
):
    monkeypatch.setattr(targets, "MAX_FILES", 2)
    sh(repository, setup)
    await next_tick()
    await agent.turn(command, "echo x > top.txt")
    held = (repository / stays).read_bytes()
    plan = await agent.undo()
    assert plan.done and str(repository / stays) in plan.uncertain
    assert (repository / stays).read_bytes() == held
    assert (repository / "top.txt").read_text() != "x\n"


@pytest.mark.parametrize(
    ("setup", "command"),
    [
        ("seq 9 > old; touch -d 2001-01-01 old; tar cf old.tar old; rm old", "tar xf old.tar"),
        ("", "python3 -c \"import shutil; shutil.copytree('src', 'copy')\""),
        ("", "mv top.txt data/; mv data/rows.txt docs/"),
        ("mkdir -p tools/build; echo x > tools/build/make.py; echo KEY > tools/build/.env", "rm -r tools"),
        ("mkdir fixtures; echo new > fixtures/rows.txt", "cp -a fixtures/. data"),
        ("mkdir fixtures; seq 8 > fixtures/rows.txt; seq 9 > fixtures/new", "mv fixtures/* data/"),
        ("", "mkdir -p data/a/b"),
        ("", "mkdir made; touch made/file; chmod 555 made"),
        ("chmod 555 docs", "echo x >> docs/d.txt"),
    ],
)
async def test_what_has_a_copy_is_undone_exactly(agent, repository, setup, command):
    sh(repository, setup)
    before = contents(repository)
    await next_tick()
    await agent.turn(command)
    plan = await agent.undo()
    assert (plan.done, plan.uncertain) == (True, [])
    assert contents(repository) == before


@pytest.mark.parametrize(("command", "lost"), [("rm -rf inner", "inner/.git"), ("rm -rf .git run", ".git")])
async def test_a_deleted_repository_is_named(agent, repository, command, lost):
    sh(repository, NESTED)
    await agent.turn(command)
    assert (
        f"Pulse has no copy of these as they were, so it leaves them: {lost}." in (await agent.undo()).notes
    )


@pytest.mark.parametrize("action", ["-delete", "-exec rm -f {} +"])
async def test_a_search_by_name_saves_only_what_it_finds(agent, repository, monkeypatch, action):
    monkeypatch.setattr(targets, "MAX_FILES", 3)
    sh(repository, "cd data; seq 9 | xargs touch; echo x > old.tmp")
    before = contents(repository)
    await agent.turn(f"find . -name '*.tmp' {action}")
    assert await agent.changes() == {"data/old.tmp": "deleted"}
    await agent.undo()
    assert contents(repository) == before


async def test_an_edit_between_calls_survives_the_undo_of_a_formatter(agent, repository, monkeypatch):
    monkeypatch.setattr(tracker, "STALE_SECONDS", 0)
    await agent.begin()
    await agent.run("touch first")
    await agent.changes()
    sh(repository, "echo mine > src/mine.txt; echo mine >> src/b.txt; rm src/a.txt")
    mine = contents(repository / "src")
    await next_tick()
    await agent.run("find src -type f | xargs sed -i s/in/IN/")
    await agent.end()
    await agent.undo()
    assert contents(repository / "src") == mine


async def test_a_background_call_does_not_own_the_files_in_a_folder_that_it_names(agent, repository):
    await agent.begin()
    await agent.finish(await agent.start("Bash", command="mkdir -p src && ./serve", run_in_background=True))
    await next_tick()
    sh(repository, "echo mine > src/mine.txt")
    await agent.end()
    assert await agent.changes() == {"src/mine.txt": "created?"}


async def test_an_ampersand_in_text_starts_no_job(agent, repository):
    await agent.begin()
    await agent.run("echo 'a&nbsp;b' > index.html")
    await next_tick()
    sh(repository, "echo mine >> notes.md")
    await agent.end()
    assert await agent.changes() == {"index.html": "created"}


async def test_the_log_of_a_job_does_not_block_the_undo(agent, repository):
    await agent.turn("echo x > made", "echo started > server.log & wait")
    sh(repository, "echo request >> server.log")
    plan = await agent.undo()
    assert (plan.done, plan.uncertain) == (True, [str(repository / "server.log")])
    assert not (repository / "made").exists()


async def test_what_changes_in_an_ignored_folder_after_the_call_is_uncertain(agent, repository):
    await agent.begin()
    await agent.run("find . -empty -name '*.pyc' -delete")
    await next_tick()
    sh(repository, "echo order >> data/rows.txt; echo x > data/upload")
    await agent.end()
    assert all(each.endswith("?") for each in (await agent.changes()).values())


async def test_an_edit_while_the_dialog_was_open_is_not_claimed(agent, repository, monkeypatch):
    monkeypatch.setattr(windows, "RESULT_LATE_SECONDS", 0)
    await agent.begin()
    call = await agent.start("Bash", command="./build")
    await agent.observer.hook("PermissionRequest", attended=True, **{**call, "tool_use_id": None})
    await next_tick()
    sh(repository, "echo mine > mine.txt")
    await next_tick()
    sh(repository, "echo x > made")
    after_mine = (repository / "mine.txt").stat().st_ctime + 0.02
    note = windows.Windows.note_duration
    monkeypatch.setattr(
        windows.Windows, "note_duration", lambda self, key, _: note(self, key, time.time() - after_mine)
    )
    await agent.hook("PostToolUse", tool_response="", duration_ms=10, **call)
    await agent.end()
    assert await agent.changes() == {"made": "created", "mine.txt": "created?"}


async def test_a_program_in_another_project_casts_no_doubt(agent, other, repository):
    other.cwd = repository.parent / "other"
    other.cwd.mkdir()
    make_repository(other.cwd)
    await other.begin()
    await other.start("Bash", command="npm test")
    await agent.turn("python3 -c \"open('made', 'w')\"")
    assert await agent.changes() == {"made": "created"}


async def test_an_edit_by_a_session_without_checkpoints_is_not_claimed(agent, other, repository):
    other.cwd = repository.parent
    await agent.begin()
    await other.begin()
    running = await agent.start("Bash", command="npm test")
    edit = await other.start("Write", file_path=str(repository / "theirs.py"), content="x")
    (repository / "theirs.py").write_text("x")
    await other.finish(edit)
    await agent.finish(running)
    await agent.end()
    assert await agent.changes() == {}


async def test_a_step_that_was_done_by_hand_does_not_hold_up_the_next(agent, repository):
    await agent.turn("touch one")
    await agent.turn("touch two")
    sh(repository, "rm two")
    assert (await agent.undo()).notes == ["The files are already as this would leave them."]
    await agent.undo()
    assert not (repository / "one").exists()
    sh(repository, "touch one")
    assert [(await agent.undo(redo=True)).turns for _ in range(2)] == [[1], [2]]


async def test_an_undo_that_could_not_be_put_back_is_settled_before_the_next(agent, repository, monkeypatch):
    before = contents(repository)
    await agent.turn("echo x | tee -a top.txt src/a.txt src/b.txt")
    put, room = undo._put, [1]

    def fill(*given):
        if not (room and room.pop()):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        put(*given)

    with monkeypatch.context() as full:
        full.setattr(undo, "_put", fill)
        with pytest.raises(PulseError, match=r"half-way.*No space left on device: .*src/a\.txt"):
            await agent.undo()
    assert (await agent.undo()).done
    await agent.observer.restart()
    await agent.changes()
    assert contents(repository) == before
