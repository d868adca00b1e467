"""WallJump: two behaviors. One jumps a small wall. The other must first push a block up to a big one, and climb that.

The curriculum raises the big wall from a height that one jump clears.
"""

import pymunk

from drillyard.sdk import Academy, Actions, Agent, Behavior, Canvas, DecisionRequester, VectorSensor

WALL, GOAL, BLOCK = 9.0, 12.0, 1.6  # where the first two stand, and the side of the third
SPEED, JUMP, GRAVITY, SECONDS = 5.0, 10.0, 20.0, 0.04  # A jump rises 2.5.
MOVES = (0, -1, 1)


class Jumper(Agent):
    requester = DecisionRequester(period=5, sync_dones_with_decisions=True)
    max_step = 250

    def __init__(self, size: str, usual_height: float, lane: float) -> None:
        self.behavior = Behavior(f"{size.title()}WallJump", observation_size=7, discrete_branches=[3, 2])
        self.parameter, self.usual_height, self.lane = f"{size}_wall_height", usual_height, lane

    def on_episode_begin(self) -> None:
        self.height = self.academy.parameters.get(self.parameter, self.usual_height)
        self.space = space = pymunk.Space()
        space.gravity = 0, -GRAVITY
        self.body, self.block = pymunk.Body(1, float("inf")), pymunk.Body(0.5, float("inf"))
        self.body.position = self.academy.rng.uniform(0.5, 2), 0.5
        self.block.position = self.academy.rng.uniform(3.5, 5.5), BLOCK / 2
        ground, block = pymunk.Segment(space.static_body, (-1, -1), (15, -1), 1), box(self.block, BLOCK, BLOCK)
        ground.friction = block.friction = 0.9
        back = pymunk.Segment(space.static_body, (-1, 0), (-1, 9), 1)
        wall = box(space.static_body, 0.6, 2 * self.height, x=WALL)
        space.add(self.body, self.block, ground, back, wall, block, box(self.body, 1, 1))
        self.grounded = True

    def collect_observations(self, sensor: VectorSensor) -> None:
        (x, y), gap = self.body.position, WALL - BLOCK / 2 - self.block.position.x
        sensor.add(x / 6 - 1, y / 2, self.body.velocity.y / JUMP, self.grounded, self.height / 4)
        sensor.add((self.block.position.x - x) / 2, gap / 2)

    def on_action_received(self, actions: Actions) -> None:
        move, jump = actions.discrete.tolist()
        self.body.velocity = SPEED * MOVES[move], JUMP if jump and self.grounded else self.body.velocity.y
        self.space.step(SECONDS)
        self.grounded = False
        self.body.each_arbiter(self.feel)
        self.add_reward(-0.5 / self.max_step)
        if self.body.position.x > GOAL:
            self.add_reward(1)
            self.end_episode()

    def feel(self, contact: pymunk.Arbiter) -> None:
        self.grounded |= contact.normal.y < -0.7 and self.body.velocity.y < 1

    def heuristic(self, actions: Actions) -> None:
        actions.discrete[:] = 2, self.height < 2 or self.block.position.x > WALL - BLOCK

    def draw(self, canvas: Canvas) -> None:
        canvas.view(-1, -1 - self.lane, 15, 12 - self.lane)
        canvas.box((7, -0.15), (14, 0.3), "slategray")
        canvas.box((GOAL + 1, -0.15), (2, 0.3), "mediumseagreen")
        canvas.box((WALL, self.height / 2), (0.6, self.height), "tomato")
        canvas.box(self.block.position, BLOCK, "gold")
        canvas.box(self.body.position, 1, "deepskyblue")


def box(body: pymunk.Body, width: float, height: float, x: float = 0) -> pymunk.Poly:
    """Its corners are rounded a little, so that it slides over others' without catching."""
    right, top = width / 2 - 0.1, height / 2 - 0.1
    return pymunk.Poly(body, [(x + i * right, j * top) for i in (-1, 1) for j in (-1, 1)], radius=0.1)


def build(academy: Academy) -> None:
    academy.step_seconds = SECONDS
    for _ in range(academy.num_areas):
        academy.add(Jumper("big", usual_height=3.6, lane=0))
        academy.add(Jumper("small", usual_height=1.5, lane=7))
