"""The things that ray and grid sensors see. Inside, a point is a complex number, so that turning it is a product."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import ArrayLike

from drillyard.errors import SceneError
from drillyard.steps import Array


def as_complex(points: ArrayLike) -> Array:
    pairs = np.asarray(points, float)
    if not pairs.size:
        return np.empty(0, complex)
    if pairs.shape[-1:] != (2,):
        raise SceneError(f"it got a position or size of shape {pairs.shape}, and needs x and y on the last axis")
    joined: Array = pairs[..., 0] + 1j * pairs[..., 1]
    return joined


class Shapes(Protocol):
    """k things with one tag. The arguments are [..., n, 1], and the results [..., n, k]."""

    @property
    def tag(self) -> str: ...

    @property
    def centres(self) -> ArrayLike:
        """[k, 2], or [count, k, 2] if each agent of a population has its own."""

    def cast(self, centres: Array, direction: Array, radius: float) -> Array:
        """Returns how far a disc goes from 0 before it touches each thing: negative or infinite if it never does."""

    def overlap(self, centres: Array, direction: Array, half: float) -> Array:
        """Returns whether each thing overlaps a square at 0, with sides `2 * half` long and one along `direction`."""


@dataclass(frozen=True, slots=True)
class Circles:
    tag: str
    centres: ArrayLike
    radius: ArrayLike  # one for all, or [k]

    def cast(self, centres: Array, direction: Array, radius: float) -> Array:
        seen = centres * direction.conj()
        depth = np.add(self.radius, radius) ** 2 - seen.imag**2
        return np.where(depth >= 0, seen.real - np.sqrt(np.abs(depth)), np.inf)

    def overlap(self, centres: Array, direction: Array, half: float) -> Array:
        seen = centres * direction.conj()
        gap = np.hypot(np.maximum(np.abs(seen.real) - half, 0), np.maximum(np.abs(seen.imag) - half, 0))
        return np.asarray(gap < self.radius)


@dataclass(frozen=True, slots=True)
class Boxes:
    """Rectangles whose sides follow the axes. A thick ray meets their corners as if it were square."""

    tag: str
    centres: ArrayLike
    size: ArrayLike  # a width and a height for all, or [k, 2]

    def cast(self, centres: Array, direction: Array, radius: float) -> Array:
        reach = as_complex(self.size) / 2 + complex(radius, radius)
        enter, leave = [], []  # where the ray crosses the band that the box spans along each axis
        for axis in np.real, np.imag:
            rate = 1 / np.where(axis(direction) == 0, 1e-300, axis(direction))
            middle, width = axis(centres) * rate, axis(reach) * np.abs(rate)
            enter.append(middle - width)
            leave.append(middle + width)
        return np.where((last := np.maximum(*enter)) <= np.minimum(*leave), last, np.inf)

    def overlap(self, centres: Array, direction: Array, half: float) -> Array:
        """Two rectangles overlap unless one of their four axes separates them."""
        reach, seen = as_complex(self.size) / 2, centres * direction.conj()
        cos, sin = np.abs(direction.real), np.abs(direction.imag)
        overlaps: Array = (
            (np.abs(centres.real) < reach.real + half * (cos + sin))
            & (np.abs(centres.imag) < reach.imag + half * (cos + sin))
            & (np.abs(seen.real) < half + reach.real * cos + reach.imag * sin)
            & (np.abs(seen.imag) < half + reach.real * sin + reach.imag * cos)
        )
        return overlaps


@dataclass(frozen=True, slots=True)
class View:
    """Where an agent is and what is around it. For a population, the position and heading have a row per agent."""

    position: ArrayLike  # x, y
    shapes: Sequence[Shapes]
    heading: ArrayLike = np.pi / 2  # radians anticlockwise from the x axis
