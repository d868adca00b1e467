"""Importing this module registers the built-in scenes with Gymnasium, as `drillyard/3DBall-v0` and so on."""

from collections.abc import Callable
from functools import partial
from typing import Any

from drillyard import adapters
from drillyard.adapters.errors import needs_extra
from drillyard.catalog import SCENES, load_scene
from drillyard.examples.ball import Platforms
from drillyard.sdk import Academy, SceneEnvironment

with needs_extra("gym"):
    import gymnasium


def make(scene: str, behavior: str | None = None) -> gymnasium.Env[Any, Any]:
    return adapters.UnityGymEnv(_opener(scene, 1), behavior)


def make_vec(
    scene: str, num_envs: int = 1, behavior: str | None = None, pad: bool = False
) -> gymnasium.vector.VectorEnv[Any, Any, Any]:
    one_area = adapters.UnityVectorEnv(_opener(scene, 1), behavior)
    one_area.close()
    if num_envs < 1 or num_envs % one_area.num_envs:
        raise adapters.AdapterError(
            f"{scene} has {one_area.num_envs} agents to an area, so num_envs={num_envs} must be a multiple of that."
        )
    return adapters.UnityVectorEnv(_opener(scene, num_envs // one_area.num_envs), behavior, num_envs=num_envs, pad=pad)


def _opener(scene: str, num_areas: int) -> Callable[[int], SceneEnvironment]:
    build = _single_platforms if scene == "3DBall" else load_scene(scene)
    return lambda seed: SceneEnvironment(build, seed=seed, num_areas=num_areas)


def _single_platforms(academy: Academy) -> None:
    """3DBall has twelve platforms to an area. They never meet, so any number will do."""
    academy.add(Platforms(academy.num_areas))


for _scene in SCENES:
    gymnasium.register(f"drillyard/{_scene}-v0", partial(make, _scene), vector_entry_point=partial(make_vec, _scene))
