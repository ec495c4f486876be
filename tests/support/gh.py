"""A stand-in for GitHub's `gh`: `pr view` and `pr diff`, with the options and JSON fields of version 2.23."""

import json
import sys

_PROGRAM = """
import argparse, json, pathlib, sys

state = pathlib.Path(sys.argv[0]).with_suffix(".json")
pulls = json.loads(state.read_text())
parser = argparse.ArgumentParser(allow_abbrev=False)
commands = parser.add_subparsers(required=True).add_parser("pr").add_subparsers(dest="command", required=True)
view, diff = commands.add_parser("view"), commands.add_parser("diff")
view.add_argument("--json", required=True)
diff.add_argument("--color", choices=["always", "never", "auto"])
for command in (view, diff):
    command.add_argument("number")
given = parser.parse_args()
if given.number not in pulls:
    sys.exit(f"GraphQL: Could not resolve to a PullRequest with the number of {given.number}. (repository.pullRequest)")
heads = pulls[given.number]
if given.command == "diff":
    print(heads[0]["diff"], end="")
    pulls[given.number] = heads[1:] or heads
    state.write_text(json.dumps(pulls))
else:
    for name in set(given.json.split(",")) - heads[0]["fields"].keys():
        sys.exit(f'Unknown JSON field: "{name}"')
    print(json.dumps({name: heads[0]["fields"][name] for name in sorted(given.json.split(","))}))
"""


def add_pull_request(folder, number, *heads):
    """`folder` is on PATH. Each head is a commit and its added line. The next is pushed as soon as a diff is read."""
    (folder / "gh").write_text(f"#!{sys.executable} -IS{_PROGRAM}")
    (folder / "gh").chmod(0o755)
    fields = {"number": number, "title": "Add a total", "body": "Sums the cart.", "state": "OPEN"}
    fields |= {
        "url": f"https://github.com/acme/shop/pull/{number}",
        "baseRefName": "main",
        "headRefName": "total",
    }
    start = (
        "diff --git a/cart.py b/cart.py\nnew file mode 100644\n--- /dev/null\n+++ b/cart.py\n@@ -0,0 +1 @@\n"
    )
    states = [
        {"fields": {**fields, "headRefOid": commit.ljust(40, "0")}, "diff": f"{start}+{line}\n"}
        for commit, line in heads
    ]
    (folder / "gh.json").write_text(json.dumps({number: states}))
