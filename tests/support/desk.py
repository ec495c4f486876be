"""The two ways to sit at the desk: a terminal, and a host program such as an IDE extension."""

import asyncio
import contextlib
import json
import shutil

import pexpect
import pyte

from support.laptop import SYSTEM_PATH
from support.waiting import until

ENTER, ESCAPE, DOWN, TAB = "\r", "\x1b", "\x1b[B", "\t"


class _Screen(pyte.Screen):
    def report_device_status(self, *_, **__):
        """pyte's own fails on the questions that tmux 3.6 asks."""


class Terminal:
    def __init__(self, laptop, *argv, rows=40, columns=120, env=None):
        program = str(laptop.bin / argv[0])
        self.child = pexpect.spawn(
            program,
            list(map(str, argv[1:])),
            env={**laptop.env, **(env or {})},
            cwd=laptop.project,
            dimensions=(rows, columns),
        )
        self.child.delaybeforesend = None
        self.screen = _Screen(columns, rows)
        self.raw = b""
        self._text = None
        self._stream = pyte.ByteStream(self.screen)
        asyncio.get_running_loop().add_reader(self.child.child_fd, self._read)

    def _read(self):
        try:
            data = self.child.read_nonblocking(65536, 0)
        except pexpect.EOF:
            asyncio.get_running_loop().remove_reader(self.child.child_fd)
        except pexpect.TIMEOUT:
            pass
        else:
            self.raw += data
            self._stream.feed(data)
            self._text = None

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        self.close()

    def close(self):
        if not self.child.closed:
            asyncio.get_running_loop().remove_reader(self.child.child_fd)
            # A hang-up, as when a window closes. What lingers is ended with the laptop.
            with contextlib.suppress(pexpect.ExceptionPexpect):
                self.child.close(force=True)

    def text(self):
        if self._text is None:
            self._text = "\n".join(line.rstrip() for line in self.screen.display)
        return self._text

    async def shows(self, words):
        await until(lambda: words in self.text(), explain=self.text)

    async def hides(self, words):
        await until(lambda: words not in self.text(), explain=self.text)

    def press(self, keys):
        self.child.send(keys)

    async def press_until_gone(self, keys, words):
        """A dialog ignores keys for a moment after it appears."""
        while words in self.text():
            self.press(keys)
            try:
                await until(lambda: words not in self.text(), 2)
            except AssertionError:
                assert self.child.isalive(), self.text()

    async def prompt(self, words):
        """Types into Claude Code's prompt box, and submits."""
        await self.shows("❯")  # noqa: RUF001
        self.press(words)
        await until(lambda: words in self.screen.display[self.screen.cursor.y], explain=self.text)

        def submitted():
            return words not in self.screen.display[self.screen.cursor.y] or not self.child.isalive()

        # An Enter that follows too closely counts as part of a paste.
        await asyncio.sleep(0.2)
        self.press(ENTER)
        await until(submitted, explain=self.text)

    async def exit_status(self):
        await until(lambda: not self.child.isalive(), explain=self.text)
        return self.child.exitstatus


class Tmux(Terminal):
    """A terminal with a shell in a pane, on a server of the laptop's own."""

    def __init__(self, laptop, **size):
        program = shutil.which("tmux") or shutil.which("tmux", path=SYSTEM_PATH)
        assert program, "tmux is missing. Run scripts/setup dev"
        (laptop.bin / "tmux").symlink_to(program)
        self._laptop, self._server = laptop, ("-S", laptop.root / "tmux.sock")
        settings = laptop.root / "tmux.conf"
        settings.write_text("set -g status off\nset -s escape-time 0\n")
        # pyte knows no more than a VT220's ways to scroll and erase.
        super().__init__(
            laptop,
            "tmux",
            "-u",
            *self._server,
            "-f",
            settings,
            "new",
            "bash --norc",
            env={"TERM": "linux"},
            **size,
        )

    async def tmux(self, *arguments):
        ran = await self._laptop.run("tmux", *self._server, *arguments)
        assert ran.code == 0, ran
        return ran.out

    async def run(self, command):
        await self.shows("bash-")
        self.press(f"{command}{ENTER}")


class Host:
    """Drives `claude` over stream-json, and shows its prompts itself."""

    def __init__(self, laptop):
        self._laptop = laptop
        self.messages = []

    async def __aenter__(self):
        streaming = ("--input-format", "stream-json", "--output-format", "stream-json", "--verbose")
        self.process = await self._laptop.spawn(
            "claude", "-p", *streaming, "--permission-prompt-tool", "stdio", stdin=asyncio.subprocess.PIPE
        )
        self._reader = asyncio.create_task(self._read())
        return self

    async def __aexit__(self, *_):
        self.process.stdin.close()
        self._reader.cancel()

    async def _read(self):
        async for line in self.process.stdout:
            self.messages.append(json.loads(line))

    def _write(self, message):
        self.process.stdin.write(json.dumps(message).encode() + b"\n")

    def prompt(self, words):
        self._write({"type": "user", "message": {"role": "user", "content": words}})

    async def next(self, kind):
        message = await until(lambda: next((m for m in self.messages if m["type"] == kind), None))
        self.messages.remove(message)
        return message

    def answer(self, request, **decision):
        response = {"subtype": "success", "request_id": request["request_id"], "response": decision}
        self._write({"type": "control_response", "response": response})
