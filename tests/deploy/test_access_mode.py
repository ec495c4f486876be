"""`pulse up`: choosing how the phone connects, remembering it, and changing it."""

import asyncio
import socket
import sys

import aiohttp
import psutil
import pytest

from observer.launch import Launch
from support.desk import ENTER, Terminal
from support.laptop import ROOT, free_port
from support.peers import TOKEN
from support.phone import Phone
from support.servers import RelayProcess, tool, use_relay

PAIR_AGAIN = "devices must pair again"


def pid(laptop, program):
    return int((laptop.paths.state / f"{program}.pid").read_text())


def listens_on(laptop):
    sockets = psutil.Process(pid(laptop, "relay")).net_connections()
    return [tuple(each.laddr) for each in sockets if each.status == psutil.CONN_LISTEN]


async def test_by_default_it_listens_on_loopback_whatever_the_shell_holds(scratch):
    foreign = {"HOST": "my-laptop", "REDIS_URL": "redis://127.0.0.1:9", "METRICS_PORT": str(free_port())}
    assert "Only a browser on this machine" in (await scratch.up(env=foreign)).out
    assert listens_on(scratch) == [("127.0.0.1", scratch.port)]
    running = pid(scratch, "observer"), pid(scratch, "relay")
    assert f"Pulse is on, at {scratch.app_url}" in (await scratch.pulse("up")).out
    assert (pid(scratch, "observer"), pid(scratch, "relay")) == running


async def test_a_public_url_is_remembered_and_a_change_of_address_is_announced(laptop):
    await Phone().pair(laptop.link())
    ran = await laptop.pulse("up", "--public-url", "https://Pulse.example/")
    assert "https://pulse.example/#pair=" in ran.out
    assert f"Point your proxy or tunnel at {laptop.url}" in ran.out
    assert f"{PAIR_AGAIN}. Until one does, the gate holds nothing" in ran.out
    for command in ("status", "doctor"):
        assert "(1 from an earlier address must pair again)" in (await laptop.pulse(command, check=False)).out
    assert f"it knows only {laptop.app_url}" in (await laptop.pulse("devices")).out

    await laptop.pulse("down")
    ran = await laptop.pulse("up")
    assert "https://pulse.example/#pair=" in ran.out
    assert PAIR_AGAIN not in ran.out
    assert listens_on(laptop) == [("127.0.0.1", laptop.port)]
    proxied = {"Host": "pulse.example", "Origin": "https://pulse.example"}
    async with aiohttp.request("GET", laptop.url, headers=proxied) as response:
        assert response.status == 200

    assert PAIR_AGAIN not in (await laptop.pulse("up", "--loopback")).out
    assert laptop.health()["devices"] == 1
    async with aiohttp.request("GET", laptop.url, headers=proxied) as response:
        assert response.status == 403


async def test_a_relay_elsewhere_replaces_the_local_one_and_keeps_its_token(laptop):
    relay = await RelayProcess(laptop).start()
    ran = await laptop.pulse("up", "--relay", relay.url, check=False)
    assert (ran.code, "Set SIDECAR_AUTH_TOKEN" in ran.err) == (1, True)

    await use_relay(laptop, relay.url)
    await laptop.pulse("down")
    await laptop.pulse("up")
    status = (await laptop.pulse("status", "--json")).json["relay"]
    assert (status["url"], status["pid"], status["connected"]) == (relay.url, None, True)
    async with Phone() as phone:
        await (await phone.pair(laptop.link())).connect()
        gate = laptop.gate("rm -rf build")
        await phone.decide(await phone.card(), True)
        assert (await gate).decision == "allow"

    ran = await laptop.pulse("up", "--relay", f"http://127.0.0.1:{free_port()}", check=False)
    assert "Set SIDECAR_AUTH_TOKEN" in ran.err
    await laptop.pulse("up", "--loopback")
    assert Launch.read(laptop.paths).token != TOKEN


async def test_a_wrong_token_is_named(scratch):
    relay = await RelayProcess(scratch).start()
    ran = await scratch.pulse("up", "--relay", relay.url, check=False, env={"SIDECAR_AUTH_TOKEN": "wrong"})
    assert (ran.code, ran.err[:11]) == (1, "Wrong token")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("--public-url", "pulse.example"), "must look like https://"),
        (("--relay", "https://relay.example/pulse"), "with no path"),
        (("--loopback", "--tailscale"), "Pass only one of"),
    ],
)
async def test_a_bad_choice_changes_nothing(scratch, arguments, cause):
    ran = await scratch.up(*arguments, check=False)
    assert ran.code != 0
    assert cause in ran.err
    assert not [
        path for path in (scratch.settings, scratch.paths.launch, scratch.paths.marker) if path.exists()
    ]


async def test_a_port_in_use_is_named_and_what_runs_is_left_running(laptop):
    port, relay = free_port(), pid(laptop, "relay")
    with socket.create_server(("127.0.0.1", port)):
        ran = await laptop.pulse("up", "--port", port, check=False)
    assert ran.code == 1
    assert ran.err.startswith(f"Cannot listen on port {port}: Address already in use. Choose another")
    assert (pid(laptop, "relay"), Launch.read(laptop.paths).port) == (relay, laptop.port)


async def test_localhost_is_not_shared_with_a_program_on_the_ipv6_loopback(scratch):
    with socket.create_server(("::1", scratch.port), family=socket.AF_INET6):
        assert "Address already in use" in (await scratch.up(check=False)).err


async def test_settings_come_from_the_config_folder_and_never_from_the_project(scratch):
    scratch.paths.create()
    scratch.paths.env_file.write_text(f"{(ROOT / '.env.example').read_text()}PORT={scratch.port}\n")
    (scratch.project / ".env").write_text("PUBLIC_URL=https://project.example\n")
    assert f"{scratch.app_url}/#pair=" in (await scratch.pulse("up")).out


async def test_the_first_run_on_a_terminal_asks_once(scratch):
    async with Terminal(scratch, scratch.program, "up", "--port", scratch.port, rows=70) as terminal:
        for question, answer in (
            ("Choose [3]", "4"),
            ("Public URL", "pulse.example"),
            ("must look like", "https://pulse.example"),
            ("[risky]", "all"),
        ):
            await terminal.shows(question)
            terminal.press(answer + ENTER)
        await terminal.shows("Pulse is on, at https://pulse.example. Gate: all.")
        await terminal.shows("Waiting for a device")
        terminal.press(ENTER)
        assert await terminal.exit_status() == 0
    async with Terminal(scratch, scratch.program, "up", rows=70) as terminal:
        await terminal.shows("Pulse is on, at https://pulse.example. Gate: all.")
        assert "Choose" not in terminal.text()


PAIR_AND_LIST = """
import asyncio, sys
from support.phone import Phone

async def main():
    async with Phone() as phone:
        await (await phone.pair(sys.argv[1])).connect()
        print(await phone.command("sessions"))

asyncio.run(main())
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Network namespaces are Linux's")
async def test_lan_serves_another_host_on_the_network_and_loopback_does_not(scratch):
    async def host(*entered):
        """A network namespace, for as long as its one process lives. Returns that pid, and how to enter."""
        user = () if entered else ("--user", "--map-root-user")
        keep = ("/bin/sh", "-c", f"{tool('ip')} link set lo up && echo ready && exec cat")
        holder = await scratch.spawn(
            *entered, tool("unshare"), *user, "--net", *keep, stdin=asyncio.subprocess.PIPE
        )
        assert await holder.stdout.readline() == b"ready\n", await holder.stderr.read()
        return holder.pid, (
            tool("nsenter"),
            "--target",
            holder.pid,
            "--user",
            "--net",
            "--preserve-credentials",
        )

    async def ip(entered, *commands):
        ran = await scratch.run(
            *entered, tool("ip"), "-batch", "-", given="\n".join([*commands, ""]).encode()
        )
        assert ran.code == 0, ran

    async def up(*arguments):
        return await scratch.run(*on_laptop, scratch.program, "up", "--port", scratch.port, *arguments)

    async def pair(link):
        return await scratch.run(*on_phone, sys.executable, "-c", PAIR_AND_LIST, link, cwd=ROOT, env=imports)

    imports = {"PYTHONPATH": f"{ROOT}:{ROOT / 'tests'}"}
    _, on_laptop = await host()
    phone_pid, on_phone = await host(*on_laptop)
    assert "This machine is on no network" in (await up("--lan")).err
    await ip(
        on_laptop,
        "link add docker0 type veth peer name veth0",
        f"link add wlan0 type veth peer name wlan1 netns {phone_pid}",
        "address add 172.17.0.1/16 dev docker0",
        "address add 192.168.7.2/24 dev wlan0",
        *(f"link set {name} up" for name in ("docker0", "veth0", "wlan0")),
    )
    await ip(on_phone, "address add 192.168.7.3/24 dev wlan1", "link set wlan1 up")

    assert (await up()).code == 0
    assert "PulseError" in (await pair(scratch.link().replace("127.0.0.1", "192.168.7.2"))).err
    ran = await up("--lan")
    assert f"http://192.168.7.2:{scratch.port}/#pair=" in ran.out
    assert "This is plain HTTP" in ran.out
    assert "'sessions': []" in (await pair(scratch.link())).out
