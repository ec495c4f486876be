"""Runs a released Pulse, or this one, from a folder of its own."""

import shutil
import sys
import zipfile

from support.laptop import ROOT

PACKAGES = ("observer", "relay", "mcp_bridge")
WHEELS = sorted((ROOT / "tests" / "upgrade").glob("released/*/*.whl"))


def install(folder, wheel=None):
    for package in PACKAGES:
        shutil.rmtree(folder / package, ignore_errors=True)
        if wheel is None:
            shutil.copytree(ROOT / package, folder / package, ignore=shutil.ignore_patterns("__pycache__"))
    if wheel:
        with zipfile.ZipFile(wheel) as archive:
            archive.extractall(folder)
    else:
        shutil.copytree(ROOT / "commander" / "dist", folder / "relay" / "app")
        # As pip leaves them: newer than what they replace.
        (folder / "observer" / "__init__.py").touch()


def run_from(laptop, folder):
    laptop.program = laptop.bin / "pulse"
    laptop.program.write_text(
        f'#!/bin/sh\nexec "{sys.executable}" -I "{folder}/observer/entry.py" observer.cli "$@"\n'
    )
    laptop.program.chmod(0o755)
