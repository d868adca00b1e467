"""Soccer: one against one, learned by self-play. Each team sees the pitch as if it attacked to the right."""

import pymunk
from pymunk import Vec2d

from drillyard.sdk import Academy, Actions, Agent, Behavior, Canvas, DecisionRequester, VectorSensor

LENGTH, WIDTH, POST = 5.0, 3.0, 2.0  # each from the middle
SPEED, PLAYER, BALL, SECONDS = 4.0, 0.6, 0.4, 0.06
SIDE = [(-LENGTH, POST), (1 - LENGTH, WIDTH), (LENGTH - 1, WIDTH), (LENGTH, POST)]  # The corners slope to the goals.


class Pitch:
    def __init__(self, academy: Academy) -> None:
        self.academy, self.space = academy, pymunk.Space()
        self.space.damping = 0.5
        for flip in 1, -1:
            edge = [(x, flip * (y + 0.5)) for x, y in SIDE]
            for i in range(3):
                wall = pymunk.Segment(self.space.static_body, edge[i], edge[i + 1], 0.5)
                wall.elasticity = 0.8
                self.space.add(wall)
        self.ball = self.disc(BALL, mass=0.2)
        self.players = [academy.add(Player(self, team)) for team in (0, 1)]
        academy.after_step.append(self.play)
        academy.on_draw.append(self.draw)

    def disc(self, radius: float, mass: float) -> pymunk.Body:
        body = pymunk.Body(mass, float("inf"))
        shape = pymunk.Circle(body, radius)
        shape.elasticity = 0.8
        self.space.add(body, shape)
        return body

    def put(self, body: pymunk.Body, x: float) -> None:
        dx, y = self.academy.rng.uniform(-1, 1, 2)
        body.position, body.velocity = (x + dx, 1.5 * y), (0, 0)

    def play(self) -> None:
        self.space.step(SECONDS)
        x = self.ball.position.x
        if abs(x) > LENGTH:
            for player in self.players:
                player.add_reward(1 if x * player.forward > 0 else -1)
            for player in self.players:
                player.end_episode()

    def draw(self, canvas: Canvas) -> None:
        canvas.view(-6, -3.5, 6, 3.5)
        canvas.polygon([*SIDE, *((-x, -y) for x, y in SIDE)], "seagreen")
        canvas.line((0, -WIDTH), (0, WIDTH), "darkseagreen", 0.05)
        for player, color in zip(self.players, ("deepskyblue", "orchid"), strict=True):
            canvas.box((-player.forward * (LENGTH + 0.15), 0), (0.3, 2 * POST), color)
            canvas.circle(player.body.position, PLAYER, color)
        canvas.circle(self.ball.position, BALL, "white")


class Player(Agent):
    requester = DecisionRequester(period=3, sync_dones_with_decisions=True)
    max_step = 240

    def __init__(self, pitch: Pitch, team: int) -> None:
        self.behavior = Behavior("Soccer", observation_size=8, continuous_size=2, team=team)
        self.pitch, self.forward, self.body = pitch, 1 - 2 * team, pitch.disc(PLAYER, mass=1)

    def on_episode_begin(self) -> None:
        self.pitch.put(self.body, -2.5 * self.forward)
        if self is self.pitch.players[-1]:  # By now, both have taken their last look at the ball.
            self.pitch.put(self.pitch.ball, 0)

    def collect_observations(self, sensor: VectorSensor) -> None:
        ball, rival = self.pitch.ball, self.pitch.players[1 - self.behavior.team].body
        to_ball, to_rival = ball.position - self.body.position, rival.position - self.body.position
        for x, y in to_ball, to_rival / LENGTH, ball.position / LENGTH, ball.velocity / SPEED:
            sensor.add(x * self.forward, y * self.forward)

    def on_action_received(self, actions: Actions) -> None:
        x, y = (min(max(part, -1), 1) * SPEED * self.forward for part in actions.continuous.tolist())
        if abs(self.body.position.x) > LENGTH and x * self.body.position.x > 0:  # The net is in the way.
            x = 0
        self.body.velocity = x, y

    def heuristic(self, actions: Actions) -> None:
        """Runs at the spot just behind the ball, in line with the goal."""
        ball, me = self.pitch.ball.position * self.forward, self.body.position * self.forward
        behind = ball + 0.7 * (ball - Vec2d(LENGTH + 1, 0)).normalized()
        actions.continuous[:] = tuple((behind - me).normalized())


def build(academy: Academy) -> None:
    academy.step_seconds = SECONDS
    for _ in range(academy.num_areas):
        Pitch(academy)
