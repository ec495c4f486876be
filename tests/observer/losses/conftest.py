import pytest

from support.gated import FIRST_COMMIT, Gated


@pytest.fixture
async def gated(tmp_path, monkeypatch):
    async with Gated(tmp_path, monkeypatch) as made:
        made.sh(FIRST_COMMIT)
        yield made
