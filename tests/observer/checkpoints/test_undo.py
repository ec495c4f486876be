"""Undo loses nothing: conflicts, later edits, failures half-way, and the disk that checkpoints take."""

import os

import pytest

from observer.checkpoints import undo
from relay.protocol.errors import PulseError
from support.folders import contents, sh


@pytest.mark.parametrize(
    ("theirs", "named"),
    [
        ("sed -i s/changed/mine/ top.txt", "top.txt"),
        ("echo more >> made", "made"),
        ("echo mine > run", "run"),
        ("rm top.txt", "top.txt"),
        ("rmdir docs; mkdir ../away; ln -s ../away docs", "docs/d.txt"),
        ("rmdir docs; echo mine > docs", "docs/d.txt"),
    ],
)
async def test_a_conflict_changes_nothing_and_names_the_file(agent, repository, theirs, named):
    await agent.turn("sed -i 's/line 3 /changed /' top.txt; echo x > made; rm run docs/d.txt")
    sh(repository, theirs)
    before = contents(repository.parent, skip=(".git", "state"))
    plan = await agent.undo()
    assert (plan.conflicts, plan.confirm) == ([str(repository / named)], None)
    assert not (await agent.ask("undo", confirm="")).done
    assert contents(repository.parent, skip=(".git", "state")) == before


async def test_a_folder_that_the_turn_made_stays_if_the_user_has_put_something_in_it(agent, repository):
    await agent.turn("mkdir -p out/sub; touch out/sub/a")
    sh(repository, "touch out/mine out/ignored.log")
    assert "since they hold other things: out" in (await agent.undo()).notes[0]
    assert sorted(os.listdir(repository / "out")) == ["ignored.log", "mine"]


async def test_one_turn_or_one_file_is_undone_and_the_rest_stays(agent, repository):
    await agent.turn("sed -i 's/line 1 /first /' top.txt; touch one")
    await agent.turn("sed -i 's/line 20 /last /' top.txt; touch two")
    await agent.turn()
    with pytest.raises(PulseError, match=r"Turn 3 has no change left to undo\. The last turn that has is 2"):
        await agent.undo()
    await agent.undo(turn=1)
    assert (await agent.changes(), agent.observer.view().checkpoints.undone) == (
        {"top.txt": "edited", "two": "created"},
        [1],
    )
    assert [word in (repository / "top.txt").read_text() for word in ("first", "last")] == [False, True]
    await agent.undo(path=str(repository / "top.txt"))
    assert await agent.changes() == {"two": "created"}
    assert "undone changes that you made" in (await agent.begin())["hookSpecificOutput"]["additionalContext"]


async def test_redo_keeps_later_edits_and_a_plan_that_is_out_of_date_is_not_carried_out(agent, repository):
    await agent.turn("sed -i 's/line 1 /first /' top.txt")
    stale = await agent.ask("plan_undo")
    sh(repository, "echo mine >> top.txt")
    assert not (await agent.ask("undo", confirm=stale.confirm)).done
    await agent.undo()
    sh(repository, "echo again >> top.txt")
    await agent.undo(redo=True)
    lines = (repository / "top.txt").read_text().splitlines()
    assert (lines[0], lines[-2:]) == ("first of top", ["mine", "again"])
    with pytest.raises(PulseError, match="no undo to reverse"):
        await agent.undo(redo=True)


class Killed(BaseException):
    pass


@pytest.mark.parametrize("redo", [False, True])
@pytest.mark.parametrize("fault", [OSError(28, "No space left on device"), Killed()])
async def test_an_undo_that_is_cut_off_at_any_step_is_taken_back(agent, repository, monkeypatch, redo, fault):
    first = contents(repository)
    await agent.turn("rm -r src run; mkdir run; touch run/x src made; echo x >> top.txt; rm link")
    last = contents(repository)
    if redo:
        await agent.undo()
    vault, steps = agent.observer.app.checkpoints.vault, 0
    real = {name: getattr(os, name) for name in ("replace", "rmdir", "chmod")}
    run = vault.run

    def failing(name):
        def step(path, *more, **options):
            nonlocal left
            if str(path).startswith(str(repository)) and (left := left - 1) == -1:
                raise fault
            return real[name](path, *more, **options)

        return step

    async def survive(work):
        def guarded():
            try:
                return work()
            except Killed:
                raise PulseError("failed", "killed") from None

        return await run(guarded)

    for name in real:
        monkeypatch.setattr(undo.os, name, failing(name))
    while True:
        left, run = steps, agent.observer.app.checkpoints.vault.run
        agent.observer.app.checkpoints.vault.run = survive
        try:
            await agent.undo(redo=redo)
            break
        except PulseError:
            await agent.observer.restart()
            await agent.observer.wait(0)
            assert contents(repository) == (first if redo else last), steps
        steps += 1
    assert (contents(repository), steps > 3) == (last if redo else first, True)


async def test_deleting_a_session_frees_its_checkpoints_and_spares_another_sessions(agent, other, repository):
    vault, before = agent.observer.app.checkpoints.vault, contents(repository)
    await other.turn("rm -r docs data")
    await agent.turn("head -c 3000000 /dev/urandom > big")
    await agent.turn("rm big")
    size = vault.objects.size()
    await agent.hook("SessionEnd")
    await agent.ask("delete")
    assert vault.objects.size() < size - 3_000_000
    await other.undo()
    assert contents(repository) == before
    await other.hook("SessionEnd")
    await other.ask("delete")
    assert (
        list(vault.objects.folder.glob("objects/*/*")) == list(vault.objects.folder.glob("projects/*")) == []
    )


async def test_past_the_cap_the_oldest_session_loses_its_checkpoints(agent, other, repository):
    checkpoints = agent.observer.app.checkpoints
    checkpoints.vault._max_bytes = 3_000_000
    for each in (agent, other):
        await each.turn("head -c 2000000 /dev/urandom > big")
        await each.turn("rm big")
    await checkpoints.collect()
    assert "SIDECAR_CHECKPOINT_MB" in agent.observer.events("notice")[-1].text
    assert ((await other.undo()).done, checkpoints.vault.objects.size() < 3_000_000) == (True, True)


async def test_undoing_a_renamed_file_brings_back_its_old_name(agent, repository):
    before = contents(repository)
    await agent.turn("mv top.txt moved.txt; echo more >> moved.txt")
    await agent.undo(path=str(repository / "moved.txt"))
    assert contents(repository) == before


async def test_an_undo_says_that_a_checkpoint_failed_during_its_turn(agent, repository, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    await agent.begin()
    await agent.run("touch tracked")
    with monkeypatch.context() as patch:
        patch.setattr(agent.observer.app.checkpoints.vault.log, "open_window", full)
        await agent.run("touch unseen")
    await agent.end()
    await agent.turn("touch later")
    assert (await agent.undo()).notes == []
    assert "A checkpoint failed during turn 1" in (await agent.undo()).notes[0]


async def test_a_project_whose_folder_is_gone_says_so(agent, repository):
    await agent.turn("echo more >> top.txt")
    sh(repository.parent, f"rm -rf {repository.name}")
    with pytest.raises(PulseError, match="folder is gone"):
        await agent.undo()
