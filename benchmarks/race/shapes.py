"""More scenes for the race, with the shapes that its eight cases lack. They are for timing, and have no target.

All play one game: an agent is paid for actions that follow a hidden, drifting state, which its sensors show.
"""

from functools import partial

import numpy as np
from scenes import CAMERA, Behavior, Rows, Scene, Sensor, png, vector

STATE = 8
VARIABLE_LENGTH, GOAL = 4, 1


def picture(state, side):
    """Four squares that move freely, so that no two pictures are the same."""
    image = np.full((side, side, 3), 40, np.uint8)
    for index, (row, column) in enumerate(((np.tanh(state) + 1) * 0.4 * side).astype(int).reshape(-1, 2)):
        image[row : row + side // 5, column : column + side // 5, index % 3] = 230
    return png(image)


def eye(sensor):
    """Returns the function from states to what the sensor shows."""
    if sensor.png:
        return lambda states: [picture(state, sensor.shape[1]) for state in states]
    if sensor.name == "Task":  # one of a few goals
        return lambda states: np.eye(sensor.shape[0])[states[:, : sensor.shape[0]].argmax(1)]
    view = np.random.default_rng(0).normal(size=(STATE, np.prod(sensor.shape))).astype(np.float32) / 3

    def see(states):
        values = (states.astype(np.float32) @ view).reshape(-1, *sensor.shape)
        if len(sensor.shape) == 2:  # Half of the entities are there, on average.
            values *= (np.arange(sensor.shape[0]) < (1 + np.tanh(states[:, :1])) / 2 * sensor.shape[0])[..., None]
        return values > 0.8 if len(sensor.shape) == 3 else values

    return see


def follow(behaviors, agents, length, group_size, world):
    """The behavior at place i decides at every (i + 1)th exchange."""
    rng, n = world.rng, agents * world.areas
    plays = [follower(behavior, n * i + np.arange(n), length, group_size, rng) for i, behavior in enumerate(behaviors)]
    latest, tick = [next(play) for play in plays], 0
    while True:
        due = [i for i in range(len(plays)) if group_size or tick % (i + 1) == 0]
        actions = yield {behaviors[i].name: latest[i] for i in due}
        for i in due:
            latest[i] = plays[i].send(actions[behaviors[i].name])
        tick += 1


def follower(behavior, ids, length, group_size, rng):
    n, eyes, sizes = len(ids), [eye(sensor) for sensor in behavior.sensors], np.array(behavior.branches, int)
    state, reward, ended = rng.normal(size=(n, STATE)), np.zeros(n), []
    age = rng.integers(0, length, n // (group_size or 1)).repeat(group_size or 1)

    def rows(who, **more):
        obs = [see(state[who]) for see in eyes]
        if group_size:
            more |= {"group": 1 + ids[who] // group_size, "group_reward": np.sign(state[ids[who] % n // group_size, 0])}
        return Rows(ids[who], obs, reward[who], **more)

    while True:
        continuous, discrete = yield [*ended, rows(slice(None))]
        wanted = np.tanh(state[:, np.arange(behavior.continuous) % STATE])
        chosen = discrete == (state[:, : len(sizes)] > 0) * (sizes - 1)
        reward = 0.1 * (chosen.sum(1) - ((continuous - wanted) ** 2).sum(1) / max(behavior.continuous, 1))
        state = 0.95 * state + 0.31 * rng.normal(size=state.shape)
        age += 1
        over = np.flatnonzero(age >= length)
        ended = [rows(over, done=True, interrupted=age[over] < 0)] if over.size else []
        age[over] = reward[over] = 0


def scene(*behaviors, agents=16, length=200, group_size=0):
    return Scene(partial(follow, behaviors, agents, length, group_size), list(behaviors), np.inf, 100)


def agent(sensors, continuous=0, branches=(), name="Agent?team=0"):
    return Behavior(name, sensors, continuous, branches)


def rays(size, count=1):
    return [Sensor(f"Rays{index}", (size,)) for index in range(count)]


SHAPES = {
    "trio": scene(
        agent([vector(12)], 3, name="First?team=0"),
        agent(rays(70, 2), 0, (3, 3, 2), "Second?team=0"),
        agent([vector(30)], 2, (4,), "Third?team=0"),
    ),
    "tasks": scene(agent([Sensor("Task", (4,), kind=GOAL), vector(30)], 3, (3, 2))),
    "targets": scene(agent([Sensor("Target", (3,), kind=GOAL), vector(30)], 3, (3, 2))),
    "grid": scene(agent([Sensor("GridSensor", (5, 40, 40), (1, 2, 2))], 3, (2,)), agents=20),
    "board": scene(agent([Sensor("Match3Sensor", (7, 8, 9), (1, 2, 2))], 0, (127,)), agents=12),
    "camera": scene(agent([CAMERA], 0, (5,)), agents=9),
    "rays": scene(agent(rays(105, 2), 0, (7,)), agents=32),
    "walker": scene(agent([vector(158)], 20), agents=10),
    "sorter": scene(agent([Sensor("BufferSensor", (20, 23), (VARIABLE_LENGTH, 1)), vector(4)], 0, (3, 3, 3))),
    "soccer": scene(*(agent([*rays(264), vector(72)], 0, (3, 3, 3), f"Agent?team={t}") for t in (0, 1)), group_size=2),
}
