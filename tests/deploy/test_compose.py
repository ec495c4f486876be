"""The Compose deployment without a Docker engine: its own build steps, commands and Caddyfile, on loopback."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from support.browser import chromium, paired_page
from support.building import build
from support.laptop import ROOT, free_port
from support.main_job import approve_from
from support.peers import TOKEN
from support.servers import accepts, serve, tool, until_health, use_relay
from support.waiting import until

EVERYTHING = ("--profile", "tls", "--profile", "scale")
# Caddy stays on loopback, signs with a root of its own, and leaves the machine's trust stores alone.
CADDY_ALONE = (
    "admin off\nlocal_certs\nskip_install_trust\nauto_https disable_redirects\ndefault_bind 127.0.0.1"
)

pytestmark = pytest.mark.slow


def compose_config(*profiles, **settings):
    docker = shutil.which("docker")
    has_plugin = (
        docker and subprocess.run([docker, "compose", "version"], capture_output=True).returncode == 0
    )
    program = [docker, "compose"] if has_plugin else [tool("docker-compose")]
    return subprocess.run(
        [*program, "--env-file", ".env.example", *profiles, "config"],
        cwd=ROOT,
        env={"HOME": str(Path.home()), "PATH": "/usr/bin:/bin", **settings},
        capture_output=True,
        text=True,
    )


def services(*profiles, **settings):
    ran = compose_config(*profiles, AUTH_TOKEN=TOKEN, **settings)
    assert ran.returncode == 0, ran.stderr
    return yaml.safe_load(ran.stdout.replace("$$", "$"))["services"]


def stages():
    """Each stage of the Dockerfile, as its instructions."""
    found = {}
    for instruction, rest in re.findall(
        r"^([A-Z]+) (.*)", (ROOT / "deploy/Dockerfile").read_text(), re.MULTILINE
    ):
        if instruction == "FROM":
            stage = found[rest.split()[-1]] = []
        stage.append((instruction, rest))
    return found


async def build_stage(name, context):
    """Returns the folder that stands for the stage's root, and its environment."""
    root, environment = context.with_name(name), {}
    let_in = re.findall(r"^!(.*)", (context / ".dockerignore").read_text(), re.MULTILINE)
    for instruction, rest in stages()[name]:
        if instruction == "WORKDIR":
            folder = root / rest.lstrip("/")
            folder.mkdir(parents=True)
        elif instruction == "RUN":
            await build("/bin/sh", "-c", rest, cwd=folder)
        elif instruction == "ENV":
            environment |= dict(pair.split("=") for pair in rest.replace("=/", f"={root}/").split())
        elif instruction == "COPY":
            *sources, target = rest.split()
            origin = context
            if sources[0].startswith("--from="):
                origin, _ = await build_stage(sources.pop(0).removeprefix("--from="), context)
            (folder / target).mkdir(parents=True, exist_ok=True)
            for source in sources:
                assert origin != context or source.split("/")[0] in let_in
                path = origin / source.lstrip("/")
                if path.is_dir():
                    shutil.copytree(path, folder / target, dirs_exist_ok=True)
                else:
                    shutil.copy(path, folder / target)
    return root, environment


def test_there_is_no_default_secret():
    ran = compose_config()
    assert ran.returncode != 0
    assert "Set AUTH_TOKEN in .env" in ran.stderr


def test_every_service_is_confined_and_checked():
    found = services(*EVERYTHING)
    assert {name for name, service in found.items() if "profiles" not in service} == {"relay", "commander"}
    for name, port in (("relay", 3001), ("commander", 3000)):
        assert re.search(rf"127\.0\.0\.1.*{port}.*{port}", json.dumps(found[name]["ports"]))
    assert "ports" not in found["valkey"]
    assert TOKEN not in json.dumps([found[name] for name in ("commander", "caddy", "valkey")])
    for service in found.values():
        user = service.get("user") or dict(stages()[service["build"]["target"]])["USER"]
        assert user.split(":")[0] not in ("root", "0")
        assert (service["read_only"], service["cap_drop"]) == (True, ["ALL"])
        assert service["healthcheck"]["test"][0] == "CMD"


async def test_the_main_job_through_tls_with_the_app_on_another_origin(scratch, model, clone):
    _, image = await build_stage("pulse", clone)
    ports = {}
    for name in ("relay", "more-relays", "commander", "valkey", "caddy"):
        ports[name] = next(port for port in map(str, iter(free_port, None)) if port not in ports.values())
    relay_url, app_url = f"https://localhost:{ports['caddy']}", f"https://app.localhost:{ports['caddy']}"
    redis_url = f"redis://127.0.0.1:{ports['valkey']}"
    found = services(*EVERYTHING, PUBLIC_URL=relay_url, APP_URL=app_url, REDIS_URL=redis_url)
    image |= {"PATH": image["PATH"].replace("$PATH", "/usr/bin:/bin"), "HOST": "127.0.0.1"}

    def environment(name):
        port = "COMMANDER_PORT" if name == "commander" else "PORT"
        return {**image, **found[name]["environment"], port: ports[name]}

    async def health_check(name):
        return (await scratch.run(*found[name]["healthcheck"]["test"][1:], env=environment(name))).code

    alone = await scratch.run(
        *found["more-relays"]["command"], env={**environment("more-relays"), "REDIS_URL": ""}
    )
    assert alone.code != 0
    assert "REDIS_URL: set it to" in alone.err
    for name in ("relay", "more-relays", "commander"):
        await serve(scratch, f"{name}-service", *found[name]["command"], env=environment(name))
    await until_health(f"http://127.0.0.1:{ports['relay']}", 503)
    assert await health_check("relay") == 1
    # A process title overwrites the environment, by which the scratch laptop finds what to end.
    store = (tool("redis-server"), *found["valkey"]["command"][1:], "--set-proc-title", "no")
    await serve(scratch, "valkey", *store, "--bind", "127.0.0.1", "--port", ports["valkey"])
    for name in ("relay", "more-relays", "commander"):
        await until_health(f"http://127.0.0.1:{ports[name]}")
        assert await health_check(name) == 0

    upstreams = {
        "RELAY_HOST": "127.0.0.1",
        "RELAY_PORT": ports["relay"],
        "COMMANDER_HOST": "127.0.0.1",
        "COMMANDER_PORT": ports["commander"],
    }
    data = scratch.root / "caddy"
    caddy = {
        **found["caddy"]["environment"],
        **upstreams,
        "CADDY_OPTIONS": CADDY_ALONE,
        "XDG_DATA_HOME": str(data),
    }
    await serve(scratch, "caddy", tool("caddy"), "run", "--config", clone / "deploy/Caddyfile", env=caddy)
    await until(
        lambda: len(list(data.glob("caddy/certificates/*/*/*.crt"))) == 2 and accepts(int(ports["caddy"]))
    )
    trust = {"SSL_CERT_FILE": str(data / "caddy/pki/authorities/local/root.crt")}
    await use_relay(scratch, relay_url, "--public-url", app_url, env=trust)

    assert scratch.link().startswith(f"{app_url}/?relay={relay_url}#pair=")
    async with chromium("--ignore-certificate-errors") as browser:
        page = await paired_page(browser, scratch)
        await page.evaluate("navigator.serviceWorker.ready.then(() => true)")
        sockets = []
        page.on("websocket", lambda socket: sockets.append(socket.url))
        # From here on the page comes out of the service worker's cache.
        assert (await page.reload()).from_service_worker
        await approve_from(page, scratch, model)
    assert {url.partition("/socket.io")[0] for url in sockets} == {relay_url.replace("https", "wss")}
