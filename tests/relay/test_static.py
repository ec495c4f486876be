"""Serving the app, beside the relay and alone."""

import re

import pytest
from yarl import URL

from relay import serving, static
from relay.settings import CommanderSettings, origin_of
from support.laptop import free_port


@pytest.fixture(autouse=True)
def built(tmp_path, monkeypatch):
    app = tmp_path / "app"
    (app / "assets").mkdir(parents=True)
    (tmp_path / "secret.txt").write_text("secret")
    (app / "index.html").write_text('<meta name="pulse-relay" content="">')
    for name in ("sw.js", "assets/a.js"):
        (app / name).write_text("script")
    for name in ("index.html.br", "sw.js.br", "assets/a.js.br"):
        (app / name).write_text("compressed")
    monkeypatch.setattr(static, "APP", app)


async def get(http, url):
    async with http.get(
        URL(url, encoded=True), headers={"Accept-Encoding": "br"}, auto_decompress=False
    ) as page:
        return page, await page.text()


async def test_only_hashed_assets_are_cached_and_all_has_a_strict_policy(http, relay):
    for path, cache in (("/", "no-cache"), ("/sw.js", "no-cache"), ("/assets/a.js", "immutable")):
        page, text = await get(http, relay.url + path)
        assert (text, page.headers["Content-Encoding"]) == ("compressed", "br")
        assert cache in page.headers["Cache-Control"]
        [sources] = re.findall(r"connect-src 'self' ([^;]*)", page.headers["Content-Security-Policy"])
        paths = {source.partition("*:*")[2] for source in sources.split()}
        assert paths == ({"/api/sessions/"} if path == "/sw.js" else {"/health", "/socket.io/"})


async def test_nothing_outside_the_app_is_served(http, relay, tmp_path):
    for path in (
        "/../secret.txt",
        "/assets/../../secret.txt",
        "/%2e%2e/secret.txt",
        f"/{tmp_path}/secret.txt",
    ):
        assert (await get(http, relay.url + path))[0].status == 404


async def test_served_alone_the_app_is_told_its_relay_even_where_compressed_copies_exist(http):
    workers = set()
    for name in ("one.example", "two.example:8443"):
        app, port = static.create_app(CommanderSettings(public_url=f"https://{name}")), free_port()
        async with serving.listening(app, "127.0.0.1", port):
            _, text = await get(http, f"http://127.0.0.1:{port}/")
            assert text == f'<meta name="pulse-relay" content="https://{name}">'
            workers.add((await get(http, f"http://127.0.0.1:{port}/sw.js"))[1])
    assert len(workers) == 2


@pytest.mark.parametrize(
    "url",
    [
        "pulse.example",
        "ftp://a",
        "https://a/path",
        "https://a?b",
        "https://u@a",
        'https://a"b',
        "https://a;b",
        "http://a:0",
    ],
)
def test_an_origin_is_a_scheme_a_host_and_a_port(url):
    with pytest.raises(ValueError, match="must look like"):
        origin_of(url)
