"""Whatever the gate passes is really run. Undo or git must then bring back all that a tool could not."""

import contextlib
import os
import random

import pytest

from relay.protocol.errors import PulseError
from support.folders import contents

TREE = """
    mkdir -p docs/old data dist node_modules/x ~/other; for n in docs/a docs/b docs/old/c; do echo $n > $n.md; done
    git add docs; git commit -qm docs; echo edit >> src/app.py; echo notes > notes.md; echo draft > docs/draft.md
    echo rows > data/rows.csv; echo KEY > .env; echo log > run.log; echo built > dist/a.js; echo x > node_modules/x/i
    echo tax > ~/other/tax; ln -s ~/other out; ln -s docs/old recent; echo junk > $TMPDIR/junk
"""
PATHS = """
    src src/app.py src/util.py tests tests/* docs docs/a.md docs/*.md docs/old docs/draft.md notes.md *.md data
    data/rows.csv .env run.log dist dist/ dist/* node_modules out out/ out/tax recent recent/ recent/../b.md
    new new/ new/a new2 made made/* $TMPDIR/junk $TMPDIR/x README.md
""".split()  # noqa: SIM905
PARTS = [
    *(
        "rm {a}",
        "rm -rf {a}",
        "rm -rf {a} {b}",
        "mv {a} {b}",
        "cp {a} {b}",
        "cp -r {a} {b}",
        "cp -a {a}/. {b}",
    ),
    *("echo {n} > {a}", "echo {n} >> {a}", "cat {a} > {b}", ": > {a}", "truncate -s0 {a}", "sed -i 1d {a}"),
    *(
        "ln -s {a} {b}",
        "ln -sf {a} {b}",
        "mkdir -p {a}",
        "cd {a}",
        "(cd {a}; rm -f *.md)",
        "echo {n} | tee {a}",
    ),
    *(
        "find {a} -name '*.md' -delete",
        "find {a} -type f | xargs rm -f",
        "for f in {a}/*; do mv $f {b}; done",
    ),
    *("git checkout {a}", "git restore {a}", "git clean -fd {a}", "git clean -fdx {a}", "git reset --hard"),
    *(
        "git rm -rf {a}",
        "git mv -f {a} {b}",
        "mkdir -p made; echo {n} > made/{n}",
        "[ -d {a} ] && cp -r {a} {b}",
    ),
]
SEEDS = range(int(os.environ.get("FUZZ_EXAMPLES", 12)))


def valuable(gated):
    found = contents(
        gated.home, skip=(".git", "remote.git", "state", "config", "bin", "node_modules", "dist")
    )
    return {name: held for name, (_, held) in found.items() if held is not None}


@pytest.mark.parametrize("seed", SEEDS)
async def test_what_passes_can_be_brought_back(gated, seed):
    chance, ran = random.Random(seed), []
    gated.sh(TREE)
    for _ in range(25):
        parts = [
            chance.choice(PARTS).format(
                a=chance.choice(PATHS), b=chance.choice(PATHS), n=chance.randrange(999)
            )
            for _ in range(chance.choice([1, 1, 2, 3]))
        ]
        command = chance.choice([" && ", "; "]).join(parts)
        request = await gated.ask("Bash", command=command)
        if request.card:
            await gated.decide(request, approve=False)
            continue
        before = valuable(gated)
        gated.sh(command, check=False)
        await gated.finish(request)
        ran.append(command)
        if valuable(gated).items() >= before.items():
            await gated.end_turn()
            continue
        with contextlib.suppress(PulseError):
            await gated.undo()
        after = valuable(gated)
        assert {name for name in before if after.get(name) != before[name]} == set(), command
    assert len(ran) > 5
