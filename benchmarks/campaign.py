"""The long fault campaign. SEED picks the faults."""

import os
import sys
import time

from support.campaign import Campaign
from support.laptop import Laptop


async def main() -> None:
    async with Laptop() as laptop:
        campaign = Campaign(
            laptop, seed=int(os.environ.get("SEED", 1)), sessions=20, calls=125, lines=17, steered=4
        )
        started = time.monotonic()
        violations = await campaign.run()
        print(f"{campaign.summary()}; {time.monotonic() - started:.0f} s")
    if violations:
        sys.exit(f"Violations: {violations}")
    print("No violation.")
