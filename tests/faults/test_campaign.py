"""A short fault campaign. `scripts/bench campaign` runs the long one."""

import shutil
import sys

from support.campaign import Campaign
from support.laptop import ROOT


async def test_nothing_is_lost_doubled_or_invented(scratch):
    campaign = Campaign(scratch, seed=1, sessions=5, calls=24, lines=6, steered=2)
    assert await campaign.run() == {}, campaign.summary()
    assert campaign.faults and campaign.steering.done["stops"]


async def test_the_campaign_fails_when_commands_are_not_deduplicated(scratch):
    for package in ("observer", "relay", "mcp_bridge"):
        shutil.copytree(ROOT / package, scratch.root / "broken" / package)
    dispatch = scratch.root / "broken" / "observer" / "commands" / "dispatch.py"
    assert "self._store.reply_to(name)" in dispatch.read_text()
    dispatch.write_text(dispatch.read_text().replace("self._store.reply_to(name)", "None"))
    program = [sys.executable, "-I", scratch.root / "broken" / "observer" / "entry.py", "observer.cli"]
    campaign = Campaign(scratch, seed=1, sessions=8, calls=9, lines=0, program=program, patience=2)
    assert "message lost or doubled" in await campaign.run()
