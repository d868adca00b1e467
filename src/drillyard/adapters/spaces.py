"""A behavior in Gymnasium's terms: its spaces, and its observations, masks and actions as members of them."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from operator import contains
from typing import Any

import numpy as np
from gymnasium import spaces

from drillyard.envs.exception import UnityActionException
from drillyard.specs import ActionSpec, BehaviorSpec
from drillyard.steps import Actions, Array


def observation_space(spec: BehaviorSpec) -> spaces.Space[Any]:
    boxes = [
        spaces.Box(0, 255, s.shape, np.uint8) if s.compressed else spaces.Box(-np.inf, np.inf, s.shape, np.float32)
        for s in spec.observation_specs
    ]
    return boxes[0] if len(boxes) == 1 else spaces.Dict(observation(boxes))


def observation(sensors: Sequence[Any]) -> Any:
    """One sensor stands alone. Several are named as a model's inputs are, since their own names need not be unique."""
    return sensors[0] if len(sensors) == 1 else {f"obs_{index}": sensor for index, sensor in enumerate(sensors)}


def action_space(spec: ActionSpec) -> spaces.Space[Any]:
    continuous, branches = spaces.Box(-1, 1, (spec.continuous_size,), np.float32), spec.discrete_branches
    if not branches:
        return continuous
    discrete: spaces.Space[Any] = (
        spaces.Discrete(branches[0]) if len(branches) == 1 else spaces.MultiDiscrete([*branches])
    )
    return spaces.Dict({"continuous": continuous, "discrete": discrete}) if spec.continuous_size else discrete


def observations(sensors: Sequence[Array]) -> Iterable[Any]:
    """Splits a batch into each agent's observation."""
    if len(sensors) == 1:
        return sensors[0]
    each: list[dict[str, Array]] = [{} for _ in range(len(sensors[0]))]
    for name, rows in observation(sensors).items():
        for obs, row in zip(each, rows, strict=True):
            obs[name] = row
    return each


def sampling_masks(spec: ActionSpec, allowed: Array) -> Iterable[Any]:
    """Returns each agent's mask in the form that its action space's `sample` takes, which is PettingZoo's.

    If `allowed` is int8, they are views of it.
    """
    masks: Any = allowed.astype(np.int8, copy=False)
    if spec.discrete_size > 1:
        masks = zip(*np.split(masks, np.cumsum(spec.discrete_branches[:-1]), 1), strict=True)
    return ({"continuous": None, "discrete": mask} for mask in masks) if spec.continuous_size else masks


def best_choices(scores: Array, allowed: Array, branches: Sequence[int]) -> Array:
    """[n, sum of branch sizes] -> [n, branches]: the first allowed choice with the highest score."""
    choices, scores, start = np.empty((len(scores), len(branches)), np.int32), np.where(allowed, scores, -np.inf), 0
    for branch, size in enumerate(branches):
        choices[:, branch] = scores[:, start : start + size].argmax(1)
        start += size
    return choices


def plain_check(spec: ActionSpec) -> Callable[[Any], bool]:
    """Returns a quick way past `to_actions` for one agent's action that is valid and in its space's own form."""
    size, branches = spec.continuous_size, spec.discrete_branches
    shape, ranges = (size or len(branches),), [range(choices) for choices in branches]

    def choice(action: Any) -> bool:
        return type(action) in (int, np.int64) and bool(0 <= action < branches[0])

    def choices(action: Any) -> bool:
        if type(action) is not np.ndarray or action.shape != shape or action.dtype.kind != "i":
            return False
        return all(map(contains, ranges, action.tolist()))

    def floats(action: Any) -> bool:
        fits = type(action) is np.ndarray and action.shape == shape and action.dtype == np.float32
        return fits and math.isfinite(sum(action.tolist()))

    if not branches:
        return floats
    return (lambda action: False) if size else choices if len(branches) > 1 else choice


def to_actions(spec: ActionSpec, action: Any, batch: tuple[int, ...], used: Array | None = None) -> Actions:
    """Checks a user's action, of shape `batch` + the space's. Rows that `used` leaves out may hold any numbers."""
    n, size, branches = batch[0] if batch else 1, spec.continuous_size, spec.discrete_branches
    continuous = discrete = action
    if size and branches:
        if not isinstance(action, Mapping) or action.keys() != {"continuous", "discrete"}:
            raise UnityActionException(
                f"Expected a dict with the keys continuous and discrete, but got {action!r:.80}."
            )
        continuous, discrete = action["continuous"], action["discrete"]

    if size or not branches:
        continuous = numbers(continuous, (*batch, size), "fiu", "numbers").astype(np.float32).reshape(n, size)
        finite = np.isfinite(continuous)
        if np.count_nonzero(finite) != finite.size and not finite[... if used is None else used].all():
            raise UnityActionException("Expected finite continuous actions, but got NaN or infinity.")
    else:
        continuous = np.empty((n, 0), np.float32)
    if not branches:
        return Actions(continuous, np.empty((n, 0), np.int32))

    shape = batch if len(branches) == 1 else (*batch, len(branches))
    discrete = numbers(discrete, shape, "iu", "whole numbers").reshape(n, len(branches))
    # Unsigned, a negative choice is too large.
    outside = (discrete.astype(np.uint64) >= np.array(branches, np.uint64))[... if used is None else used]
    if np.count_nonzero(outside):
        row, branch = np.argwhere(outside)[0]
        choice = discrete[... if used is None else used][row, branch]
        raise UnityActionException(
            f"Expected a choice from 0 to {branches[branch] - 1} in branch {branch}, not {choice}."
        )
    return Actions(continuous, discrete.astype(np.int32))


def numbers(given: Any, shape: tuple[int, ...], kinds: str, what: str) -> Array:
    try:
        array = np.asarray(given)
    except (TypeError, ValueError, RuntimeError) as error:  # a ragged list, or a tensor that NumPy cannot read
        raise UnityActionException(f"Expected an action of {what} with shape {shape}. ({error})") from None
    if array.shape != shape or array.dtype.kind not in kinds:
        raise UnityActionException(
            f"Expected an action of {what} with shape {shape}, but got {array.dtype} with shape {array.shape}."
        )
    return array
