"""RollerBall: roll to the cube without falling off the floor. It decides at every third step."""

import numpy as np

from drillyard.sdk import Academy, Actions, Agent, Behavior, Canvas, DecisionRequester, VectorSensor

EDGE, FORCE, REACH, SECONDS = 5.0, 10.0, 1.0, 0.05


class Roller(Agent):
    behavior = Behavior("RollerBall", observation_size=6, continuous_size=2)
    requester = DecisionRequester(period=3, sync_dones_with_decisions=True)
    max_step = 150

    def on_episode_begin(self) -> None:
        self.position, self.target = self.academy.rng.uniform(-4, 4, (2, 2))
        self.velocity = np.zeros(2)

    def collect_observations(self, sensor: VectorSensor) -> None:
        sensor.add(self.position / EDGE, (self.target - self.position) / EDGE, self.velocity / EDGE)

    def on_action_received(self, actions: Actions) -> None:
        self.velocity += FORCE * SECONDS * actions.continuous.clip(-1, 1)
        self.position += SECONDS * self.velocity
        if np.hypot(*self.target - self.position) < REACH:
            self.add_reward(1)
            self.end_episode()
        elif max(abs(self.position)) > EDGE:
            self.end_episode()

    def heuristic(self, actions: Actions) -> None:
        actions.continuous[:] = (0.5 * (self.target - self.position) - 0.35 * self.velocity).clip(-1, 1)

    def draw(self, canvas: Canvas) -> None:
        canvas.view(-6, -6, 6, 6)
        canvas.box((0, 0), 2 * EDGE, "slategray")
        canvas.box(self.target, 1, "gold")
        canvas.circle(self.position, 0.5, "deepskyblue")


def build(academy: Academy) -> None:
    academy.step_seconds = SECONDS
    for _ in range(academy.num_areas):
        academy.add(Roller())
