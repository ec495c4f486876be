"""Both sides of the platform seam. The macOS side runs against stand-ins."""

import errno
import json
import os
import plistlib
import re
import socket
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pexpect
import psutil
import pytest
from pydantic import TypeAdapter

from observer.agents import edits
from observer.agents.claude import processes as claude
from observer.agents.opencode import writes
from observer.system import file_state, platform, processes, slow_reads, user_service
from observer.system.paths import Paths
from observer.system.platform import linux
from observer.system.processes import ProcessId
from observer.workers.terminal_worker import Worker
from relay.protocol.errors import PulseError
from support.laptop import ROOT
from support.mac import Mac
from support.stand_in import StandIn

STORED = TypeAdapter(ProcessId)
ODD = Path('/home/zoë/100% "$HOME"')


@pytest.fixture
def mac(monkeypatch):
    return Mac(monkeypatch)


@pytest.fixture
def home(tmp_path, monkeypatch):
    """With only stand-ins on PATH."""
    for name in ("HOME", "PATH"):
        monkeypatch.setenv(name, str(tmp_path))
    for name in ("PULSE_HOME", "XDG_CONFIG_HOME", "XDG_STATE_HOME"):
        monkeypatch.delenv(name, raising=False)
    return SimpleNamespace(bin=tmp_path, path=tmp_path)


def test_only_the_seam_asks_which_system_this_is():
    sources = [path for name in ("observer", "relay", "mcp_bridge") for path in (ROOT / name).rglob("*.py")]
    asking = [
        path for path in sources if re.search(r"sys\.platform|os\.uname|psutil\.MACOS", path.read_text())
    ]
    assert asking == [Path(platform.__file__)]


@pytest.mark.parametrize("seconds", [2, -2, 3600])
def test_on_a_mac_a_clock_correction_ends_no_process(mac, tmp_path, seconds):
    own, reported = ProcessId.of(os.getpid()), psutil.Process().create_time()
    (tmp_path / "sessions").mkdir()
    listing = {"pid": own.pid, "sessionId": "s", "cwd": "/", "startedAt": reported * 1000}
    (tmp_path / "sessions" / f"{own.pid}.json").write_text(json.dumps(listing))
    mac.correct_clock(seconds)
    assert psutil.Process().create_time() == pytest.approx(reported + abs(seconds), abs=0.01)
    assert (own.find().pid, ProcessId.of(own.pid)) == (own.pid, own)
    assert len(claude.listings(tmp_path)) == 1


def test_on_a_mac_an_id_that_the_released_version_stored_matches_and_a_reused_pid_does_not(mac):
    for drift in (0, 5):
        mac.correct_clock(drift)
        assert STORED.validate_python({"pid": os.getpid(), "born": psutil.Process().create_time()}).find()
    assert ProcessId(os.getpid(), ProcessId.of(os.getpid()).born - 2).find() is None


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux counts births from the boot")
def test_on_linux_an_id_from_another_boot_matches_nothing_and_one_without_a_boot_still_matches():
    own = ProcessId.of(os.getpid())
    released = STORED.validate_python(
        {"pid": own.pid, "born": psutil.Process().create_time() - psutil.boot_time()}
    )
    assert (released, released.find().pid) == (own, own.pid)
    assert STORED.validate_json(STORED.dump_json(own)).boot == own.boot != ""
    assert ProcessId(own.pid, own.born, "an earlier boot").find() is None


@pytest.mark.parametrize(
    "error", [SystemError("returned a result with an exception set"), OSError(0, "Undefined")]
)
def test_one_unreadable_process_does_not_end_the_search_for_commands(monkeypatch, error):
    """github.com/giampaolo/psutil/pull/2854"""
    marks = {"CLAUDE_CODE_SESSION_ID": f"test-{os.getpid()}", "CLAUDE_PID": "1"}
    with subprocess.Popen([sys.executable, "-c", "input()"], env=marks, stdin=subprocess.PIPE) as command:
        environ = psutil.Process.environ

        def fail(_):
            raise error

        monkeypatch.setattr(psutil.Process, "cmdline", fail)
        monkeypatch.setattr(
            psutil.Process, "environ", lambda own: (environ if own.pid == command.pid else fail)(own)
        )
        assert [each.pid for each in claude.commands([marks["CLAUDE_CODE_SESSION_ID"]], [])] == [command.pid]
        command.communicate(b"\n")


def test_a_terminal_that_was_opened_later_is_told(monkeypatch):
    with monkeypatch.context() as before:
        before.setattr("glob.glob", lambda _: [])
        psutil._psposix.get_terminal_map.cache_clear()
        assert psutil._psposix.get_terminal_map() == {}
    with pexpect.spawn("cat") as tab:
        assert psutil.Process(tab.pid).terminal() is None
        claude.tell_terminal(tab.pid, "Pulse holds a call", in_tui=False)
        tab.expect("Pulse holds a call")


def test_on_a_mac_a_client_that_hangs_up_early_does_not_end_the_terminal_worker(mac):
    """xnu's uipc_usrreq.c answers LOCAL_PEERPID with ENOTCONN once the peer has gone."""

    class Gone(socket.socket):
        def getsockopt(self, *option):
            assert option == (0, 2)
            raise OSError(errno.ENOTCONN, "Socket is not connected")

    connection = Gone(socket.AF_UNIX)
    worker = Worker(SimpleNamespace(accept=lambda: (connection, "")), 24, 80)
    worker._accept()
    assert (worker._clients, connection.fileno()) == ([], -1)
    assert processes.peer_pid(SimpleNamespace(getsockopt=lambda *_: 42)) == 42


def test_a_file_behind_a_privacy_prompt_costs_only_the_prediction(monkeypatch, tmp_path):
    (tmp_path / "a").write_text("one\ntwo\n")
    consent = threading.Event()
    monkeypatch.setattr(slow_reads, "READ_SECONDS", 0.05)
    monkeypatch.setattr(file_state, "_read", lambda *_: consent.wait() and None)
    try:
        change = writes.edit(str(tmp_path / "a"), "two", "2", False)
        assert (change.hunks, edits.is_unpredicted(change)) == ("@@ -1,1 +1,1 @@\n-two\n+2", True)
    finally:
        consent.set()


def test_on_a_mac_the_battery_counts_only_while_unplugged(mac):
    for answer, left in (((15, 40, 0), 15), ((15, -1, 1), None), (NotImplementedError(), None)):
        mac.kernel.sensors_battery.side_effect = [answer]
        assert platform.current.battery_left() == left


def test_on_linux_the_batteries_count_together_and_a_mouse_does_not(monkeypatch, tmp_path):
    def supply(name, **values):
        (tmp_path / name).mkdir(exist_ok=True)
        for file, value in {"type": "Battery", **values}.items():
            (tmp_path / name / file).write_text(f"{value}\n")

    monkeypatch.setattr(linux, "POWER_SUPPLIES", tmp_path)
    supply("hidpp_battery_0", scope="Device", status="Discharging", capacity=5)
    supply("BAT0", status="Not charging", capacity=10)
    assert platform.Linux().battery_left() is None
    supply("BAT1", status="Discharging", capacity=80)
    assert platform.Linux().battery_left() == 45


def test_odd_paths_survive_in_a_systemd_unit():
    assert '"/home/zoë/100%% \\"$$HOME\\""' in platform.Linux().service_definition([str(ODD)]).decode()


def test_on_a_mac_the_launchd_agent_is_loaded_afresh_and_restarted_only_after_a_failure(mac, home):
    launchctl = StandIn(home, "launchctl", "arguments[0] == 'bootout' and sys.exit('Boot-out failed: 3')")
    assert Paths.find().state == home.path / "Library/Application Support/pulse-remote"
    paths = Paths(home.path / ODD.name, home.path / ODD.name)
    user_service.install(paths)
    user_service.start()
    file, domain = home.path / "Library/LaunchAgents/pulse-remote.plist", f"gui/{os.getuid()}"
    agent = plistlib.loads(file.read_bytes())
    assert agent["ProgramArguments"][-3:] == ["watch", str(paths.state), str(paths.config)]
    assert (agent["RunAtLoad"], agent["AbandonProcessGroup"]) == (True, True)
    assert agent["KeepAlive"] == {"SuccessfulExit": False}
    assert launchctl.calls() == [f"bootout {domain}/{agent['Label']}", f"bootstrap {domain} {file}"]

    StandIn(home, "launchctl", "sys.exit('Bootstrap failed: 125: Domain does not support specified action')")
    with pytest.raises(PulseError, match="Domain does not support"):
        user_service.start()
    user_service.remove(paths)
    assert not file.exists()


@pytest.mark.parametrize("system", [platform.Linux(), platform.MacOS()], ids=["Linux", "macOS"])
def test_the_ssh_agent_of_an_earlier_login_gives_way_to_the_present_one(home, monkeypatch, system):
    monkeypatch.setattr(platform, "current", system)
    StandIn(home, "launchctl", "print('/present' * (arguments == ['getenv', 'SSH_AUTH_SOCK']))")
    StandIn(home, "systemctl", "print('LANG=C\\nSSH_AUTH_SOCK=/present')")
    for saved, used in ((str(home.path), str(home.path)), (f"/gone-{time.time()}", "/present")):
        monkeypatch.setenv("SSH_AUTH_SOCK", saved)
        user_service.refresh_ssh_agent()
        assert os.environ["SSH_AUTH_SOCK"] == used
