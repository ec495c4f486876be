import gc
import signal

import pytest

from support.browser import chromium, paired_page
from support.in_process import InProcess
from support.laptop import Laptop
from support.model import Model
from support.phone import Phone


def pytest_configure():
    """A shell starts a background job with SIGINT ignored, and the programs under test would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    for item in items:
        if {"scratch", "browser"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)
    # The modules and the tests stay for the whole run, so the garbage collector need not go through them.
    gc.freeze()


@pytest.fixture
async def model():
    async with Model() as model:
        yield model


@pytest.fixture
async def scratch(model):
    """A laptop on which Pulse has not been started."""
    async with Laptop(model.url) as laptop:
        yield laptop


@pytest.fixture
async def laptop(scratch):
    # Claude Code would add this as it first starts, and the observer would start another to check the changed file.
    scratch.settings.write_text('{"skipDangerousModePermissionPrompt": true}')
    await scratch.up()
    return scratch


@pytest.fixture
async def phone(laptop):
    """Paired and connected, without a browser."""
    async with Phone() as phone:
        await phone.pair(laptop.link())
        yield await phone.connect()


@pytest.fixture
async def observer(tmp_path, monkeypatch):
    async with InProcess(tmp_path, monkeypatch) as observer:
        yield observer


@pytest.fixture
async def browser():
    async with chromium() as browser:
        yield browser


@pytest.fixture
async def page(browser, laptop):
    return await paired_page(browser, laptop)
