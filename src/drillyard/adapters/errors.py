"""What can go wrong between a scene and another library."""

from collections.abc import Iterator
from contextlib import contextmanager

from drillyard.errors import DrillyardError


class AdapterError(DrillyardError):
    """An adapter does not fit its scene, or was called out of turn."""


class AsynchronousSceneError(AdapterError):
    """A scene's agents do not all decide at every step, so it cannot be stepped in plain lock-step."""


class MissingExtraError(AdapterError, ImportError):
    """An optional library is not installed."""


@contextmanager
def needs_extra(extra: str) -> Iterator[None]:
    """Explains a failed import of the libraries that one of the package's extras installs."""
    try:
        yield
    except ModuleNotFoundError as error:
        library = (error.name or "").partition(".")[0]
        if library not in ("gymnasium", "pettingzoo", "stable_baselines3"):
            raise
        raise MissingExtraError(f'This needs {library}. Get it with: pip install "drillyard[{extra}]"') from None
