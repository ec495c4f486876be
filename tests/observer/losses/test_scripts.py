import json

import pytest

PACKAGE = json.dumps(
    {
        "workspaces": ["packages/*"],
        "scripts": {
            "clean": "rimraf dist",
            "wipe": "rm -rf data",
            "again": "npm run again && npm run wipe",
            "preseed": "rm -r data",
            "seed": "node seed.js",
            "remove:all": "rm -rf",
            "both": "run-s clean wi*",
            "ship": "./tidy.sh all",
        },
    }
)
MAKEFILE = """\
OUT ?= dist
OBJECTS := $(wildcard *.c)
.PHONY: clean fresh
build:
\t$(CC) -o app $(OBJECTS)
clean: ## Removes output
\t@-$(RM) -r $(OUT) \\
\t  $(OBJECTS:.c=.o)
fresh: clean
\tcd dist
\tfor name in data; do rm -rf $$name; done
again:
\t$(MAKE) fresh
include more.mk
"""
SCRIPT = """\
#!/usr/bin/env bash
set -euo pipefail
ROOT="$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)"
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
wipe() { rm -rf "$ROOT/$1"; }
unused() { git push --force; }
"$PYTHON" -V > "$LOG"
case "${1:-build}" in
  build | b) wipe dist ;;
  all) wipe data ;;
esac
if [ "${2:-}" = --hard ]; then git clean -fdx; fi
"""
FILES = {
    "package.json": PACKAGE,
    "packages/api/package.json": '{"name": "@x/api", "scripts": {"clean": "rm -rf ../../data"}}',
    "more.mk": "ifeq ($(ALL),1)\nGONE = data\nelse\nGONE = dist\nendif\nmore:\n\trm -r $(GONE)\n",
    "Makefile": MAKEFILE,
    "tidy.sh": SCRIPT,
    "justfile": 'out := "dist"\n\nclean dir=out:\n    @rm -rf dist\n\n'
    'wipe name="data":\n    rm -rf {{name}}\nall: clean wipe\n',
    "mise.toml": '[tasks]\nclean = "rm -rf dist"\n[tasks.wipe]\ndepends = ["clean"]\nrun = ["rm -rf data"]\n',
    "Taskfile.yml": "vars: {D: data}\ntasks:\n  clean: [rm -rf dist]\n"
    "  wipe:\n    cmds:\n      - task: clean\n      - rm -rf {{.D}}\n",
    "pyproject.toml": '[tool.poe.tasks]\nclean = "rm -rf dist"\nwipe = {shell = "rm -rf data"}\n',
    "data/rows.csv": "rows",
    "dist/a.js": "built",
    "main.c": "int main;",
}
HARMLESS = [
    *("npm run clean", "yarn clean", "npm test", "npm run absent", "npm install wipe", "make", "make clean"),
    *("make -n fresh", "./tidy.sh", "bash tidy.sh b", "just clean", "just wipe dist", "mise run clean"),
    *("task clean", "poe clean", "cat tidy.sh"),
    "make more",
]
LOSING = [
    *("make more ALL=1", "pnpm -r clean", "npm run clean --workspaces", "npx turbo run clean"),
    "yarn workspaces foreach -A run clean",
    *("npm run wipe", "pnpm wipe", "cd src && bun run wipe", "npm run again", "npm run seed", "yarn both"),
    *(
        "npm run remove:all -- data",
        "npm run ship",
        "npm run clean -w packages/api",
        "pnpm --filter @x/api clean",
    ),
    *(
        "make fresh",
        "make again",
        "make clean OUT=data",
        "OUT=data make clean",
        "cd src; make -C .. -j 4 fresh",
    ),
    *("./tidy.sh all", "cd src && sh ../tidy.sh all", "./tidy.sh build --hard", './tidy.sh "$mode"'),
    *("just wipe", "just all", "mise run wipe", "mise wipe", "task wipe", "uv run poe wipe"),
]


@pytest.mark.parametrize("saved", [lambda text: text, lambda text: "\ufeff" + text.replace("\n", "\r\n")])
async def test_tasks_and_scripts_are_read(gated, saved):
    for name, text in FILES.items():
        (gated.cwd / name).parent.mkdir(parents=True, exist_ok=True)
        (gated.cwd / name).write_bytes(saved(text).encode())
    assert {command: said for command in HARMLESS if (said := await gated.stakes(command))} == {}
    assert [command for command in LOSING if "data/rows.csv" not in str(await gated.stakes(command))] == []
    assert (await gated.card("make fresh")).stakes[0].part == "rm -rf data (in Makefile)"


@pytest.mark.parametrize(
    "text",
    [
        "",
        "{",
        "[]",
        '{"scripts": 1}',
        '{"scripts": {"x": 1}}',
        "x: x\nA = $(A)$(A)\nx:\n\techo $(A) $(",
        "[" * 9999,
    ],
)
async def test_a_malformed_file_holds_nothing(gated, text):
    for name in ("package.json", "Makefile", "justfile", "mise.toml", "Taskfile.yml", "x.sh"):
        (gated.cwd / name).write_text(text)
    assert await gated.stakes("npm run x; make x; just x; mise run x; task x; sh x.sh") == []


async def test_a_rule_of_the_users_reaches_into_a_script_and_undo_covers_what_it_deletes(gated):
    gated.sh("echo 'git push' > ship.sh; echo 'rm -r data' > wipe.sh; mkdir data; echo rows > data/rows")
    gated.rules('[[rule]]\naction = "deny"\ncommand = "git push"\n')
    assert await (await gated.ask("Bash", command="sh ship.sh")).decision() == "deny"
    await gated.run("sh wipe.sh")
    assert (await gated.undo()).done and (gated.cwd / "data" / "rows").read_text() == "rows\n"
