"""Turns what a user gives to `--env` into an environment. Each kind is imported only when it is asked for."""

import atexit
import importlib
import importlib.util
import json
import re
import sys
import tempfile
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, cast

from drillyard.envs.build import find_build
from drillyard.envs.environment import Environment
from drillyard.errors import PlayerError, SceneError
from drillyard.names import suggestion

if TYPE_CHECKING:
    from drillyard.sdk import Scene

SCENES = {  # name: module in drillyard.examples
    "Basic": "basic",
    "3DBall": "ball",
    "RollerBall": "roller_ball",
    "Bouncer": "bouncer",
    "GridWorld": "grid_world",
    "Hallway": "hallway",
    "FoodCollector": "food_collector",
    "WallJump": "wall_jump",
    "Pyramids": "pyramids",
    "DungeonEscape": "dungeon_escape",
    "Soccer": "soccer",
}
CONFIGS = Path(__file__).parent / "examples" / "configs"
_ADAPTED = ("gym:", "pettingzoo:")
_FUNCTION = re.compile(r"(?P<file>.+\.py):(?P<function>\w+)|(?P<module>\w[\w.]+):(?P<attribute>\w+)", re.IGNORECASE)


def open_environment(
    target: str | None,
    *,
    worker_id: int = 0,
    seed: int = 0,
    num_areas: int = 1,
    timeout_wait: float = 60,
    separate_process: bool = False,
    **player_options: Any,
) -> Environment:
    """Opens the Editor (None), a build, a built-in scene, FILE.py:NAME, MODULE:NAME, gym:ID or pettingzoo:NAME.

    `seed` is used as it is, so give each worker its own. `player_options` are those of `UnityPlayer`, and mean nothing
    to a Python target; `separate_process` means nothing to Unity.
    """
    if target is None or not is_python(target):
        from drillyard.envs.player import UnityPlayer

        return UnityPlayer(
            target, worker_id=worker_id, seed=seed, num_areas=num_areas, timeout_wait=timeout_wait, **player_options
        )
    if separate_process:
        from drillyard.envs.worker import WorkerEnvironment

        make = partial(open_environment, target, seed=seed, num_areas=num_areas, timeout_wait=timeout_wait)
        return WorkerEnvironment(make, f"{target} (worker {worker_id})", timeout_wait)
    kind, _, name = target.partition(":")
    if target.startswith(_ADAPTED):
        _search_in(Path.cwd())
    if kind == "gym":
        from drillyard.adapters.from_gymnasium import GymnasiumEnvironment

        return GymnasiumEnvironment(name, seed=seed, num_areas=num_areas)
    if kind == "pettingzoo":
        from drillyard.adapters.from_pettingzoo import PettingZooEnvironment

        return PettingZooEnvironment(name, seed=seed, num_areas=num_areas)
    from drillyard.sdk import SceneEnvironment

    return SceneEnvironment(load_scene(target), seed=seed, num_areas=num_areas, timeout_wait=timeout_wait)


def names_a_scene(target: str) -> bool:
    """Goes by the text alone, whatever files there are."""
    return bool(target.startswith(_ADAPTED) or _FUNCTION.fullmatch(target) or _scene_name(target))


def is_python(target: str) -> bool:
    """Says whether a target runs in Python rather than as a build. Raises `PlayerError` if it names neither."""
    try:
        build = find_build(target)
    except PlayerError as error:
        if names_a_scene(target):
            return True
        hint = suggestion(target, SCENES, cutoff=0.5) or f" The built-in scenes are {', '.join(SCENES)}."
        raise PlayerError(f"{error}{hint}") from None
    # A script is launched as a player, unless it is plainly a scene whose `:build` was left off.
    return build.suffix == ".py" and bool(re.search(rb"(?m)^def build\(", build.read_bytes()))


def built_in_config(target: str | None) -> Path | None:
    """Returns the configuration that comes with a built-in scene, or None for any other target."""
    if target is None or not (name := _scene_name(target)) or not is_python(target):
        return None
    config, demo = CONFIGS / f"{name}.yaml", CONFIGS / f"{name}.demo"
    if not demo.exists():
        return config
    # A demo_path starts from the working directory, so this takes a copy that says where the package is installed.
    folder = tempfile.TemporaryDirectory()
    atexit.register(folder.cleanup)
    copy, path = Path(folder.name, config.name), json.dumps(str(demo), ensure_ascii=False)
    copy.write_text(config.read_text("utf-8").replace(f"demo_path: {demo.name}", f"demo_path: {path}"), "utf-8")
    return copy


def load_scene(target: str) -> "Scene":
    """Returns the function that builds a scene. An exception in the scene's own code is left to propagate."""
    if name := _scene_name(target):
        target = f"drillyard.examples.{SCENES[name]}:build"
    found = _FUNCTION.fullmatch(f"{target}:build" if target.lower().endswith(".py") else target)
    if not found or target.startswith(_ADAPTED):
        raise SceneError(
            f"{target} is not a scene written with the SDK.{suggestion(target, SCENES, cutoff=0.5)} "
            f"Give FILE.py:FUNCTION, MODULE:FUNCTION or one of {', '.join(SCENES)}."
        )
    module = _import_file(Path(found["file"]).expanduser()) if found["file"] else _import_module(found["module"])
    function = found["function"] or found["attribute"]
    if not callable(scene := getattr(module, function, None)):
        raise SceneError(
            f"{found['file'] or found['module']} has no function {function!r}.{suggestion(function, vars(module))} "
            "A scene is a function such as: def build(academy): academy.add(MyAgent())"
        )
    return cast("Scene", scene)


def _scene_name(target: str) -> str | None:
    return next((name for name in SCENES if name.lower() == target.strip().lower()), None)


def _import_file(path: Path) -> ModuleType:
    name = f"scene_{path.stem}"  # The file's own name might be that of a module in use.
    spec = importlib.util.spec_from_file_location(name, path.absolute())
    if not (path.is_file() and spec and spec.loader):
        raise SceneError(f"There is no Python file at {path.absolute()}. Check the path.")
    _search_in(path.absolute().parent)
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _import_module(name: str) -> ModuleType:
    built_in = name.startswith("drillyard.")
    if not built_in:
        _search_in(Path.cwd())
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if built_in and error.name == "pymunk":
            raise SceneError('This scene needs pymunk. Get it with: pip install "drillyard[scenes]"') from None
        if f"{name}.".startswith(f"{error.name}."):
            raise SceneError(f"There is no module {name!r}. Install it, or give its file as FILE.py:build.") from None
        raise


def _search_in(folder: Path) -> None:
    """Lets a scene import its neighbours."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
