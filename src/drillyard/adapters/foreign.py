"""Another library's environment, seen as a behavior: its spaces become sensors and actions.

Values are batched as in Gymnasium's vector API: a batch of tuples is a tuple of batches, and likewise for dicts.
"""

import logging
import math
from collections.abc import Callable, Iterator
from typing import Any, TypeAlias

import numpy as np
from gymnasium import spaces

from drillyard.errors import SceneError
from drillyard.specs import ActionSpec, BehaviorSpec, DimensionProperty, ObservationSpec
from drillyard.steps import Actions, Array, Steps
from drillyard.wire import limits

logger = logging.getLogger(__name__)

Space: TypeAlias = spaces.Space[Any]
Address: TypeAlias = tuple[Any, ...]  # the keys that lead to one part of a nested value

MASK = "action_mask"
SMALLEST_IMAGE = 20  # The default image encoder needs sides of this length. Smaller boards are read as vectors.
_IMAGE = (DimensionProperty.NONE, *[DimensionProperty.TRANSLATIONAL_EQUIVARIANCE] * 2)


class ForeignBehavior:
    """Translates between one kind of agent's spaces and `Steps` and `Actions`."""

    def __init__(self, name: str, observation_space: Space, action_space: Space) -> None:
        self.name, self.observation_space, self.action_space = name, observation_space, action_space
        self._observes_mask = isinstance(observation_space, spaces.Dict) and MASK in observation_space.spaces
        self._sensors = [
            (address, *_sensor(space, "/".join(map(str, address)) or "observation"))
            for address, space in self._leaves(observation_space)
            if address[:1] != (MASK,)
        ]
        self._actuators: dict[Address, Callable[[Actions], Array]] = {}
        actions = ActionSpec()
        for address, space in self._leaves(action_space):
            self._actuators[address], actions = _actuator(space, actions)
        self.spec = BehaviorSpec(tuple(sensor for _, sensor, _ in self._sensors), actions)
        largest = max((math.prod(sensor.shape) for sensor in self.spec.observation_specs), default=0)
        choices = actions.continuous_size + actions.mask_size
        if not (0 < largest <= limits.OBSERVATION_VALUES and 0 < choices <= limits.ACTIONS):
            raise SceneError(
                f"{name} observes {observation_space} and acts in {action_space}. A sensor must have from 1 to "
                f"{limits.OBSERVATION_VALUES:,} values, and the actions from 1 to {limits.ACTIONS:,} choices."
            )

    def _leaves(self, space: Space, address: Address = ()) -> Iterator[tuple[Address, Any]]:
        if isinstance(space, spaces.Dict | spaces.Tuple):
            for key, part in space.items() if isinstance(space, spaces.Dict) else enumerate(space):
                yield from self._leaves(part, (*address, key))
        elif isinstance(space, spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
            yield address, space
        else:
            raise SceneError(
                f"{self.name} uses the space {type(space).__name__}, which has no fixed size. Wrap the environment so "
                "that it uses Box, Discrete, MultiDiscrete or MultiBinary, or a Tuple or Dict of those."
            )

    def steps(self, agent: Array, obs: Any, reward: Any, terminated: Any, truncated: Any, masks: Any) -> Steps:
        """`masks` is None or has a row for each agent, which is None where everything is allowed."""
        n, terminated, truncated = len(agent), np.asarray(terminated, bool), np.asarray(truncated, bool)
        steps = Steps(
            agent,
            tuple(read(np.asarray(_part(obs, address))) for address, _, read in self._sensors),
            np.array(reward, np.float32).reshape(n),
            terminated | truncated,
            truncated & ~terminated,
            self._allowed(obs[MASK] if self._observes_mask else masks, n),
            np.zeros(n, np.int64),
            np.zeros(n, np.float32),
        )
        for column in steps.reward, *steps.obs:
            if column.dtype != np.uint8 and not np.isfinite(column).all():
                what = "a reward" if column is steps.reward else "an observation"
                raise SceneError(f"{self.name} returned {what} that is NaN or infinite. Fix or clip it.")
        return steps

    def _allowed(self, masks: Any, n: int) -> Array:
        allowed = np.ones((n, self.spec.action_spec.mask_size), bool)
        if masks is None or not allowed.size:
            return allowed
        if isinstance(masks, tuple):  # A batch of masks that come branch by branch.
            masks = np.concatenate(masks, 1)
        if isinstance(masks, np.ndarray) and masks.shape == allowed.shape and masks.dtype != object:
            return masks.astype(bool)
        for row, mask in zip(allowed, masks, strict=True):
            if mask is not None:
                flat = np.concatenate(mask) if isinstance(mask, tuple) else np.ravel(mask)
                if flat.shape != row.shape:
                    raise SceneError(
                        f"{self.name} gave an action mask of {len(flat)} values. Its action space, "
                        f"{self.action_space}, needs {len(row)}: one for each choice."
                    )
                row[:] = flat
        return allowed

    def actions(self, actions: Actions) -> Any:
        """Returns a batch of the action space."""

        def build(space: Space, address: Address) -> Any:
            if isinstance(space, spaces.Dict):
                return {key: build(part, (*address, key)) for key, part in space.items()}
            if isinstance(space, spaces.Tuple):
                return tuple(build(part, (*address, key)) for key, part in enumerate(space))
            return self._actuators[address](actions)

        return build(self.action_space, ())


def _part(value: Any, address: Address) -> Any:
    for key in address:
        value = value[key]
    return value


def _choices(space: Any) -> tuple[Array, Array]:
    """Returns how many values each element of a discrete space takes, and the lowest of each."""
    if isinstance(space, spaces.MultiBinary):
        return np.full(math.prod(space.shape), 2), np.zeros(1, int)
    return np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).astype(int), np.ravel(space.start)


def _sensor(space: Any, name: str) -> tuple[ObservationSpec, Callable[[Array], Array]]:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes, lowest = _choices(space)
        offsets, width = sizes.cumsum() - sizes - lowest, int(sizes.sum())

        def one_hot(values: Array) -> Array:
            hot = np.zeros((len(values), width), np.float32)
            np.put_along_axis(hot, values.reshape(len(values), -1) + offsets, 1, axis=1)
            return hot

        return ObservationSpec((width,), (DimensionProperty.NONE,), name=name), one_hot

    as_bytes = isinstance(space, spaces.Box) and space.dtype == np.uint8 and int(space.high.max(initial=0)) == 255
    shape = (1, *space.shape) if as_bytes and len(space.shape) == 2 else space.shape
    if len(shape) == 3:
        axes = (0, 1, 2, 3) if shape[0] < shape[2] else (0, 3, 1, 2)  # The channels are the shorter of the outer axes.
        image = ObservationSpec(tuple(shape[axis - 1] for axis in axes[1:]), _IMAGE, name=name, compressed=as_bytes)
        if min(image.shape[1:]) >= SMALLEST_IMAGE:
            return image, lambda values: np.array(values.reshape(-1, *shape).transpose(axes), image.dtype, order="C")
    vector = ObservationSpec((math.prod(shape),), (DimensionProperty.NONE,), name=name)
    return vector, lambda values: values.reshape(len(values), -1).astype(np.float32)


def _actuator(space: Any, before: ActionSpec) -> tuple[Callable[[Actions], Array], ActionSpec]:
    """Returns what reads this space's columns from actions, and the spec with those columns added."""
    shape, dtype = (-1, *space.shape), space.dtype
    if not isinstance(space, spaces.Box):
        sizes, lowest = _choices(space)
        after = ActionSpec(before.continuous_size, (*before.discrete_branches, *sizes.tolist()))
        branches = slice(before.discrete_size, after.discrete_size)
        return lambda actions: (actions.discrete[:, branches] + lowest).astype(dtype).reshape(shape), after

    after = ActionSpec(before.continuous_size + space.low.size, before.discrete_branches)
    low, high = space.low.astype(float).ravel(), space.high.astype(float).ravel()
    if not (bounded := np.isfinite(low) & np.isfinite(high)).all():
        logger.warning("The action space %s is unbounded, and gets only values from -1 to 1. Give it bounds.", space)
    start, end = np.where(bounded, low, -1), np.where(bounded, high, 1)
    centre, reach = (end + start) / 2, (end - start) / 2
    columns = slice(before.continuous_size, after.continuous_size)

    def scale(actions: Actions) -> Array:
        values = (centre + reach * actions.continuous[:, columns]).clip(low, high)
        return (values if dtype.kind == "f" else values.round()).astype(dtype).reshape(shape)  # type: ignore[no-any-return]

    return scale, after
