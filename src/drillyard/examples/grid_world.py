"""GridWorld: from pixels, reach the square of the wanted colour and not the other. Moves off the edge are masked."""

import numpy as np

from drillyard.sdk import (
    Academy,
    ActionMask,
    Actions,
    Array,
    Behavior,
    Canvas,
    GoalSensor,
    ImageSensor,
    Population,
    VectorSensor,
)

SIZE, SIGHT = 5, 9  # of the board, and of a camera that follows the agent and always sees both squares
MOVES = np.array([(0, 0), (-1, 0), (1, 0), (0, 1), (0, -1)])  # stay, left, right, up, down
COLORS = ("tomato", "mediumseagreen", "deepskyblue")  # the two squares and the agent, one to a channel


class Seekers(Population):
    behavior = Behavior("GridWorld", discrete_branches=[len(MOVES)])
    max_step = 30

    def initialize(self) -> None:
        self.things = np.zeros((self.count, 3, 2), int)
        self.squares, self.place = self.things[:, :2], self.things[:, 2]
        self.wanted, self.everyone = np.zeros(self.count, int), np.arange(self.count)
        self.goal = GoalSensor(2)
        self.sensors = [ImageSensor(self.render, width=SIGHT, height=SIGHT), self.goal]

    def on_episode_begin(self, rows: Array) -> None:
        cells = self.academy.rng.random((len(rows), SIZE * SIZE)).argsort()[:, :3]  # three different ones each
        self.things[rows] = np.stack(np.divmod(cells, SIZE), axis=-1)
        self.wanted[rows] = self.academy.rng.integers(2, size=len(rows))

    def render(self) -> Array:
        x, y = (self.things - self.place[:, None]).transpose(2, 0, 1)
        pixels = np.zeros((self.count, SIGHT, SIGHT, 3), np.uint8)
        pixels[self.everyone[:, None], SIGHT // 2 - y, SIGHT // 2 + x, range(3)] = 255
        return pixels

    def collect_observations(self, sensor: VectorSensor) -> None:
        self.goal.add_one_hot(self.wanted, 2)

    def write_discrete_action_mask(self, mask: ActionMask) -> None:
        for action, move in enumerate(MOVES):
            mask.set_action_enabled(0, action, ((self.place + move >= 0) & (self.place + move < SIZE)).all(1))

    def on_action_received(self, actions: Actions) -> None:
        self.place[:] = (self.place + MOVES[actions.discrete[:, 0]]).clip(0, SIZE - 1)
        reached = (self.squares == self.place[:, None]).all(2)
        right, wrong = reached[self.everyone, self.wanted], reached[self.everyone, 1 - self.wanted]
        self.add_reward(np.where(right, 1, np.where(wrong, -1, -0.01)))
        self.end_episode(right | wrong)

    def heuristic(self, actions: Actions) -> None:
        """Takes the step that ends nearest to the wanted square, but never stays or steps on the other."""
        ahead = self.place[:, None] + MOVES[1:]
        distance = np.linalg.norm(ahead - self.squares[self.everyone, self.wanted, None], axis=2)
        barred = (ahead == self.squares[self.everyone, 1 - self.wanted, None]).all(2)
        barred |= ((ahead < 0) | (ahead >= SIZE)).any(2)
        actions.discrete[:, 0] = 1 + np.where(barred, np.inf, distance).argmin(1)

    def draw(self, canvas: Canvas) -> None:
        canvas.view(-1, -0.8, SIZE, SIZE + 0.4)
        for cell in np.ndindex(SIZE, SIZE):
            canvas.box(cell, 0.94, "#39445a")
        for place, color in zip(self.things[0], COLORS, strict=True):
            canvas.box(place, 0.8, color)
        canvas.text((2, SIZE - 0.1), f"goal: {('red', 'green')[self.wanted[0]]}", COLORS[self.wanted[0]])


def build(academy: Academy) -> None:
    academy.step_seconds = 0.25
    academy.add(Seekers(academy.num_areas))
