"""Sensors. Each one serves a single agent or a whole population, whose arrays have one more axis in front."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from types import EllipsisType
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from drillyard.errors import SceneError
from drillyard.specs import DimensionProperty, ObservationSpec, ObservationType
from drillyard.steps import Array

Rows: TypeAlias = Array | EllipsisType  # some of a population's agents; `...` is all of them, or a single agent

PLAIN, SPATIAL = DimensionProperty.NONE, DimensionProperty.TRANSLATIONAL_EQUIVARIANCE
DIMENSIONS = {1: (PLAIN,), 2: (DimensionProperty.VARIABLE_SIZE, PLAIN), 3: (PLAIN, SPATIAL, SPATIAL)}


class Sensor(ABC):
    """One observation: a vector [size], an entity list [entities, size] or an image [channels, height, width]."""

    batch: tuple[int, ...] = ()  # (count,) on a population

    def __init__(self, name: str, shape: tuple[int, ...], *, goal: bool = False, compressed: bool = False) -> None:
        if len(shape) not in DIMENSIONS or min(shape) < 1:
            raise SceneError(f"The sensor {name} has shape {shape}. Give it one to three sizes, each 1 or more.")
        kind = ObservationType.GOAL_SIGNAL if goal else ObservationType.DEFAULT
        self.spec = ObservationSpec(shape, DIMENSIONS[len(shape)], kind, name, compressed)

    def attach(self, batch: tuple[int, ...]) -> None:
        """Is called once, when the sensor's owner is enabled."""
        self.batch = batch

    def update(self) -> None:  # noqa: B027
        """Is called before each `collect_observations`."""

    @abstractmethod
    def read(self, rows: Rows) -> Array:
        """Returns a new array of the spec's shape and dtype for each of `rows`. It is called once per record."""

    def reset(self, rows: Rows) -> None:  # noqa: B027
        """Is called when the episodes of `rows` begin."""


class VectorSensor(Sensor):
    """Numbers that are added one after another in `collect_observations`."""

    def __init__(self, size: int, *, name: str | None = None, goal: bool = False) -> None:
        super().__init__(name or f"VectorSensor_size{size}{'_GoalSignal' * goal}", (size,), goal=goal)
        self.values: list[Any] = []  # numbers for one agent; [count] or [count, k] columns for a population

    def update(self) -> None:
        self.values = []

    def add(self, *values: ArrayLike) -> None:
        """Appends numbers, bools and sequences of them. For a population, each has a row per agent."""
        for value in values:
            if self.batch or isinstance(value, (float, int)):
                self.values.append(value)
            else:
                self.values += np.ravel(value).tolist()

    def add_one_hot(self, index: Any, size: int) -> None:
        """Appends `size` numbers, which are all 0 if the index is out of range."""
        if self.batch:
            self.values.append(np.equal.outer(index, np.arange(size)))
            return
        slots = [0.0] * size
        if 0 <= index < size:
            slots[index] = 1.0
        self.values += slots

    def read(self, rows: Rows) -> Array:
        if not self.batch:
            return np.array(self.values, np.float32)
        if misfits := [np.shape(value) for value in self.values if np.shape(value)[:1] != self.batch]:
            raise SceneError(f"it got shape {misfits[0]}, and needs a row for each of {self.batch[0]} agents")
        columns = [np.reshape(value, (*self.batch, -1)) for value in self.values] or [np.empty((*self.batch, 0))]
        return np.concatenate(columns, axis=1, dtype=np.float32)[rows]


class GoalSensor(VectorSensor):
    """A vector that says which task to do. The trainer conditions its policy on it."""

    def __init__(self, size: int, *, name: str | None = None) -> None:
        super().__init__(size, name=name, goal=True)


class BufferSensor(Sensor):
    """A list of entities, in no order, that is filled in `collect_observations`. A row of zeros counts as absent."""

    def __init__(self, max_entities: int, entity_size: int, *, name: str = "BufferSensor") -> None:
        super().__init__(name, (max_entities, entity_size))
        self.entities: list[ArrayLike] = []

    def update(self) -> None:
        self.entities = []

    def append(self, entity: ArrayLike) -> None:
        """Adds an entity, unless the list is full. For a population, it has a row per agent."""
        self.entities.append(entity)

    def read(self, rows: Rows) -> Array:
        table = np.zeros(self.batch + self.spec.shape, np.float32)
        wanted = self.batch + self.spec.shape[1:]
        for slot, entity in enumerate(self.entities[: self.spec.shape[0]]):
            if (values := np.asarray(entity)).shape != wanted:
                raise SceneError(f"it got an entity of shape {values.shape}, and declares {wanted}")
            table[..., slot, :] = values
        return table[rows]


class ImageSensor(Sensor):
    """A picture from `render`: bytes shaped [height, width, channels], as Pillow has them, with row 0 on top."""

    def __init__(
        self,
        render: Callable[[], ArrayLike],
        *,
        width: int = 84,
        height: int = 84,
        channels: int = 3,
        name: str = "CameraSensor",
        goal: bool = False,
    ) -> None:
        super().__init__(name, (channels, height, width), goal=goal, compressed=True)
        self.render = render

    def read(self, rows: Rows) -> Array:
        picture = np.asarray(self.render())
        channels, height, width = self.spec.shape
        wanted = (*self.batch, height, width, channels)
        if channels == 1 and picture.shape == wanted[:-1]:
            picture = picture[..., None]
        if picture.shape != wanted or picture.dtype != np.uint8:
            raise SceneError(f"it got {picture.dtype} of shape {picture.shape}, and declares uint8 of shape {wanted}")
        return picture[rows].swapaxes(-1, -2).swapaxes(-2, -3).copy()


class StackingSensor(Sensor):
    """Another sensor's latest records, oldest first, with zeros for the time before the episode began."""

    def __init__(self, sensor: Sensor, frames: int) -> None:
        inner = sensor.spec
        if len(inner.shape) == 2 or frames < 1:
            raise SceneError(f"Cannot stack {frames} frames of {inner.name}. Stack a vector or image, once or more.")
        self.sensor = sensor
        shape = (frames * inner.shape[0], *inner.shape[1:])
        self.spec = replace(inner, name=f"StackingSensor_size{frames}_{inner.name}", shape=shape)

    def attach(self, batch: tuple[int, ...]) -> None:
        super().attach(batch)
        self.sensor.attach(batch)
        self.stack: Array = np.zeros(batch + self.spec.shape, self.spec.dtype)

    def update(self) -> None:
        self.sensor.update()

    def read(self, rows: Rows) -> Array:
        axis = len(self.batch)
        kept = self.stack[rows][(slice(None),) * axis + (slice(self.sensor.spec.shape[0], None),)]
        self.stack[rows] = stack = np.concatenate([kept, read_checked(self.sensor, rows)], axis)
        return stack

    def reset(self, rows: Rows) -> None:
        self.sensor.reset(rows)
        self.stack[rows] = 0


def read_checked(sensor: Sensor, rows: Rows) -> Array:
    obs, spec = np.asarray(sensor.read(rows)), sensor.spec
    batch = sensor.batch if rows is ... else rows.shape
    if (shape := obs.shape[len(batch) :]) != spec.shape:
        raise SceneError(f"it got shape {shape}, and declares {spec.shape}")
    if batch and len(obs) != batch[0]:
        raise SceneError(f"it got {len(obs)} rows, and was asked for {batch[0]}. In read, return values[rows]")
    if spec.compressed and obs.dtype != np.uint8:
        raise SceneError(f"it got {obs.dtype}, and a compressed image is uint8, from 0 to 255")
    return obs


def unity_order(name: str) -> tuple[list[tuple[int, str]], str]:
    """Sorts names as .NET does, so that a model's inputs come in the same order here and in Unity."""
    ranks = [(3 if letter.isalpha() else 2 if letter.isdigit() else letter != "_", letter) for letter in name.lower()]
    return ranks, name.swapcase()
