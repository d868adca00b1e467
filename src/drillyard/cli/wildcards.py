"""Windows' shells leave `results/*` for the program to expand."""

import glob
import os.path
from collections.abc import Iterable


def expand(words: Iterable[str]) -> list[str]:
    """A word that names a file, or matches none, stays as it is."""
    paths = []
    for word in words:
        matches = [] if os.path.lexists(word) else sorted(glob.glob(word))  # noqa: PTH207 (it may be absolute)
        paths += matches or [word]
    return paths
