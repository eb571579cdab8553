"""Times mpdfit beside the strongest peers: `python benches/speed.py [case ...]`."""

import importlib
import os
import sys
from pathlib import Path

import timing

# These pin NumPy to slow kernels on some machines, which would flatter us.
for setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(setting, None)

if __name__ == "__main__":
    cases = sorted(path.stem for path in (Path(__file__).parent / "cases").glob("*.py"))
    print(timing.HEADER)
    for case in sys.argv[1:] or cases:
        for race in importlib.import_module(f"cases.{case}").races():
            timing.run(race)
