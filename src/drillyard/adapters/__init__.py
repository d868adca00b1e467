"""Any scene behind the interfaces of Gymnasium, Stable-Baselines3 and PettingZoo. See docs/adapters.md.

Each adapter imports its library when it is first named, so only the libraries in use need be installed.
"""

import importlib
from typing import TYPE_CHECKING, Any

from drillyard.adapters.errors import AdapterError, AsynchronousSceneError, needs_extra

if TYPE_CHECKING:
    from drillyard.adapters.multi_agent import UnityAECEnv, UnityParallelEnv
    from drillyard.adapters.sb3 import UnitySB3VecEnv
    from drillyard.adapters.single import UnityGymEnv
    from drillyard.adapters.vector import UnityVectorEnv

__all__ = [
    "AdapterError",
    "AsynchronousSceneError",
    "UnityAECEnv",
    "UnityGymEnv",
    "UnityParallelEnv",
    "UnitySB3VecEnv",
    "UnityVectorEnv",
]

_HOMES = {  # name: module, extra
    "UnityAECEnv": ("multi_agent", "pettingzoo"),
    "UnityGymEnv": ("single", "gym"),
    "UnityParallelEnv": ("multi_agent", "pettingzoo"),
    "UnitySB3VecEnv": ("sb3", "sb3"),
    "UnityVectorEnv": ("vector", "gym"),
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module, extra = _HOMES[name]
    with needs_extra(extra):
        return getattr(importlib.import_module(f"{__name__}.{module}"), name)
