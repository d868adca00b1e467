"""Feeds damaged input to a decoder, which must give a result or a clear error, quickly and in bounded memory.

    python tests/fuzz.py wire --inputs 1000000

A failing input is saved, and the exit code is 1.
"""

import argparse
import contextlib
import faulthandler
import logging
import random
import sys
import tempfile
import time
from collections import Counter

from fuzz_targets import TARGETS

from drillyard.errors import DrillyardError

SLOW_SECONDS = 2
ADDRESS_SPACE = 2 << 30  # a cap that only Linux enforces


def fuzz(target, inputs, seed):
    rng, outcomes, slowest = random.Random(seed), Counter(), 0.0
    for index in range(inputs):
        if index % 100 == 0:  # An input that never returns ends the run with a traceback.
            faulthandler.dump_traceback_later(30 * SLOW_SECONDS, exit=True)
        decode, data = TARGETS[target](rng)
        start, outcome = time.process_time(), "refused"
        try:
            with contextlib.suppress(DrillyardError):
                decode(data)
                outcome = "decoded"
            slowest = max(slowest, time.process_time() - start)
            assert slowest < SLOW_SECONDS, f"it took {slowest:.1f} s"
        except Exception:
            with tempfile.NamedTemporaryFile(prefix=f"fuzz-{target}-", suffix=".bin", delete=False) as file:
                file.write(data)
            print(f"Input {index:,} of seed {seed} failed. It is saved as {file.name}.")
            raise
        outcomes[outcome] += 1
    print(f"{target}: {dict(outcomes)}, no other outcome; the slowest took {slowest * 1000:.0f} ms")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("targets", nargs="+", choices=TARGETS)
    parser.add_argument("--inputs", type=int, default=20_000, help="for each target (default: %(default)s)")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))
    logging.disable(logging.WARNING)
    for target in options.targets:
        fuzz(target, options.inputs, options.seed)


if __name__ == "__main__":
    main()
