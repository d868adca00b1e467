"""Ray and grid sensors for flat worlds, with Unity's layouts. The world's y stands for Unity's z."""

from collections.abc import Callable, Sequence

import numpy as np

from drillyard.errors import SceneError
from drillyard.sdk.sensors import Rows, Sensor
from drillyard.sdk.shapes import Shapes, View, as_complex
from drillyard.steps import Array


class _Perception(Sensor):
    def __init__(
        self, look: Callable[[], View], tags: Sequence[str], name: str, shape: tuple[int, ...], compressed: bool = False
    ) -> None:
        if isinstance(tags, str):
            raise SceneError(f"The sensor {name} takes a list of tags, such as [{tags!r}].")
        super().__init__(name, shape, compressed=compressed)
        self.look, self.tags = look, list(tags)

    def _nearest(
        self, rows: Rows, probes: int, measure: Callable[[Shapes, Array, Array], Array]
    ) -> tuple[Array, Array]:
        """Returns for each ray or cell the least `measure(shapes, centres, heading)`, and a one-hot of its tag."""
        view = self.look()
        position, heading = as_complex(view.position), np.exp(1j * np.asarray(view.heading))
        if position.shape != self.batch:
            raise SceneError(f"it got a position of shape {np.shape(view.position)}, and needs {(*self.batch, 2)}")
        if not np.isfinite(position + heading).all():
            raise SceneError("it got a position or heading that is not finite")
        heading = np.broadcast_to(heading, self.batch)[rows][..., None, None]
        least = np.full((*heading.shape[:-2], probes), np.inf)
        tag = np.full(least.shape, -1)
        for shapes in view.shapes:
            centres = (as_complex(shapes.centres) - position[..., None])[rows][..., None, :]
            found = measure(shapes, centres, heading).min(-1, initial=np.inf)
            tag[found < least] = self.tags.index(shapes.tag) if shapes.tag in self.tags else -1
            least = np.minimum(least, found)
        return least, tag[..., None] == np.arange(len(self.tags))


class RaySensor(_Perception):
    """A fan of rays. Each gives a one-hot of the tag that it hit, 1 if it hit nothing, and the distance as a fraction.

    Shapes with other tags block rays too. A ray does not see the shape in which it starts, such as the agent's own.
    """

    def __init__(
        self,
        look: Callable[[], View],
        tags: Sequence[str],
        *,
        rays_per_direction: int = 3,
        max_degrees: float = 70,
        length: float = 20,
        radius: float = 0.5,
        alternating: bool = True,
        name: str = "RayPerceptionSensor",
    ) -> None:
        if length <= 0 or radius < 0:
            raise SceneError(f"The sensor {name} needs a length above 0, and a radius of 0 or more.")
        turns = np.arange(-rays_per_direction, rays_per_direction + 1)  # from right to left
        if alternating:
            turns = turns[np.abs(turns).argsort(kind="stable")]
        super().__init__(look, tags, name, (len(turns) * (len(tags) + 2),))
        self.length, self.radius = length, radius
        self.angles = np.radians(turns * max_degrees / max(rays_per_direction, 1))  # anticlockwise from the heading
        self._directions = np.exp(1j * self.angles)[:, None]

    def read(self, rows: Rows) -> Array:
        def reach(shapes: Shapes, centres: Array, heading: Array) -> Array:
            distance = shapes.cast(centres, heading * self._directions, self.radius)
            return np.where((distance >= 0) & (distance <= self.length), distance, np.inf)

        distance, tag = self._nearest(rows, len(self.angles), reach)
        fraction = distance[..., None] / self.length
        rays = np.concatenate([tag, fraction > 1, np.minimum(fraction, 1)], axis=-1, dtype=np.float32)
        return rays.reshape(*rays.shape[:-2], -1)


class GridSensor(_Perception):
    """An image of the cells around the agent, with a channel per tag. Of two things in a cell, the nearer shows.

    As in Unity, the columns run from behind the agent to ahead of it, and the rows from its right to its left.
    """

    def __init__(
        self,
        look: Callable[[], View],
        tags: Sequence[str],
        *,
        cells: tuple[int, int] = (16, 16),
        cell_size: float = 1,
        name: str = "GridSensor-OneHot",
    ) -> None:
        super().__init__(look, tags, name, (len(tags), *cells), compressed=True)
        self.cell_size = cell_size
        left, ahead = (cell_size * (np.arange(size) - (size - 1) / 2) for size in cells)
        self._cells = (ahead + 1j * left[:, None]).reshape(-1, 1)

    def read(self, rows: Rows) -> Array:
        def nearness(shapes: Shapes, centres: Array, heading: Array) -> Array:
            if shapes.tag not in self.tags:
                return np.empty((len(self._cells), 0))
            half = self.cell_size / 2 * (1 - 1e-9)  # A thing that only touches a cell is not in it.
            return np.where(shapes.overlap(centres - heading * self._cells, heading, half), np.abs(centres), np.inf)

        _, tag = self._nearest(rows, len(self._cells), nearness)
        image: Array = tag.swapaxes(-1, -2).reshape(*tag.shape[:-2], *self.spec.shape) * np.uint8(255)
        return image
