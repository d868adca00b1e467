"""3DBall: tilt a platform to keep a ball on it. All the platforms are rows of one population."""

import numpy as np

from drillyard.sdk import Academy, Actions, Array, Behavior, Canvas, Population, VectorSensor

PLATFORMS = 12  # in each area
EDGE, SAFE = 3.0, 1.4  # metres from the middle to the edge, and from the edge to where a step pays in full
MAX_TILT, TILT_SPEED, SECONDS = 0.5, 1.7, 0.1  # radians, radians a second, and the length of a step


class Platforms(Population):
    behavior = Behavior("3DBall", observation_size=8, continuous_size=2)
    max_step = 1000

    def initialize(self) -> None:
        self.tilt, self.place, self.velocity = np.zeros((3, self.count, 2))
        self.gravity = np.zeros((self.count, 1))

    def on_episode_begin(self, rows: Array) -> None:
        self.tilt[rows] = self.academy.rng.uniform(-0.17, 0.17, (len(rows), 2))
        self.place[rows] = self.academy.rng.uniform(-1.5, 1.5, (len(rows), 2))
        self.velocity[rows] = 0
        self.gravity[rows, 0] = self.academy.parameters.sample("gravity", 9.81, len(rows))

    def collect_observations(self, sensor: VectorSensor) -> None:
        height, climb = 1 - (self.tilt * self.place).sum(1), -(self.tilt * self.velocity).sum(1)
        sensor.add(self.tilt, self.place, height, self.velocity, climb)

    def on_action_received(self, actions: Actions) -> None:
        self.tilt = (self.tilt + TILT_SPEED * SECONDS * actions.continuous.clip(-1, 1)).clip(-MAX_TILT, MAX_TILT)
        self.velocity += 5 / 7 * self.gravity * np.sin(self.tilt) * SECONDS  # a solid ball that rolls without slipping
        self.place += self.velocity * SECONDS
        margin = EDGE - np.abs(self.place).max(1)
        # A ball near the edge pays less. Otherwise a policy that has stopped dropping it has nothing to learn from.
        self.add_reward(np.where(margin < 0, -1, 0.1 * np.minimum(margin / SAFE, 1)))
        self.end_episode(margin < 0)

    def heuristic(self, actions: Actions) -> None:
        wanted_tilt = -0.15 * self.place - 0.2 * self.velocity
        actions.continuous[:] = (4 * (wanted_tilt - self.tilt)).clip(-1, 1)

    def draw(self, canvas: Canvas) -> None:
        canvas.view(-5.5, -4.5, 35.5, 21)
        for row in range(min(self.count, PLATFORMS)):

            def project(point: Array, row: int = row) -> Array:
                (x, y), height = point, -self.tilt[row] @ point
                return np.array([row % 4 * 10 + x + 0.4 * y, 16 - row // 4 * 8 + 0.5 * y + height])

            corners = [project(corner) for corner in EDGE * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])]
            canvas.polygon([corner - (0, 0.4) for corner in corners], "steelblue")
            canvas.polygon(corners, "deepskyblue")
            canvas.circle(project(self.place[row]) + np.array([0, 0.5]), 0.6, "white")


def build(academy: Academy) -> None:
    academy.step_seconds = SECONDS
    academy.add(Platforms(PLATFORMS * academy.num_areas))
