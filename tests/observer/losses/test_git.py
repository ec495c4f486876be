import pytest

from support.folders import contents

DIRTY = "echo edit >> src/app.py"
TOPIC = "git checkout -qb topic; echo x > t; git add t; git commit -qm 'Try it'; git checkout -q main"
CONFLICT = f"""{TOPIC}; echo y > t; git add t; git commit -qm ours; git merge -q topic || true"""
SUBMODULE = "git -c protocol.file.allow=always submodule add -q -b main ~/remote.git lib; git commit -qm lib"
TRACKS_ENV = "git checkout -qb o; echo a > .env; git add -f .env; git commit -qm env; git checkout -q main"
WORKTREE = "echo KEY > .env; git worktree add -q ../wt; cp .env ../wt"


@pytest.mark.parametrize(
    ("setup", "command", "lost"),
    [
        ("", "git checkout src/app.py", ""),
        (DIRTY, "git checkout src/app.py", "Discards the changes to src/app.py"),
        (DIRTY, "git checkout src/util.py", ""),
        (DIRTY, "git checkout src", "src/app.py"),
        (DIRTY, "git branch src; git checkout main", ""),
        (f"{DIRTY}; git branch src", "git checkout src", ""),
        (DIRTY, "cd tests && git checkout -- .", ""),
        (DIRTY, "cd tests && git reset --hard", "src/app.py"),
        (DIRTY, "git checkout -f main", "src/app.py"),
        (DIRTY, "git rm -f src/app.py", "src/app.py"),
        (DIRTY, "git stash && git reset --hard origin/main && git stash pop", ""),
        (DIRTY, "git stash && git stash drop", "an earlier part"),
        (
            DIRTY,
            "git checkout -b x && git commit -am x && git checkout main && git branch -D x",
            "an earlier part",
        ),
        (f"{DIRTY}; git stash -q", "git stash pop; git checkout .", "an earlier part"),
        (f"{DIRTY}; git stash -q", "git stash drop", "Throws away 1 stash"),
        ("", "git stash clear", ""),
        (f"{DIRTY}; git add .", "git restore .", ""),
        (f"{DIRTY}; git add .", "git restore --staged . && git restore .", "src/app.py"),
        (f"{DIRTY}; git add .", "git checkout HEAD src", "src/app.py"),
        ("echo x > new; git add new; rm new", "git reset --hard", "only git's index"),
        (f"{TOPIC}; echo mine > t", "git checkout topic -- t", "Discards the changes to t"),
        (CONFLICT, "git checkout --theirs t", ""),
        (DIRTY, "git checkout --ours src/app.py", "src/app.py"),
        (TOPIC, "git branch -D topic", "drops 1 commit that no other branch holds: “Try it”"),
        (f"{TOPIC}; git merge -q topic", "git branch -D topic", ""),
        (f"{TOPIC}; git push -q origin topic", "git branch -D topic", ""),
        (f"{TOPIC}; git branch twin topic", "git branch -D topic", ""),
        (f"{TOPIC}; git branch twin topic", "git branch -D topic twin", "Try it"),
        (TOPIC, "git checkout -B topic", "Try it"),
        (TOPIC, "git branch -M main topic", "Try it"),
        (TOPIC, "git checkout topic && git reset --hard HEAD~1", "Try it"),
        (f"{TOPIC}; git checkout -q topic", "git reset --hard main", "Try it"),
        (f"{TOPIC}; git checkout -q topic", "git branch backup && git reset --hard main", ""),
        ("mkdir dist; echo x > dist/a", "git clean -fdx", ""),
        ("echo x > .env", "git clean -fd", ""),
        ("echo x > .env", "git clean -fdx", ".env"),
        ("echo x > .env", "git clean -fdx -e .env", ""),
        ("mkdir new; echo x > 'new/a \"b\"é'", "git clean -f new/", 'new/a "b"é'),
        (WORKTREE, "git worktree remove --force ../wt", ""),
        (f"{WORKTREE}; echo x > ../wt/notes", "git worktree remove --force ../wt", "wt/notes"),
        ("", "git reflog expire --dry-run --all", ""),
        (f"{TOPIC}; git merge -q --squash topic; git commit -qm all", "git branch -D topic", ""),
        (TRACKS_ENV, "git checkout o", ""),
        (f"{TRACKS_ENV}; echo mine > .env", "git checkout o", "Overwrites .env"),
        (f"{TRACKS_ENV}; echo mine > .env", "git merge o", "Overwrites .env"),
        (SUBMODULE, "git rm -f lib", ""),
        (f"{SUBMODULE}; echo x > lib/.env", "git rm -f lib", "lib/.env"),
        (SUBMODULE, "git submodule foreach git clean -fdx", "cannot name"),
        (SUBMODULE, "git submodule foreach git pull", ""),
        (SUBMODULE, "git submodule update --force", "in submodules"),
        ("", "git filter-branch", "Rewrites git history"),
        ("git init -q $TMPDIR/try", "cd $TMPDIR/try && git filter-branch", ""),
        ("", 'git -C "$repo" reset --hard', "cannot name"),
        ("", "GIT_DIR=../x/.git git reset --hard", "cannot name"),
        ("echo junk > .git/index", "git checkout -- .", "cannot tell what it would lose"),
    ],
)
async def test_git_is_asked_what_would_be_lost(gated, setup, command, lost):
    gated.sh(setup)
    said = " ".join(await gated.stakes(command))
    assert lost in said and bool(said) == bool(lost), said


async def test_a_force_push_names_the_commits_that_it_drops_and_whose_they_are(gated):
    gated.sh("""
        for author in 'Dev <dev@example.com>' 'Ann <a@example.com>' 'Bo <b@example.com>'; do
            git commit -q --allow-empty --author "$author" -m "By ${author%% *}"
        done
        git push -q && git reset -q --hard HEAD~3
    """)
    [stake] = (await gated.card("git push --force-with-lease")).stakes
    assert "Drops 3 commits from origin/main, 2 by other people (Bo and Ann): “By Bo”" in stake.text
    assert not stake.undo
    assert "has not been fetched" in (await gated.stakes("git push -f origin main:new"))[0]


async def test_the_sessions_own_commits_and_stashes_may_go_unless_they_hold_the_users_work(gated):
    gated.sh("echo mine > notes.md")
    for name, staged in (("own", "made"), ("mixed", ".")):
        await gated.run(f"git checkout -qb {name} && echo {name} > made")
        await gated.end_turn()
        await gated.run(f"git add {staged} && git commit -qm {name} && git checkout -q main")
    await gated.run("echo probe >> README.md")
    await gated.end_turn()
    await gated.run("git stash -q")
    commands = ("git branch -D own", "git stash drop", "git branch -D mixed")
    assert [bool(await gated.card(command)) for command in commands] == [False, False, True]
    assert gated.sh("git rev-parse --short=10 own").strip() in gated.passed()[-2].note


async def test_a_file_that_git_checks_out_with_crlf_can_be_the_sessions_own(gated):
    gated.sh("git config core.autocrlf true; rm README.md; git checkout README.md")
    await gated.run("echo more >> README.md")
    assert await gated.stakes("git checkout README.md") == []


async def test_looking_writes_nothing_and_runs_nothing_that_the_repository_names(gated):
    gated.sh("""
        echo '* filter=spy' > .gitattributes; git add .; git commit -qm spy; touch src/*; echo edit >> README.md
        git config filter.spy.clean 'touch ~/ran; cat'; git config core.fsmonitor 'touch ~/ran'
    """)
    before = contents(gated.cwd, skip=())
    for command in ("rm -r src", "git reset --hard", "git clean -fdx", "git push -f", "git stash clear"):
        await gated.card(command)
    assert (contents(gated.cwd, skip=()) == before, (gated.home / "ran").exists()) == (True, False)
