import json

from support.folders import make_repository, sh
from support.model import bash, say

BYPASS = ("--permission-mode", "bypassPermissions")


async def test_a_rebuild_asks_nothing_and_a_loss_is_named_allowed_and_undone(laptop, model, phone):
    make_repository(laptop.project)
    sh(
        laptop.project,
        "printf 'dist\\nnode_modules\\n' >> .git/info/exclude; mkdir dist node_modules; date > dist/a",
    )
    rebuild = ("rm -rf node_modules dist", "d=$(mktemp -d); rm -rf $d", "rm -r docs", "git checkout top.txt")
    model.script("rebuild", *map(bash, rebuild), bash("rm -r data"), bash("mv notes.md data"), say("Done."))
    run = laptop.claude("rebuild", *BYPASS)
    card = await phone.card()
    assert [stake["part"] for stake in card["stakes"]] == ["rm -r data"]
    assert "1 exists nowhere else: data/rows.txt. Undo covers it." in (await laptop.pulse("pending")).out
    refused = await laptop.pulse("approve", card["id"], "--allow", "here", given=b"n\n", check=False)
    assert card["offer"]["in_folder"] in refused.out and not laptop.paths.rules.exists()
    await laptop.pulse("approve", card["id"], "--allow", "here", "-m", "Keep the notes", given=b"y\n")
    await run
    assert "Keep the notes" in json.dumps(model.requests)
    audit = [json.loads(line) for line in (await laptop.pulse("audit", "--json")).out.splitlines()]
    assert [(entry["outcome"], entry["summary"], entry["turn"]) for entry in audit] == [
        ("passed", "rm -rf node_modules dist", None),
        ("passed", "rm -r docs", 1),
        ("approved", "rm -r data", None),
    ]

    await laptop.pulse("undo", card["session"], "--yes")
    assert sh(laptop.project, "cat data/rows.txt notes.md; ls docs") == "rows\nmine\nd.txt\n"
    [rule] = json.loads((await laptop.pulse("rules", "--json")).out)
    assert "By the rule: allow exactly `rm -r data`" in (await laptop.pulse("explain", "rm -r data")).out
    await laptop.pulse("rules", "--remove", rule["id"][:8])
    assert (await laptop.pulse("explain", "rm", "-r", "data")).out.startswith("Held")


async def test_explain_needs_no_observer_and_runs_nothing(scratch):
    make_repository(scratch.project)

    async def explain(*arguments):
        return json.loads((await scratch.pulse("explain", "--json", *arguments)).out)

    found = await explain("touch ran; cd src; rm a.txt b.txt")
    assert (found["outcome"], [stake["undo"] for stake in found["stakes"]]) == ("held", [True])
    assert found["stakes"][0]["text"].endswith("1 exists nowhere else: src/a.txt")
    outcomes = [await explain("rm src/b.txt"), await explain("--level", "all", "rm src/b.txt")]
    assert [each["outcome"] for each in outcomes] == ["passes", "held"]
    assert not (scratch.project / "ran").exists()


async def test_a_users_script_can_opt_out_and_an_agent_cannot_do_so_unasked(laptop, model, phone):
    make_repository(laptop.project)
    off = '{"disableAllHooks": true}'
    model.script("clean", bash("rm notes.md"), say("Done."))
    await laptop.claude("clean", "--settings", off, *BYPASS)
    assert not (laptop.project / "notes.md").exists()
    assert (await laptop.pulse("explain", f"claude -p x --settings '{off}'")).out.startswith("Held")
