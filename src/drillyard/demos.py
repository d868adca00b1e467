"""Demonstrations: `.demo` files as Unity's Demonstration Recorder writes them."""

import contextlib
import dataclasses
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from drillyard.errors import DemoError, WireError
from drillyard.specs import BehaviorSpec
from drillyard.steps import Actions, Array, Steps, as_floats
from drillyard.wire.demo_reader import MAX_FILE_BYTES, Recording, decode_demo
from drillyard.wire.demo_writer import DemoWriter

__all__ = ["DemoWriter", "Demonstration", "demo_files", "demo_info", "read_demo", "read_demos"]

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class Demonstration:
    """One agent's steps, in order. Ended rows separate its episodes, and the last episode may be unfinished."""

    path: Path
    behavior: str  # `Name?team=N`, or a bare name in old files
    spec: BehaviorSpec
    steps: Steps  # Every row has agent 0 and no group.
    actions: Actions  # Row t is the answer to row t of `steps`, or zeros where that is not `answered`.

    @property
    def answered(self) -> Array:
        """[n] bool: the rows that have an action and a following row. That is all but the endings and the last."""
        return np.append(~self.steps.ended[:-1], False)


def demo_files(path: str | Path) -> list[Path]:
    """The file itself, or the `.demo` files directly in a folder, by name."""
    path = Path(path)
    try:
        if not path.is_dir():
            path.stat()
            if path.suffix.lower() != ".demo":
                raise DemoError(f"{path} is not a .demo file or a folder of them.")
            return [path]
        # macOS leaves "._NAME" beside each file that it copies to another file system.
        files = [file for file in path.iterdir() if file.suffix.lower() == ".demo" and not file.name.startswith("._")]
    except OSError as error:
        start = "" if path.is_absolute() else f" Relative paths start from {Path.cwd()}."
        raise DemoError(f"Cannot read the demonstration {path}: {error.strerror}.{start}") from None
    if not files:
        raise DemoError(f"The folder {path} holds no .demo file. Its subfolders are not searched.")
    return sorted(files)


def read_demos(path: str | Path, spec: BehaviorSpec | None = None, *, floats_hwc: bool = False) -> list[Demonstration]:
    """Reads a file, or each file of a folder, as `read_demo` does. Without `spec`, all must fit the first."""
    demos: list[Demonstration] = []
    for file in demo_files(path):
        demos.append(read_demo(file, spec, floats_hwc=floats_hwc))
        spec = demos[0].spec
    if not any(demo.answered.any() for demo in demos):
        raise DemoError(f"The demonstration {path} ends before any decision was answered. Record for longer.")
    return demos


def read_demo(path: str | Path, spec: BehaviorSpec | None = None, *, floats_hwc: bool = False) -> Demonstration:
    """Reads one file. Given a behavior's `spec`, checks that it fits, and gives its images that behavior's dtype.

    `floats_hwc` says that uncompressed images were recorded by a Unity package from 3.0 to 4.0.0, which stores them
    in another order than it declares.
    """
    path = Path(path)
    recording = _load(path, floats_hwc, spec.action_spec.discrete_branches if spec else ())
    if spec and (misfit := _misfit(recording.spec, spec)):
        raise DemoError(
            f"The demonstration {path} does not fit the behavior: {misfit}. "
            "Record it again with the agent as it is now, or check demo_path."
        )
    if recording.guessed_branches:
        sizes = list(recording.spec.action_spec.discrete_branches)
        logger.warning("%s does not give its actuators' branch sizes. Its actions suggest %s.", path, sizes)
    with _naming(path):
        steps, actions = _answers(recording)
        if spec:
            steps.obs = tuple(map(_convert, steps.obs, (sensor.dtype for sensor in spec.observation_specs)))
    return Demonstration(path, recording.behavior, spec or recording.spec, steps, actions)


def demo_info(path: str | Path) -> dict[str, Any]:
    """What a file holds, counted from its records rather than taken from its header. Shapes are as stored."""
    recording = _load(Path(path))
    steps, spec = recording.steps, recording.spec
    return {
        "name": recording.header.name,
        "behavior": recording.behavior,
        "steps": len(steps),
        "episodes": int(np.count_nonzero(steps.ended)),
        "reward_sum": float(f"{steps.reward.sum(dtype=np.float64):.7g}"),  # The rewards have no more digits.
        "continuous": spec.action_spec.continuous_size,
        "branches": list(spec.action_spec.discrete_branches),
        "observations": [
            {"name": sensor.name, "shape": list(shape), "png": sensor.compressed}
            for sensor, shape in zip(spec.observation_specs, recording.stored_shapes, strict=True)
        ],
        "cut_short": recording.cut_short,
    }


@contextlib.contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DemoError(f"Cannot read the demonstration {path}: {error.strerror}.") from None
    except WireError as error:
        raise DemoError(f"Cannot read the demonstration {path}. {error}") from None
    except MemoryError:
        raise DemoError(f"The demonstration {path} does not fit in memory. Record shorter files.") from None


def _load(path: Path, floats_hwc: bool = False, branches: tuple[int, ...] = ()) -> Recording:
    with _naming(path):
        if path.stat().st_size > MAX_FILE_BYTES:
            raise WireError(f"It is over the limit of {MAX_FILE_BYTES >> 30} GiB. Record several shorter files.")
        data = path.read_bytes()
        if data.startswith(b"version https://git-lfs"):
            raise WireError("It is only a Git LFS pointer. Run 'git lfs pull' to fetch the recording.")
        recording = decode_demo(data, floats_hwc, branches)
        steps = recording.steps
        columns = {"reward": steps.reward, "group reward": steps.group_reward, "action": recording.actions.continuous}
        columns |= {f"observation {i}": obs for i, obs in enumerate(steps.obs) if obs.dtype != np.uint8}
        for name, column in columns.items():
            if not (finite := np.isfinite(column)).all():
                step = np.unravel_index(finite.argmin(), finite.shape)[0]
                raise WireError(f"Step {step} has a NaN or an infinity in its {name}. Fix the game and record again.")
    if recording.cut_short:
        logger.warning("%s was cut short, as by a crash. Its %d whole steps are used.", path, len(steps))
    return recording


def _misfit(recorded: BehaviorSpec, wanted: BehaviorSpec) -> str:
    has, needs = recorded.observation_specs, wanted.observation_specs
    faults = []
    if len(has) != len(needs):
        shapes = [[list(sensor.shape) for sensor in sensors] for sensors in (has, needs)]
        faults.append(f"it has {len(has)} observations, {shapes[0]}, and the behavior {len(needs)}, {shapes[1]}")
    else:
        faults += [
            f"its observation {i} ({old.name or new.name or 'unnamed'}) has the shape {list(old.shape)}, "
            f"and the behavior's {list(new.shape)}"
            for i, (old, new) in enumerate(zip(has, needs, strict=True))
            if old.shape != new.shape
        ]
    acts, should = recorded.action_spec, wanted.action_spec
    if acts.continuous_size != should.continuous_size:
        faults.append(f"it has {acts.continuous_size} continuous actions, and the behavior {should.continuous_size}")
    if acts.discrete_branches != should.discrete_branches:
        branches = list(acts.discrete_branches), list(should.discrete_branches)
        faults.append(f"its discrete branches are {branches[0]}, and the behavior's {branches[1]}")
    return "; ".join(faults)


def _answers(recording: Recording) -> tuple[Steps, Actions]:
    """Moves each action to the observation that it answered. ML-Agents leaves it one step late."""
    steps, n = recording.steps, len(recording.steps)
    old = "?team=" not in recording.behavior
    shift = 0 if old and not recording.has_action[-1] else 1  # The very oldest files did store answers in place.
    pair = np.arange(n)
    if old:  # A pair that ends an episode also starts the next, so it becomes two rows.
        pair = pair.repeat(1 + steps.ended)
        starts = np.append(False, pair[1:] == pair[:-1])
        steps = steps[pair]
        for column in (steps.reward, steps.group_reward, steps.ended, steps.interrupted):
            column[starts] = 0
    answered = ~steps.ended & (pair < n - 1)
    source = pair[answered] + shift
    spec = recording.spec.action_spec
    found = recording.actions[source]
    wrong = ~recording.has_action[source] | ((found.discrete < 0) | (found.discrete >= spec.discrete_branches)).any(1)
    if wrong.any():
        raise WireError(
            f"The action of step {source[wrong.argmax()]} is missing, or outside the branches "
            f"{list(spec.discrete_branches)}. Record it again."
        )
    actions = spec.empty_action(len(steps))
    actions.continuous[answered], actions.discrete[answered] = found.continuous, found.discrete
    return dataclasses.replace(steps, agent=np.zeros_like(steps.agent), group=np.zeros_like(steps.group)), actions


def _convert(obs: Array, dtype: type[np.generic]) -> Array:
    if dtype is np.uint8 and obs.dtype != np.uint8:
        return np.asarray(np.rint(obs.clip(0, 1) * 255), np.uint8)
    return as_floats(obs) if dtype is np.float32 else obs
