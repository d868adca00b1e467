"""Tiny scenes, each of which needs one feature of the trainer. Their behavior is called Task."""

import numpy as np
from games import Behavior, Rows, scene, vector

NAME, AGENTS = "Task?team=0", 32
IDS, NOTHING = np.arange(AGENTS), np.zeros(AGENTS)


@scene(Behavior(NAME, [vector(2)], 0, (2,)))
def recall(world):
    """A cue is shown once, and asked for two steps later. Guessing earns 0, and remembering 1."""
    while True:
        cue = world.rng.choice([-1, 1], AGENTS)
        for age in range(3):
            obs = [np.stack([cue * (age == 0), NOTHING + (age == 2)], 1)]
            _, answer = (yield {NAME: [Rows(IDS, obs, NOTHING)]})[NAME]
        yield {NAME: [Rows(IDS, obs, cue * (2 * answer[:, 0] - 1), True)]}


@scene(Behavior(NAME, [vector(3)], 0, (2,)))
def sacrifice(world):
    """The first of each pair can stay for 0.1 of its own, or die so that its mate earns the group 1 later on."""
    first, group = IDS % 2 == 0, 1 + IDS // 2

    def rows(who, age, reward=NOTHING, shared=NOTHING, done=False):
        obs = np.stack([first, NOTHING + age / 2, dead[IDS & ~1]], 1)
        return Rows(IDS[who], [obs[who]], reward[who], done, group=group[who], group_reward=shared[who])

    while True:
        dead = np.zeros(AGENTS, bool)
        _, choice = (yield {NAME: [rows(~dead, 0)]})[NAME]
        dead = first & (choice[:, 0] == 1)
        yield {NAME: [rows(dead, 1, done=True), rows(~dead, 1, 0.1 * first)]}
        yield {NAME: [rows(~dead, 2, shared=dead[IDS & ~1], done=True)]}


CODE = np.array([2, 0, 3, 1, 1, 3, 0, 2, 3, 0, 0])


@scene(Behavior(NAME, [vector(len(CODE))], 0, (4,)))
def lock(world):
    """Ten right keys in a row earn 1, which chance does about once in a million tries. `length` shortens the code."""
    place, age, ended, see = np.zeros(AGENTS, int), IDS % 12, [], np.eye(len(CODE))
    while True:
        _, key = (yield {NAME: [*ended, Rows(IDS, [see[place]], NOTHING)]})[NAME]
        place, age = np.where(key[:, 0] == CODE[place], place + 1, 0), age + 1
        won = place >= world.parameter("length", 10)
        over = won | (age >= 12)
        ended = [Rows(IDS[over], [see[place[over]]], won[over], True, ~won[over])]
        place[over] = age[over] = 0


def mimic_expert(obs):
    """Actions that change at every step, with the continuous one near 1."""
    return 0.95 * obs[:, :1], obs[:, 1:] > 0


def mimic(*, paid):
    """If `paid`, an episode earns the share of its steps at which both actions were close to the expert's."""

    @scene(Behavior(NAME, [vector(2)], 1, (2,)))
    def play(world):
        while True:
            reward = NOTHING
            for _ in range(8):
                obs = world.rng.choice([-1.0, 1.0], (AGENTS, 2))
                push, key = (yield {NAME: [Rows(IDS, [obs], reward)]})[NAME]
                right_push, right_key = mimic_expert(obs)
                reward = paid * ((abs(push - right_push) < 0.25) & (key == right_key))[:, 0] / 8
            yield {NAME: [Rows(IDS, [obs], reward, True)]}

    return play
