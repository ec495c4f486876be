import asyncio
import importlib
import sys

USUAL = (
    "hooks",
    "approval",
    "screen",
    "journal",
    "history",
    "checkpoints",
    "look",
    "features",
    "workers",
    "commander",
    "link",
    "relay_throughput",
    "relay_crowd",
    "relay_idle",
)

for name in sys.argv[1:] or USUAL:
    if name not in (*USUAL, "campaign"):
        sys.exit(f"There is no benchmark {name}. Choose from: {', '.join(USUAL)}, campaign")
    print(f"\n== {name}", flush=True)
    asyncio.run(importlib.import_module(f"benchmarks.{name}").main())
