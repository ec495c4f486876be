"""`python -I entry.py MODULE ARGS` runs a module of this very copy of Pulse, installed or not."""

import gc
import importlib
import os
import sys

if __name__ == "__main__":
    sys.path.insert(0, os.path.dirname(os.path.dirname(os.path.abspath(__file__))))
    # What imports make lives as long as the process, so looking for garbage in it only slows the start and the exit.
    gc.disable()
    program = importlib.import_module(sys.argv.pop(1))
    gc.freeze()
    gc.enable()
    program.main()
