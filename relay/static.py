"""Serves the built commander, beside a relay or alone."""

import re
from pathlib import Path

from aiohttp import web

from relay import serving
from relay.protocol.errors import PulseError
from relay.settings import CommanderSettings

_PACKAGED = Path(__file__).parent / "app"
APP = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[1] / "commander" / "dist"

_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
    "connect-src {connect}; manifest-src 'self'; worker-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
# Only the device knows its machines' relays, so these name a relay's paths on any host. The page adds a second
# policy that names the hosts (commander/src/device/policy.ts).
_PAGE_CONNECTS = "'self' http://*:*/health https://*:*/health ws://*:*/socket.io/ wss://*:*/socket.io/"
_WORKER_CONNECTS = "'self' http://*:*/api/sessions/ https://*:*/api/sessions/"
_RELAY_TAG = re.compile(r'(?<=<meta name="pulse-relay" content=")(?=")')


def add_routes(app: web.Application, relay: str | None = None) -> None:
    """`relay` is the origin that the app should talk to, if not its own."""

    async def serve(request: web.Request) -> web.StreamResponse:
        name = request.match_info["name"] or "index.html"
        path = _find(name)
        policy = _POLICY.format(connect=_WORKER_CONNECTS if name == "sw.js" else _PAGE_CONNECTS)
        headers = {
            # Vite puts a content hash in the name of every asset.
            "Cache-Control": "public, max-age=31536000, immutable"
            if name.startswith("assets/")
            else "no-cache",
            "Content-Security-Policy": policy,
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
        }
        # The two rewritten files are not sent with FileResponse, which would pick a compressed original.
        if relay and name == "index.html":
            page = _RELAY_TAG.sub(relay, path.read_text("utf-8"))
            return web.Response(text=page, content_type="text/html", headers=headers)
        if relay and name == "sw.js":
            # A browser keeps its cached page until the worker's bytes change.
            worker = f"{path.read_text('utf-8')}\n// Relay: {relay}\n"
            return web.Response(text=worker, content_type="text/javascript", headers=headers)
        return web.FileResponse(path, headers=headers)

    app.router.add_get("/{name:[A-Za-z0-9_./-]{0,200}}", serve)


def _find(name: str) -> Path:
    if not (APP / "index.html").is_file():
        raise PulseError("failed", "The commander is not built. Run scripts/up")
    if name.startswith("/") or ".." in name.split("/") or not (APP / name).is_file():
        raise PulseError("not_found", "No such page")
    return APP / name


def create_app(settings: CommanderSettings) -> web.Application:
    async def health(_: web.Request) -> web.Response:
        _find("index.html")
        return web.json_response({"status": "ok"})

    app = web.Application(middlewares=[serving.refusals])
    app.router.add_get("/health", health)
    add_routes(app, settings.public_url)
    return app
