"""Runs benchmarks/race/player. A build whose name ends in .py is launched with Python, so this works on Windows too."""

import runpy
import sys
from pathlib import Path

if __name__ == "__main__":
    race = Path(__file__).resolve().parents[1] / "benchmarks" / "race"
    sys.path[0] = str(race)
    runpy.run_path(str(race / "player"), run_name="__main__")
