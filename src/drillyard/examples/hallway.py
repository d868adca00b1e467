"""Hallway: a sign at the start names the door to take at the far end. Without memory, the agent can only guess."""

import numpy as np

from drillyard.sdk import Academy, Actions, Array, Behavior, Canvas, Population, VectorSensor

END = 6
STAY, LEFT, RIGHT, UP, DOWN = range(5)


class Walkers(Population):
    behavior = Behavior("Hallway", observation_size=4, discrete_branches=[5])
    max_step = 40

    def initialize(self) -> None:
        self.place, self.door = np.zeros((2, self.count), int)

    def on_episode_begin(self, rows: Array) -> None:
        self.place[rows] = 0
        self.door[rows] = self.academy.rng.choice([UP, DOWN], len(rows))

    def collect_observations(self, sensor: VectorSensor) -> None:
        sign = np.where(self.place <= 1, self.door, STAY)  # It can be read only from the first two cells.
        sensor.add(self.place / END, self.place == END, sign == UP, sign == DOWN)

    def on_action_received(self, actions: Actions) -> None:
        move = actions.discrete[:, 0]
        left = (self.place == END) & (move >= UP)
        self.place = (self.place + (move == RIGHT) - (move == LEFT)).clip(0, END)
        self.add_reward(np.where(left, np.where(move == self.door, 1, -0.1), -0.01))
        self.end_episode(left)

    def heuristic(self, actions: Actions) -> None:
        actions.discrete[:, 0] = np.where(self.place == END, self.door, RIGHT)

    def draw(self, canvas: Canvas) -> None:
        canvas.view(-1, -2, END + 1, 2)
        for place in range(END + 1):
            canvas.box((place, 0), 0.94, "#39445a")
        for y, letter, color in (1, "X", "orchid"), (-1, "O", "gold"):
            signs = [(END, y)] + [(0.5, 1)] * int((y > 0) == (self.door[0] == UP) and self.place[0] <= 1)
            for sign in signs:
                canvas.box(sign, 0.8, color)
                canvas.text(sign, letter, "black", points=32)
        canvas.circle((self.place[0], 0), 0.35, "deepskyblue")


def build(academy: Academy) -> None:
    academy.step_seconds = 0.2
    academy.add(Walkers(academy.num_areas))
