"""Pyramids: find the switch, which raises a pyramid in the opposite room, and then reach that. Nothing else pays.

Random play almost never finishes, so the configuration adds curiosity and GAIL.
"""

import numpy as np

from drillyard.sdk import Academy, Actions, Array, Behavior, Boxes, Canvas, GridSensor, Population, VectorSensor, View

# The agent starts on an `a`, the switch is on an `s`, and the pyramid rises on a `p`.
MAP = """
sss.#....
sss......
sss.#....
....#....
#.#####.#
....#....
aaa.#.ppp
aaa...ppp
aaa.#.ppp
"""
CELLS = np.array([list(row) for row in MAP.split()])[::-1].T  # by x, then y
SIZE, WALLS = len(CELLS), np.argwhere(CELLS == "#")
MOVES = np.array([(0, 0), (-1, 0), (1, 0), (0, 1), (0, -1)])  # stay, left, right, up, down
NOWHERE = 99


class Explorers(Population):
    behavior = Behavior("Pyramids", observation_size=3, discrete_branches=[len(MOVES)])
    max_step = 60

    def initialize(self) -> None:
        self.place, self.target = np.zeros((2, self.count, 2), int)
        self.pressed = np.zeros(self.count, bool)
        self.sensors = [GridSensor(self.look, ["wall", "target"], cells=(5, 5))]

    def on_episode_begin(self, rows: Array) -> None:
        self.place[rows], self.target[rows] = self.choose("a", len(rows)), self.choose("s", len(rows))
        self.pressed[rows] = False

    def choose(self, letter: str, count: int) -> Array:
        return self.academy.rng.choice(np.argwhere(letter == CELLS), count)

    def look(self) -> View:
        return View(self.place, [Boxes("wall", WALLS, (1, 1)), Boxes("target", self.target[:, None], (1, 1))])

    def collect_observations(self, sensor: VectorSensor) -> None:
        sensor.add(self.place / 2 - 2, 2 * self.pressed - 1)

    def on_action_received(self, actions: Actions) -> None:
        self.place = walk(self.place, MOVES[actions.discrete[:, 0]])
        arrived = (self.place == self.target).all(1)
        won, pressing = arrived & self.pressed, arrived & ~self.pressed
        self.pressed |= pressing
        self.target[pressing] = self.choose("p", pressing.sum())
        self.add_reward(2 * won - 1 / self.max_step)
        self.end_episode(won)

    def heuristic(self, actions: Actions) -> None:
        """Follows a shortest path, found by spreading out from the target."""
        cells = np.indices(CELLS.shape).transpose(1, 2, 0)
        x, y = walk(cells[:, :, None], MOVES).transpose(3, 0, 1, 2)
        distance = np.where((cells == self.target[:, None, None]).all(-1), 0, NOWHERE)
        for _ in range(2 * SIZE):
            distance = np.minimum(distance, 1 + distance[:, x, y].min(-1))
        actions.discrete[:, 0] = distance[:, x, y][np.arange(self.count), *self.place.T].argmin(-1)

    def draw(self, canvas: Canvas) -> None:
        canvas.view(-1, -1, SIZE, SIZE)
        for cell, letter in np.ndenumerate(CELLS):
            seen = abs(cell - self.place[0]).max() <= 2
            canvas.box(cell, 0.96, "lightslategray" if letter == "#" else "#4a5873" if seen else "#2e384b")
        if self.pressed[0]:
            canvas.polygon(list(self.target[0] + [(-0.45, -0.4), (0.45, -0.4), (0, 0.45)]), "gold")
        else:
            canvas.box(self.target[0], 0.5, "tomato")
        canvas.circle(self.place[0], 0.35, "deepskyblue")


def walk(place: Array, move: Array) -> Array:
    ahead = (place + move).clip(0, SIZE - 1)
    return np.where(CELLS[ahead[..., :1], ahead[..., 1:]] == "#", place, ahead)


def build(academy: Academy) -> None:
    academy.step_seconds = 0.15
    academy.add(Explorers(academy.num_areas))
