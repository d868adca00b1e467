"""Reinforcement learning for games."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from drillyard.config.plugins import register
    from drillyard.evaluation import evaluate
    from drillyard.training.api import Result, Summary, train

__version__ = "0.1.0"
__all__ = ["Result", "Summary", "evaluate", "register", "train"]

_HOMES = {
    "Result": "training.api",
    "Summary": "training.api",
    "train": "training.api",
    "evaluate": "evaluation",
    "register": "config.plugins",
}


def __getattr__(name: str) -> Any:
    """Imports on first use, so that `import drillyard` costs nothing."""
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
