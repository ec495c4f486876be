import sys

import pytest

from observer.checkpoints import objects
from observer.losses import disk, inventory
from observer.model.calls import Action

# The user's own: an only copy, an uncommitted edit, ignored data, build output and a file elsewhere.
USERS = """
    echo mine > notes.md && echo edit >> src/app.py && mkdir -p data dist node_modules/x ~/docs docs
    echo rows > data/rows.csv && echo built > dist/a.js && echo pkg > node_modules/x/i.js && echo tax > ~/docs/tax.pdf
    echo KEY= > .env.example && echo guide > docs/guide.md && git add .env.example docs && git commit -qm more
"""

PASS = [
    "rm -rf node_modules dist",
    'd=$(mktemp -d) && cd "$d" && touch a && rm -rf "$d"',
    'work=$(mktemp -d)\ncleanup() { rm -rf "$work"; }\ntrap cleanup EXIT',
    "rm -r tests",
    "rm -rf absent",
    "rm -rf tests/*",
    "cp .env.example .env",
    "cp notes.md notes.bak",
    "cp data/rows.csv data/rows.$(date +%s).csv",
    "cp -n README.md notes.md",
    "mv notes.md docs/",
    "mv notes.md ~/docs",
    "mv ~/docs/tax.pdf .",
    "mv notes.md old.md && echo new > notes.md",
    "cp notes.md old.md && rm notes.md",
    "mv notes.md $TMPDIR/n && make; mv $TMPDIR/n notes.md",
    "mv dist dist.old && make && rm -rf dist.old",
    "echo more >> notes.md",
    "sed -i s/a/b/ notes.md src/app.py",
    "sed -i '1a\\\nfirst\\\nsecond' src/app.py",
    "sort notes.md > n.tmp && mv n.tmp notes.md",
    "echo x > README.md",
    "find . -name '*.pyc' -delete",
    "find . -type d -empty -delete",
    "find . -path ./data -prune -o -name '*.js' -print0 | xargs -0 rm",
    "find dist -type f | while read f; do rm $f; done",
    "cd absent && rm -rf *",
    "cd absent || exit 1\nrm -rf *",
    "set -e\ncd absent\nrm -rf *",
    "mkdir -p new\ncd new\nrm -rf *",
    "git clone x.git new\ncd new\nrm -rf .git *",
    "ln -s ~/docs link && rm link",
    "rsync -a --delete docs/ dist/",
    "rm -f .git/index.lock",
    "rm -rf ~/.cache/pip",
    "echo A=1 > $TMPDIR/.env",
    "find . -name node_modules -type d -prune -exec rm -rf {} +",
    "find . | grep -E '(__pycache__|\\.pyc$)' | xargs rm -rf",
    "[ -f notes.md ] || cp README.md notes.md",
    "if [ ! -e notes.md ]; then echo x > notes.md; fi",
    "if test -f notes.md; then :; else cp README.md notes.md; fi",
    "B=$(git branch --show-current); git checkout -b x; git checkout $B",
    "python3 -c 'd = tempfile.mkdtemp(); shutil.rmtree(d)'",
    "sqlite3 :memory: 'drop table t'",
    "ls *(.)",
    "cat 2>&1 <<< ''",
    "\\\nls",
]
HOLD = [
    ("rm notes.md", "Deletes notes.md: 1 file, 5 bytes. It exists nowhere else"),
    ("rm -r src", "Deletes src: 2 files, 32 bytes. 1 exists nowhere else: src/app.py"),
    ("rm -r notes.md node_modules", "1 file, 5 bytes, besides build output."),
    ("cp README.md data/rows.csv", "Overwrites data/rows.csv"),
    ("git show HEAD:src/app.py > src/app.py", "Overwrites src/app.py"),
    ("echo x >! notes.md", "Overwrites notes.md"),
    ("mv README.md notes.md", "Overwrites notes.md"),
    ("cd data && rm -rf *", "Deletes files in data"),
    ("cd src; rm ../notes.md", "Deletes notes.md"),
    ("rm *.md", "1 exists nowhere else: notes.md"),
    ("rm -rf .git", "Git's history goes too"),
    ("rm -rf ../app", "Deletes the whole project"),
    ("rm -rf $TMPDIR/*", "which other programs use too"),
    ("rm ~/docs/tax.pdf", "It is outside the project"),
    ("sed -i s/a/b/ ~/docs/tax.pdf", "Edits ~/docs/tax.pdf"),
    ("mv notes.md $TMPDIR", "Moves to a temp or build folder: notes.md"),
    ("mv notes.md dist", "Moves to a temp or build folder: notes.md"),
    ('mv "$f" $TMPDIR', "Moves files that Pulse cannot name"),
    ("mv notes.md dist/ && rm -rf dist", "notes.md"),
    ("mv tests dist/ && rm -rf dist/*", "An earlier part of this command moves"),
    ("mv notes.md new; mv README.md new", "notes.md"),
    ("cp notes.md a && rm notes.md a", "notes.md"),
    ("cp notes.md a && rm notes.md && rm a", "notes.md"),
    ("cp notes.md absent/a; rm notes.md", "notes.md"),
    ("[ -f x ] && cp notes.md a; rm notes.md", "notes.md"),
    ("ln -s ~/docs link && rm -rf link/", "~/docs/tax.pdf"),
    ("ln -s notes.md link && echo x > link", "notes.md"),
    ("cd absent; rm -rf *", "If its `cd` fails, as there is no absent"),
    ('if [ -n "$CI" ]; then cd dist; fi; rm -rf *', "If its `cd` is skipped"),
    ('rm -rf "$somewhere"', "cannot name before it runs"),
    ('echo x > "$somewhere"', "cannot name before it runs"),
    ("find . -name '*.csv' -o -name '*.tmp' | xargs rm", "data/rows.csv"),
    ("find . -not -name '*.py' -type f -delete", "notes.md"),
    ("find . \\( -iname '*.CSV' -o -name x \\) -exec rm {} +", "data/rows.csv"),
    ("find notes.md -delete", "notes.md"),
    ("rm **/*.csv", "data/rows.csv"),
    ("rsync -a --delete docs/ data/", "data/rows.csv"),
    ("scp web:rows.csv data/", "data/rows.csv"),
    ('for f in R*.md; do cp "$f" "${f/README/notes}"; done', "notes.md"),
    ("python3 -c \"import shutil; shutil.rmtree('data')\"", "data/rows.csv"),
    ("unheard-of --flag rm -rf data", "data/rows.csv"),
    ("echo key >> ~/.ssh/authorized_keys", "Changes credentials"),
    ("ssh web 'rm -rf dist'", "Deletes dist and everything in it, on web"),
    ("[ -f notes.md ] && cp README.md notes.md", "notes.md"),
    ("[ -f notes.md ] && make || cp README.md notes.md", "notes.md"),
    ("make && [ -f notes.md ] || cp README.md notes.md", "notes.md"),
    ("cp notes.md absent/; rm notes.md", "notes.md"),
    ("find . | grep dat | xargs rm", "data/rows.csv"),
    ("zip -rm a.zip data", "data/rows.csv"),
    ("python3 -m venv --clear .", "the whole project"),
    ("rm -rf ~/st*", "Pulse's own state"),
]


async def test_what_loses_nothing_passes(gated):
    gated.sh(USERS)
    assert {command: found for command in PASS if (found := await gated.stakes(command))} == {}


async def test_a_loss_is_held_and_named(gated):
    gated.sh(USERS)
    found = [(command, words, " ".join(await gated.stakes(command))) for command, words in HOLD]
    assert [(command, said) for command, words, said in found if words not in said] == []


@pytest.mark.parametrize(
    ("setup", "command", "lost"),
    [
        ("mkdir ~/site; echo x > ~/site/a; ln -s ~/site dist", "rm -rf dist", ""),
        ("mkdir ~/site; echo x > ~/site/a; ln -s ~/site dist", "rm -rf dist/", "~/site/a"),
        ("mkdir -p ~/a/b; echo x > ~/a/dist; ln -s ~/a/b link", "rm -rf link/../dist", "~/a/dist"),
        ("ln -s ~/work/app $TMPDIR/app; echo x > notes", "rm -rf $TMPDIR/app/notes", "notes"),
        ("mkdir 'src/[id]'; echo x > 'src/[id]/page'", "rm -r 'src/[id]'", "src/[id]/page"),
        ("echo x > .hidden; git rm -rq .; git commit -qm none", "rm -rf *", ""),
        ("echo x > .hidden", "shopt -s dotglob; rm *", ".hidden"),
        ("mkdir -p src/target; echo x > src/target/mine", "rm -r src/target", "src/target/mine"),
        (
            "mkdir dist; echo x > dist/a; git add -f dist; git commit -qm a; echo y > dist/a",
            "rm -r dist",
            "dist/a",
        ),
        ("echo lib >> .git/info/exclude; mkdir lib; echo x > lib/a.js", "rm -r lib", ""),
        (
            "echo tmp >> .git/info/exclude; mkdir tmp; echo x > tmp/dev.sqlite3",
            "rm -r tmp",
            "tmp/dev.sqlite3",
        ),
        ("git update-index --assume-unchanged README.md; echo x > README.md", "rm README.md", "README.md"),
        (
            "mkdir -p build/a; echo x | tee build/a.o build/a/release.jks",
            "rm -r build",
            "build/a/release.jks",
        ),
        ("git worktree add -q build/wt; echo x > build/wt/mine", "rm -r build", "build/wt/mine"),
        ("git clone -qb main ~/remote.git build/dep", "rm -rf build", ""),
        ("git worktree add -q $TMPDIR/wt; echo x > $TMPDIR/wt/mine", "rm -rf $TMPDIR/wt", "wt/mine"),
        ("echo x > notes; echo 'os.remove(\"notes\")' > tidy.py", "python3 tidy.py", "notes"),
        ("echo x > new; git add new", "rm new", "new"),
        ("mkdir a; echo x > a/f; tar cf a.tar a; echo y > a/f", "tar xf a.tar", "a/f"),
        ("echo x > $'caf\\xe9\\nnotes'", "rm caf*", "caf……notes"),
        ("git init -q sub; cd sub; echo x > f; git add f; git commit -qm a", "rm -rf sub", "sub/.git"),
        ("git init -q sub; cd sub; echo x > f; git add f; git commit -qm a", "rm sub/f", ""),
        ("git clone -qb main ~/remote.git ~/other", "rm ~/other/README.md", "outside the project"),
    ],
)
async def test_the_same_text_is_judged_by_the_tree(gated, setup, command, lost):
    if "xe9" in setup and sys.platform == "darwin":
        setup = setup.replace("\\xe9", "\\t")
    gated.sh(setup)
    said = " ".join(await gated.stakes(command))
    assert lost in said and bool(said) == bool(lost), said


async def test_a_card_gives_every_part_from_the_sessions_folder_and_what_undo_covers(gated):
    gated.sh("mkdir -p prod/data; seq 500 > prod/data/a; echo b > prod/data/b")
    await gated.run("true")
    gated.cwd /= "prod"
    card = await gated.card("rm -rf data && npm publish; rm -rf ../dist ../tests")
    assert [(stake.part, stake.text.partition(" nowhere")[0], stake.undo) for stake in card.stakes] == [
        ("rm -rf data", "Deletes prod/data: 2 files, 1.9 kB. 2 exist", True),
        ("npm publish", "Publishes or withdraws a package with npm", False),
    ]
    assert (card.cwd, card.risk, "npm" in card.reason) == (str(gated.cwd), "destructive", True)


async def test_only_what_is_the_sessions_alone_counts_as_its_own(gated):
    gated.sh(
        "echo mine > notes.md; echo mine > moved.md; echo edit >> src/app.py; mkdir data; echo x > data/old"
    )
    await gated.run("echo a > new.txt; echo b >> src/util.py; echo c >> src/app.py; echo d >> notes.md")
    await gated.run("mv moved.md renamed.md; echo e > shared.txt")
    await gated.run("""python3 -c "[open(f'data/{n}', 'a').write('x') for n in ('made', 'old')]" """)
    await gated.end_turn()
    gated.sh("echo user >> shared.txt; echo user > data/later")
    names = ["new.txt", "src/util.py", "data/made", "src/app.py", "notes.md", "renamed.md", "shared.txt"]
    names += ["data/old", "data/later"]
    assert [name for name in names if not await gated.card(f"rm {name}")] == names[:3]


async def test_a_call_that_passed_is_marked_and_undone(gated):
    await gated.run("rm -r tests && rm -rf absent")
    await gated.run("touch harmless")
    [mark] = gated.passed()
    assert (mark.note, mark.turn) == ("Deletes tests: 1 file, 20 bytes. Nothing is lost: in a commit.", 1)
    [entry] = gated.observer.store.history.audit(None).entries
    assert (entry.outcome, entry.turn, entry.note) == ("passed", 1, mark.note)
    assert (await gated.undo()).done and (gated.cwd / "tests" / "test_app.py").exists()


async def test_the_sessions_own_work_is_held_if_it_cannot_be_saved(gated, monkeypatch):
    await gated.run("seq 1000 > big")
    monkeypatch.setattr(objects, "MAX_FILE_BYTES", 100)
    assert [stake.undo for stake in (await gated.card("rm big")).stakes] == [False]


async def test_an_edit_is_held_if_the_file_is_too_large_to_save(gated, monkeypatch):
    gated.sh("mkdir data; seq 1000 > data/rows")
    monkeypatch.setattr(objects, "MAX_FILE_BYTES", 100)
    assert await gated.card("head -1 data/rows > t && mv t data/rows")


async def test_a_key_in_a_build_folder_comes_back_with_undo(gated):
    gated.sh("mkdir dist; echo KEY > dist/.env; echo built > dist/a.js")
    assert [stake.undo for stake in (await gated.card("rm -r dist")).stakes] == [True]
    await gated.run("rm -r dist")
    await gated.undo()
    assert (gated.cwd / "dist" / ".env").read_text() == "KEY\n"


async def test_the_write_tool_is_held_only_where_no_checkpoint_covers_it(gated):
    gated.sh("mkdir data; echo x | tee notes.md data/rows ~/elsewhere .env")
    held = {}
    for name in ("notes.md", "data/new", "data/rows", "../../elsewhere", ".env", ".env.local"):
        held[name] = bool(await gated.card("", "Write", file_path=str(gated.cwd / name), content="y"))
    assert [name for name in held if held[name]] == ["data/rows", "../../elsewhere", ".env"]


@pytest.mark.parametrize("limit", ["files", "time"])
async def test_what_is_too_much_to_check_is_held(gated, monkeypatch, limit):
    if limit == "files":
        monkeypatch.setattr(inventory, "MAX_FILES", 1)
    else:
        monkeypatch.setattr(disk, "LOOK_SECONDS", 0)
    assert "more than Pulse can check" in (await gated.stakes("rm -r src"))[0]


async def test_a_call_that_takes_nothing_reads_nothing(gated):
    gate, seen, is_watching = gated.observer.app.gate, [], True

    def note(event, arguments):
        if is_watching and event in ("open", "os.scandir", "os.listdir", "subprocess.Popen"):
            seen.append(arguments[0])

    sys.addaudithook(note)
    try:
        for command in (
            "ls -l | wc",
            "cd src && pytest -q 2>&1",
            "git add -A && git commit -m x",
        ):
            action = Action(id="c", tool="Bash", input={}, command=command)
            assert not gate.assess(action, str(gated.cwd), str(gated.cwd), work=object()).problem
    finally:
        is_watching = False
    assert seen == []
