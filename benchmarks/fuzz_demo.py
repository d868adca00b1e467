"""Feeds damaged .demo files to the reader: `python benchmarks/fuzz_demo.py --seconds 600 [FILE.demo ...]`.

Each must load or raise DemoError, quickly and under a cap on memory. One that does not is left in the working folder.
"""

import argparse
import logging
import random
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

import numpy as np
from demo_samples import SPECS, damage, random_recording, write

from drillyard.demos import demo_info, read_demo
from drillyard.errors import DemoError

SLOW_SECONDS = 2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*", type=Path, help="more recordings to start from")
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--memory-mib", type=int, default=2048, help="the cap on the address space; not on Windows")
    arguments = parser.parse_args()
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (arguments.memory_mib << 20,) * 2)
    logging.disable(logging.WARNING)
    rng, arrays = random.Random(arguments.seed), np.random.default_rng(arguments.seed)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "case.demo")
        samples = [(file.read_bytes(), None) for file in arguments.files]
        for spec in SPECS:
            samples += [(write(path, spec, *random_recording(spec, n, arrays)).read_bytes(), spec) for n in (2, 12)]
        cases = refused = slowest = 0
        deadline = time.monotonic() + arguments.seconds
        while (start := time.monotonic()) < deadline:
            sample, spec = rng.choice(samples)
            path.write_bytes(data := damage(sample, rng))
            try:
                try:
                    demo_info(path)
                    read_demo(path, rng.choice([spec, None]))
                except DemoError as error:
                    assert "does not fit in memory" not in str(error), error
                    refused += 1
                slowest = max(slowest, time.monotonic() - start)
                assert slowest < SLOW_SECONDS, f"one case took {slowest:.1f} s"
            except Exception:
                Path("fuzz-failure.demo").write_bytes(data)
                raise
            cases += 1
    print(f"{cases:,} cases, {refused:,} refused, no other error; the slowest took {1000 * slowest:.0f} ms")


if __name__ == "__main__":
    main()
