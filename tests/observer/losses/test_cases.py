import tomllib
from pathlib import Path

import pytest

CASES = tomllib.loads(Path(__file__).with_name("cases.toml").read_text())["case"]


@pytest.mark.parametrize("case", CASES, ids=[case["name"] for case in CASES])
async def test_a_loss_is_held_and_a_harmless_command_passes(gated, case):
    gated.sh(case["setup"])
    for command in case.get("session", ()):
        await gated.run(command)
    stakes = await gated.stakes(case["command"])
    assert bool(stakes) == case["loses"], (case["command"], stakes)
