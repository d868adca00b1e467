"""FoodCollector: seeing by rays, eat the green food and not the red. It steers by floats and bites by a choice."""

import numpy as np

from drillyard.sdk import Academy, Actions, Array, Behavior, Boxes, Canvas, Circles, Population, RaySensor, View

EDGE, REACH, SPEED, TURN = 8.0, 1.0, 0.6, 0.5  # The last two are per step.
WORTH = np.repeat([1, -1], 6)  # of each piece of food
WALLS = Boxes("wall", (EDGE + 1.5) * np.array([(1, 0), (-1, 0), (0, 1), (0, -1)]), [(1, 20), (1, 20), (20, 1), (20, 1)])


class Collectors(Population):
    behavior = Behavior("FoodCollector", continuous_size=2, discrete_branches=[2])  # turn, speed; mouth shut or open
    max_step = 100

    def initialize(self) -> None:
        self.place, self.heading = np.zeros((self.count, 2)), np.zeros(self.count)
        self.food = np.zeros((self.count, len(WORTH), 2))
        self.rays = RaySensor(
            self.look, ["good", "bad", "wall"], rays_per_direction=4, max_degrees=100, length=12, radius=0.6
        )
        self.sensors = [self.rays]

    def on_episode_begin(self, rows: Array) -> None:
        self.place[rows] = 0
        self.heading[rows] = self.academy.rng.uniform(0, 2 * np.pi, len(rows))
        self.food[rows] = self.academy.rng.uniform(-EDGE, EDGE, self.food[rows].shape)

    def look(self) -> View:
        good, bad = Circles("good", self.food[:, WORTH > 0], 0.4), Circles("bad", self.food[:, WORTH < 0], 0.4)
        return View(self.place, [good, bad, WALLS], self.heading)

    def on_action_received(self, actions: Actions) -> None:
        turn, speed = actions.continuous.clip(-1, 1).T
        self.heading -= TURN * turn
        step = SPEED * (speed[:, None] + 1) / 2 * direction(self.heading)
        self.place = (self.place + step).clip(-EDGE, EDGE)
        eaten = (np.linalg.norm(self.food - self.place[:, None], axis=2) < REACH) & (actions.discrete == 1)
        self.add_reward(eaten @ WORTH)
        self.food[eaten] = self.academy.rng.uniform(-EDGE, EDGE, (eaten.sum(), 2))

    def heuristic(self, actions: Actions) -> None:
        """Makes for the nearest green food, all round it, and bites when it is near."""
        offsets = (self.food[:, WORTH > 0] - self.place[:, None]) @ (1, 1j)
        nearest = offsets[np.arange(self.count), abs(offsets).argmin(1)]
        bearing = np.angle(nearest * np.exp(-1j * self.heading))
        actions.continuous[:] = np.column_stack([-bearing / TURN, 2 - 2 * abs(bearing)]).clip(-1, 1)
        actions.discrete[:, 0] = abs(nearest) < REACH + SPEED

    def draw(self, canvas: Canvas) -> None:
        canvas.view(-9.5, -9.5, 9.5, 9.5)
        canvas.box((0, 0), 2 * EDGE + 2, "#39445a")
        lengths = self.rays.length * self.rays.read(...)[0].reshape(len(self.rays.angles), -1)[:, -1:]
        for end in self.place[0] + lengths * direction(self.heading[0] + self.rays.angles):
            canvas.line(self.place[0], end, "slategray")
        for place, worth in zip(self.food[0], WORTH, strict=True):
            canvas.circle(place, 0.4, "mediumseagreen" if worth > 0 else "tomato")
        canvas.circle(self.place[0], 0.6, "deepskyblue")


def direction(angles: Array) -> Array:
    return np.column_stack([np.cos(angles), np.sin(angles)])


def build(academy: Academy) -> None:
    academy.step_seconds = 0.08
    academy.add(Collectors(academy.num_areas))
