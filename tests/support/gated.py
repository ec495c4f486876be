"""A project, and a session in it whose calls meet the real gate and then really run."""

import shutil
import subprocess
import time
from dataclasses import replace

from support.hook_player import tool_call
from support.in_process import InProcess

PATH = "/usr/local/bin:/usr/bin:/bin"
FIRST_COMMIT = r"""
    git config --global user.name Dev && git config --global user.email dev@example.com
    git init -qb main && git init -q --bare ~/remote.git && git remote add origin ~/remote.git && mkdir src tests
    for name in README.md src/app.py src/util.py tests/test_app.py; do echo "# $name" > $name; done
    printf '%s\n' node_modules/ dist/ build/ __pycache__/ .env data/ '*.log' > .gitignore
    git add -A && git commit -qm first && git push -qu origin main
"""


class Gated:
    """HOME and the temp folder lie side by side, and the project is ~/work/app."""

    def __init__(self, folder, monkeypatch, **options):
        self.home, self.temp = folder / "home", folder / "temp"
        self.cwd = self.home / "work" / "app"
        for each in (self.cwd, self.temp, self.home / "bin"):
            each.mkdir(parents=True)
        (self.home / "bin" / "git").symlink_to(shutil.which("git", path=PATH))
        self.observer = InProcess(self.home, monkeypatch, **options)
        gate = self.observer.app.gate
        gate._context = replace(gate._context, temp=str(self.temp))
        self._has_begun = False

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        await self.observer.close()

    def sh(self, script, check=True):
        environment = {"PATH": PATH, "HOME": str(self.home), "TMPDIR": str(self.temp)}
        argv = ["bash", "-ec" if check else "-c", script]
        ran = subprocess.run(
            argv, cwd=self.cwd, env=environment, stdin=subprocess.DEVNULL, capture_output=True
        )
        assert not (check and ran.returncode), ran.stderr
        return ran.stdout.decode(errors="replace")

    def rules(self, text):
        self.observer.paths.rules.write_text(text)

    async def hook(self, event, **fields):
        self.observer.now = time.time()
        return await self.observer.hook(event, **{"cwd": str(self.cwd), **fields})

    async def ask(self, tool, **given):
        if not self._has_begun:
            self._has_begun = True
            await self.hook("UserPromptSubmit", prompt="work")
            await self.observer.settle()
        return await self.hook("PreToolUse", **tool_call(tool, **given))

    async def decide(self, request, **decision):
        card = request.card
        await self.observer.command("decide", session="s1", card=card.id, digest=card.digest, **decision)
        await request.output

    async def card(self, command, tool="Bash", **given):
        """The card if the gate holds the call. It does not run."""
        request = await self.ask(tool, **(given or {"command": command}))
        if request.card:
            await self.decide(request, approve=False)
        else:
            await self.finish(request)
        return request.card

    async def stakes(self, command):
        card = await self.card(command)
        return [stake.text for stake in card.stakes] if card else []

    async def finish(self, request):
        call = {name: request.payload[name] for name in ("tool_name", "tool_input", "tool_use_id")}
        await self.hook("PostToolUse", tool_response="", **call)

    async def run(self, command, check=True):
        """As the agent, approved if need be."""
        request = await self.ask("Bash", command=command)
        if request.card:
            await self.decide(request, approve=True)
        self.sh(command, check)
        await self.finish(request)

    async def end_turn(self):
        await self.hook("Stop")
        await self.observer.settle()
        self._has_begun = False

    async def undo(self):
        await self.end_turn()
        plan = await self.observer.command("plan_undo", session="s1")
        return (
            await self.observer.command("undo", session="s1", confirm=plan.confirm) if plan.confirm else plan
        )

    def passed(self):
        return [event for event in self.observer.events("decision") if event.outcome == "passed"]
