"""What opening a Gymnasium environment and a PettingZoo one have in common."""

import pkgutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from drillyard.errors import SceneError
from drillyard.names import suggestion


def seeds(seed: int, count: int) -> list[int]:
    """Returns seeds for the copies of an environment. Workers with consecutive seeds share none."""
    return (np.random.SeedSequence(seed % 2**32).generate_state(count) >> 1).tolist()  # type: ignore[no-any-return]


@contextmanager
def loading(target: str, library_error: type[Exception]) -> Iterator[None]:
    """Explains why a target cannot be loaded."""
    try:
        yield
    except library_error as error:
        raise SceneError(f"Cannot open {target}: {error}") from None
    except ImportError as error:
        package = (error.name or "").rpartition(".")[0]
        siblings = pkgutil.iter_modules(getattr(sys.modules.get(package), "__path__", []), f"{package}.")
        hint = suggestion(error.name or "", [module.name for module in siblings], cutoff=0.85)
        raise SceneError(f"Cannot open {target}: {error}.{hint or ' Check the name, or install it.'}") from None
