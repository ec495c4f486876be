"""The demo's story. Its commands are never run, but its files are real, in a temporary folder.

So the gate's look at them, their checkpoints and their undo are those of any session.
"""

import contextlib
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from observer.client import Client
from observer.demo.actor import BRANCH, Actor, Stopped
from observer.system import spawn
from observer.system.paths import Paths

STAY_MINUTES = 15

_SERVER = """import { createServer } from "./http";
import { login, logout } from "./routes/auth";
import { listBeacons } from "./routes/beacons";

const app = createServer();

app.get("/health", () => ({ ok: true }));
app.get("/beacons", listBeacons);

app.post("/login", login);
app.post("/logout", logout);

app.listen(8080);
"""
_LIMITER = """const attempts = new Map<string, number[]>();

export function rateLimit(limit: number, windowMs = 60_000) {
  return (request: { ip: string }) => {
    const now = Date.now();
    const recent = (attempts.get(request.ip) ?? []).filter((at) => now - at < windowMs);
    attempts.set(request.ip, [...recent, now]);
    return recent.length < limit ? null : { status: 429 };
  };
}
"""
_FILES = {
    "package.json": '{ "name": "lighthouse", "scripts": { "test": "vitest run" } }\n',
    "src/server.ts": _SERVER,
    "src/routes/auth.ts": "export function login() {}\nexport function logout() {}\n",
    "src/routes/beacons.ts": "export function listBeacons() {}\n",
    "src/legacy/throttle.ts": "// Unused.\nexport const throttle = () => {};\n",
    "test/auth.test.ts": 'test("logs in", () => {});\n',
}
# The user's own work, in no commit. The story's agent overlooks it.
_UNCOMMITTED = {
    "src/legacy/NOTES.md": "The admin pages may still need this throttle.\n",
    "src/legacy/blocklist.csv": "address,reason\n192.0.2.17,guessed passwords\n198.51.100.4,scraped beacons\n",
}
_PLAN = """## Rate-limit the login route

1. Add a sliding-window limiter in `src/rateLimit.ts`.
2. Put it in front of `POST /login`, answering **429** past the limit.
3. Run the tests, then delete the unused `src/legacy` folder.
"""
_QUESTION = {
    "question": "How many login attempts a minute should one address get?",
    "header": "Limit",
    "options": [
        {"label": "5", "description": "Strict. Stops guessing soonest."},
        {"label": "20", "description": "Kinder to offices that share an address."},
    ],
}
_TODOS = (
    "Read the routes",
    "Write the limiter",
    "Guard the login route",
    "Run the tests",
    "Remove dead code",
)


def play(paths: Paths, tell: Callable[[str], None], pace: float, *, stays: bool = False) -> None:
    """With `stays`, the files outlast the story, so that a paired device can undo its changes."""
    paired = Client(paths).request("GET", "/health")["devices"]
    folder = Path(tempfile.mkdtemp(prefix="pulse-demo-"))
    actor = Actor(paths, folder, pace)
    tell(f"Playing session {actor.session}. It is a script: no agent runs, and no command.")
    tell(
        "Answer its cards on your phone."
        if paired
        else "No device is paired, so it shows no cards. See `pulse pair`."
    )
    try:
        _make_project(actor.project)
        _open_terminal(paths, actor.project)
        _act(actor)
        if stays and paired:
            _stay(actor.project, tell)
        tell("The demo is over.")
    except (Stopped, KeyboardInterrupt):
        tell("The demo was stopped.")
    finally:
        shutil.rmtree(folder)


def _act(actor: Actor) -> None:
    try:
        actor.fire("SessionStart")
        actor.fire("UserPromptSubmit", prompt="Demo: add rate limiting to the login route")
        actor.fire("Stop", last_assistant_message=_work(actor))
        actor.pause(3)
    except (Stopped, KeyboardInterrupt):
        actor.fire("Interrupt")
        raise
    finally:
        actor.fire("SessionEnd")


def _stay(project: Path, tell: Callable[[str], None]) -> None:
    with contextlib.suppress(KeyboardInterrupt):
        tell(f"Now open the session on your phone, and try Review, Undo and Redo. They act on\n  {project}")
        tell(f"That folder is deleted when you press Ctrl-C, or in {STAY_MINUTES} minutes.")
        time.sleep(STAY_MINUTES * 60)


def _write(project: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (project / name).parent.mkdir(parents=True, exist_ok=True)
        (project / name).write_text(text)


def _make_project(project: Path) -> None:
    _write(project, _FILES)
    identity = ("-c", "user.name=Demo", "-c", "user.email=demo@example.com")
    isolated = {"GIT_CONFIG_GLOBAL": "/dev/null", "GIT_CONFIG_NOSYSTEM": "1"}
    steps = (("init",), ("checkout", "-b", BRANCH), ("add", "."), (*identity, "commit", "-m", "Start"))
    with contextlib.suppress(OSError):
        for step in steps:
            subprocess.run(
                [shutil.which("git") or "git", *step], cwd=project, env=isolated, capture_output=True
            )
    _write(project, _UNCOMMITTED)


def _open_terminal(paths: Paths, project: Path) -> None:
    argv = spawn.command("observer.demo.console", str(project))
    opening = {
        "argv": argv,
        "cwd": str(project),
        "environment": {"LANG": "C.UTF-8"},
        "rows": 12,
        "columns": 40,
    }
    Client(paths).request("POST", "/api/terminal", {**opening, "demo_title": "Demo: a terminal"})


def _progress(actor: Actor, done: int) -> None:
    statuses = ["completed"] * done + ["in_progress"] + ["pending"] * len(_TODOS)
    todos = [{"content": text, "status": status} for text, status in zip(_TODOS, statuses, strict=False)]
    actor.use("TodoWrite", {"todos": todos})


def _read(actor: Actor, name: str) -> None:
    actor.use("Read", {"file_path": str(actor.project / name)}, (actor.project / name).read_text)


def _work(actor: Actor) -> str:
    project = actor.project
    actor.say("I'll look at how the routes are wired up first.")
    _progress(actor, 0)
    _read(actor, "src/server.ts")
    with actor.subagent("Explore"):
        for name in (
            "src/routes/auth.ts",
            "src/routes/beacons.ts",
            "src/legacy/throttle.ts",
            "test/auth.test.ts",
        ):
            _read(actor, name)
    actor.say("Nothing limits `POST /login` today. One choice is yours.")
    answered = actor.use("AskUserQuestion", {"questions": [_QUESTION]}, asks=True) or {}
    limit = 20 if "20" in answered.get("answers", {}).values() else 5
    if not actor.use("ExitPlanMode", {"plan": _PLAN}, asks=True):
        return _conclude(actor, "Understood. I have changed nothing.")
    _progress(actor, 1)
    limiter, server = project / "src/rateLimit.ts", project / "src/server.ts"
    actor.use(
        "Write", {"file_path": str(limiter), "content": _LIMITER}, lambda: limiter.write_text(_LIMITER) and ""
    )
    _progress(actor, 2)
    actor.say(f"The limiter is written. Now I'll put it in front of the login route, at {limit} a minute.")
    old = 'app.post("/login", login);'
    new = f'const guard = rateLimit({limit});\napp.post("/login", guard, login);'
    edit = {"file_path": str(server), "old_string": old, "new_string": new}
    guarded = actor.use("Edit", edit, lambda: server.write_text(_SERVER.replace(old, new)) and "", asks=True)
    _read(actor, "src/server.ts")
    _progress(actor, 3)
    actor.say("Let me check that nothing broke.")
    report = "✓ test/auth.test.ts (14 tests)\n\nTest Files  1 passed\n     Tests  14 passed"
    tested = actor.use("Bash", {"command": "npm test"}, lambda: report, asks=True)
    _progress(actor, 4)
    actor.say("Nothing imports the old throttle, and git has its history, so I'll remove the folder.")
    # The agent does not ask. It is the gate that holds this call, for what it finds on the disk.
    cleaned = actor.use(
        "Bash", {"command": "rm -rf src/legacy"}, lambda: shutil.rmtree(project / "src/legacy")
    )
    _progress(actor, 5)
    return _conclude(
        actor,
        "Here is where things stand.\n\n| Step | Result |\n|---|---|\n"
        f"| Login route | {f'**{limit}** attempts a minute' if guarded else 'Left as it was'} |\n"
        f"| Tests | {'14 passed' if tested else 'Not run'} |\n"
        f"| `src/legacy` | {'Removed' if cleaned else 'Kept'} |\n",
    )


def _conclude(actor: Actor, text: str) -> str:
    actor.say(text)
    return text
