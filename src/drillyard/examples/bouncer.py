"""Bouncer: catch as much fruit as ten jumps allow. The agent asks for a decision only when it lands."""

import math

from drillyard.sdk import Academy, Actions, Agent, Behavior, Canvas, VectorSensor, scale_action

JUMPS, EDGE, REACH, GRAVITY, SECONDS = 10, 6.0, 1.0, 20.0, 0.07
SIDEWAYS, LOWEST, HIGHEST = 10.0, 6.0, 14.0  # speeds at take-off


class Bouncer(Agent):
    behavior = Behavior("Bouncer", observation_size=3, continuous_size=2)
    requester = None

    def on_episode_begin(self) -> None:
        self.x = self.y = self.vx = self.vy = 0.0
        self.jumps, self.flying = 0, False
        self.move_fruit()
        self.request_decision()

    def move_fruit(self) -> None:
        self.fruit = self.academy.rng.uniform(-3, 3), self.academy.rng.uniform(2, 4.5)

    def collect_observations(self, sensor: VectorSensor) -> None:
        sensor.add(self.x / EDGE, (self.fruit[0] - self.x) / EDGE, self.fruit[1] - 3)

    def on_action_received(self, actions: Actions) -> None:
        sideways, upward = actions.continuous.clip(-1, 1).tolist()
        self.vx, self.vy = SIDEWAYS * sideways, scale_action(upward, LOWEST, HIGHEST)
        self.flying = True

    def fly(self) -> None:
        if not self.flying:
            return
        self.x = min(max(self.x + self.vx * SECONDS, -EDGE), EDGE)
        self.y += (self.vy - GRAVITY * SECONDS / 2) * SECONDS
        self.vy -= GRAVITY * SECONDS
        if math.dist((self.x, self.y), self.fruit) < REACH:
            self.add_reward(1)
            self.fruit = 0, math.inf  # The next one appears on landing.
        if self.y <= 0:
            self.y, self.flying, self.jumps = 0, False, self.jumps + 1
            self.move_fruit()
            self.request_decision()
            if self.jumps == JUMPS:
                self.interrupt_episode()

    def heuristic(self, actions: Actions) -> None:
        """Puts the top of the jump at the fruit."""
        upward = math.sqrt(2 * GRAVITY * self.fruit[1])
        sideways = (self.fruit[0] - self.x) * GRAVITY / upward
        actions.continuous[:] = sideways / SIDEWAYS, 2 * (upward - LOWEST) / (HIGHEST - LOWEST) - 1

    def draw(self, canvas: Canvas) -> None:
        canvas.view(-7, -1.5, 7, 6)
        canvas.box((0, -0.75), (2 * EDGE + 1, 0.5), "slategray")
        if self.fruit[1] < math.inf:
            canvas.circle(self.fruit, 0.5, "mediumseagreen")
        canvas.circle((self.x, self.y), 0.5, "deepskyblue")
        canvas.text((0, 5.8), f"jump {self.jumps + 1} of {JUMPS}")


def build(academy: Academy) -> None:
    academy.step_seconds = SECONDS
    for _ in range(academy.num_areas):
        academy.after_step.append(academy.add(Bouncer()).fly)
