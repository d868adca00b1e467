"""`drillyard serve` as a build that a trainer can launch."""

import sys

from drillyard.cli import main

if __name__ == "__main__":
    sys.exit(main(["serve", *sys.argv[1:]]))
