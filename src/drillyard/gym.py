"""Importing this module registers the built-in scenes with Gymnasium, as `drillyard/3DBall-v0` and so on."""

import secrets

import numpy as np

from drillyard.adapters import AdapterError, UnityGymEnv, UnityVectorEnv
from drillyard.catalog import SCENES, load_scene
from drillyard.examples.ball import SECONDS, Platforms
from drillyard.sdk import Academy, Array, Canvas, SceneEnvironment

import gymnasium  # isort: skip  (If it is missing, the adapters have by now said how to get it.)


class _Opener:
    """Opens a scene from a seed. As Gymnasium expects, a game that is never given one plays differently each time."""

    academy: Academy  # of the latest

    def __init__(self, scene: str, num_areas: int) -> None:
        self.build, self.num_areas = _single_platforms if scene == "3DBall" else load_scene(scene), num_areas

    def __call__(self, seed: int) -> SceneEnvironment:
        if not hasattr(self, "academy"):  # An adapter's first call comes before any reset.
            seed = secrets.randbelow(2**31)
        environment = SceneEnvironment(self.build, seed=seed, num_areas=self.num_areas)
        self.academy = environment.academy
        return environment


class SceneGymEnv(UnityGymEnv):
    """One area of a built-in scene, which can also paint itself."""

    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def __init__(self, scene: str, behavior: str | None = None, render_mode: str | None = None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise AdapterError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}.")
        self._opener, self.render_mode = _Opener(scene, 1), render_mode
        super().__init__(self._opener, behavior)
        self.metadata = {**self.metadata, "render_fps": round(1 / self._opener.academy.step_seconds)}

    def render(self) -> Array | None:
        if self.render_mode is None:
            return None
        self._opener.academy.draw(canvas := Canvas())
        return np.array(canvas.picture())


def make_vec(scene: str, num_envs: int = 1, behavior: str | None = None, pad: bool = False) -> UnityVectorEnv:
    one_area = UnityVectorEnv(_Opener(scene, 1), behavior)
    one_area.close()
    if num_envs < 1 or num_envs % one_area.num_envs:
        raise AdapterError(
            f"{scene} has {one_area.num_envs} agents to an area, so num_envs={num_envs} must be a multiple of that."
        )
    return UnityVectorEnv(_Opener(scene, num_envs // one_area.num_envs), behavior, num_envs=num_envs, pad=pad)


def _single_platforms(academy: Academy) -> None:
    """3DBall has twelve platforms to an area. They never meet, so any number will do."""
    academy.step_seconds = SECONDS
    academy.add(Platforms(academy.num_areas))


for _scene in SCENES:
    gymnasium.register(
        f"drillyard/{_scene}-v0",
        f"{__name__}:SceneGymEnv",
        vector_entry_point=f"{__name__}:make_vec",
        kwargs={"scene": _scene},
    )
