"""Gymnasium and PettingZoo environments, seen as behaviors."""

import sys
from itertools import pairwise
from types import SimpleNamespace

import gymnasium
import numpy as np
import pettingzoo
import pytest
from gymnasium import spaces
from pettingzoo import ParallelEnv

from drillyard.adapters.foreign import ForeignBehavior
from drillyard.adapters.loading import seeds
from drillyard.catalog import open_environment
from drillyard.errors import SceneError
from drillyard.specs import ActionSpec
from drillyard.steps import Actions, Reply


def play(env, exchanges, choose=None):
    """Returns each exchange's steps. Agents take their first allowed choice unless `choose` says otherwise."""
    seen, reply = [], Reply(reset=True)
    for _ in range(exchanges):
        env.send(reply)
        seen.append(env.receive().steps)
        reply = Reply({})
        for key, steps in seen[-1].items():
            actions = reply.actions[key] = env.specs[key].action_spec.empty_action(len(steps.deciding()))
            if actions.discrete.shape[1] == 1:
                actions.discrete[:, 0] = steps.deciding().allowed.argmax(1)
            if choose:
                choose(actions)
    return seen


def test_one_copy_of_cartpole_is_the_environment_itself():
    seen = [steps["CartPole-v1?team=0"] for steps in play(open_environment("gym:CartPole-v1", seed=3), 40)]
    env, over = gymnasium.make("CartPole-v1"), False
    assert (seen[0].obs[0][0] == env.reset(seed=seeds(3, 1)[0])[0]).all()
    for steps in seen[1:]:
        obs, reward, over = (env.reset()[0], 0, False) if over else env.step(0)[:3]
        assert (steps.obs[0][0] == obs).all()
        assert (steps.reward[0], steps.ended[0], steps.interrupted[0]) == (reward, over, False)
    assert sum(steps.ended[0] for steps in seen) >= 3


def test_the_native_vector_cartpole_follows_the_same_physics():
    seen = [steps["CartPole-v1?team=0"] for steps in play(open_environment("gym:CartPole-v1", num_areas=5), 30)]
    env = gymnasium.make("CartPole-v1").unwrapped
    for before, after in pairwise(seen):
        for row in np.flatnonzero(~before.ended):
            env.reset()
            env.state = before.obs[0][row]
            obs, reward, over, *_ = env.step(0)
            assert after.obs[0][row] == pytest.approx(obs, abs=1e-5)
            assert (after.reward[row], after.ended[row]) == (reward, over)
    assert sum(steps.ended.sum() for steps in seen) >= 10


def test_a_time_limit_is_an_interruption_and_workers_share_no_seed():
    first, second = (play(open_environment("gym:Pendulum-v1", seed=seed, num_areas=2), 201) for seed in (0, 1))
    (last,) = first[-1].values()
    assert last.ended.all() and last.interrupted.all()
    assert len({row.tobytes() for run in (first, second) for row in run[0]["Pendulum-v1?team=0"].obs[0]}) == 4


def test_taxi_has_a_one_hot_observation_and_a_mask():
    name = max(name for name in gymnasium.registry if name.startswith("Taxi-"))
    (steps,) = play(open_environment(f"gym:{name}", num_areas=3), 5)[-1].values()
    taxi = gymnasium.make(name).unwrapped
    assert steps.obs[0].sum(1).tolist() == [1, 1, 1]
    assert (steps.allowed == [taxi.action_mask(state) for state in steps.obs[0].argmax(1)]).all()


def test_nested_action_spaces_are_scaled_and_shifted():
    space = spaces.Dict(
        a=spaces.Box(np.float32([0, -4]), np.float32([10, 4])),
        b=spaces.Tuple([spaces.Discrete(3, start=-1), spaces.MultiBinary(2), spaces.Box(0, 9, (1, 1), int)]),
        c=spaces.MultiDiscrete([[2, 4]], start=[[5, 0]]),
    )
    behavior = ForeignBehavior("Test", spaces.Discrete(2), space)
    assert behavior.spec.action_spec == ActionSpec(3, (3, 2, 2, 2, 4))
    batch = behavior.actions(Actions(np.float32([[0.5, -3, 0.6]]), np.int32([[0, 1, 0, 1, 3]])))
    assert batch in gymnasium.vector.utils.batch_space(space, 1)
    assert batch["a"].tolist() == [[7.5, -4]] and batch["c"].tolist() == [[[6, 3]]]
    assert [part.tolist() for part in batch["b"]] == [[-1], [[1, 0]], [[[7]]]]


def test_nested_observation_spaces_become_sensors():
    space = spaces.Dict(
        action_mask=spaces.MultiBinary(3),
        board=spaces.Box(0, 1, (3, 3, 2), np.int8),
        camera=spaces.Box(0, 255, (20, 24, 3), np.uint8),
        gray=spaces.Box(0, 255, (20, 24), np.uint8),
        hand=spaces.Tuple([spaces.Discrete(3, start=1), spaces.MultiDiscrete([2, 3])]),
        stack=spaces.Box(0, 1, (4, 20, 24)),
    )
    behavior = ForeignBehavior("Test", space, spaces.Discrete(3))
    assert [(s.name, s.shape, s.compressed) for s in behavior.spec.observation_specs] == [
        ("board", (18,), False),
        ("camera", (3, 20, 24), True),
        ("gray", (1, 20, 24), True),
        ("hand/0", (3,), False),
        ("hand/1", (5,), False),
        ("stack", (4, 20, 24), False),
    ]
    space.seed(0)
    obs = gymnasium.vector.utils.batch_space(space, 1).sample() | {"hand": ([3], [[1, 0]]), "action_mask": [[0, 1, 1]]}
    steps = behavior.steps(np.arange(1), obs, [0], [True], [True], None)
    assert [(o.shape[1:], o.dtype) for o in steps.obs] == [(s.shape, s.dtype) for s in behavior.spec.observation_specs]
    assert (steps.obs[1][0, 2] == obs["camera"][0, :, :, 2]).all()
    assert (steps.obs[3].tolist(), steps.obs[4].tolist()) == ([[0, 0, 1]], [[0, 1, 1, 0, 0]])
    assert steps.allowed.tolist() == [[False, True, True]] and not steps.interrupted[0]
    with pytest.raises(SceneError, match="a reward that is NaN"):
        behavior.steps(np.arange(1), obs, [np.nan], [True], [True], None)


class Hunt(ParallelEnv):
    """Two hunters are paid 3 and 1 a step. The second dies at step 1, and time is up at step 2."""

    possible_agents = ("hunter_0", "hunter_1", "prey_0")

    def observation_space(self, agent):
        return spaces.Box(0, 9, (1,))

    def action_space(self, agent):
        return spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        self.agents, self.time = list(self.possible_agents), 0
        return {agent: np.float32([0]) for agent in self.agents}, {"prey_0": {"action_mask": np.int8([0, 1])}}

    def step(self, actions):
        assert sorted(actions) == self.agents and actions["prey_0"] == (self.time == 0)
        self.time += 1
        self.agents = ["hunter_0", "prey_0"] if self.time < 2 else []
        pay = {"hunter_0": 3, "hunter_1": 1, "prey_0": -5}
        columns = [(np.float32([self.time]), pay[a], a == "hunter_1", self.time == 2, {}) for a in actions]
        return [dict(zip(actions, column, strict=True)) for column in zip(*columns, strict=True)]


def test_agents_of_one_kind_are_a_group_that_is_paid_their_mean(monkeypatch):
    monkeypatch.setitem(sys.modules, "hunt", SimpleNamespace(parallel_env=Hunt))
    start, death, end = play(open_environment("pettingzoo:hunt", num_areas=2), 3)
    assert list(start) == ["hunter?team=0", "prey?team=0"]
    hunters, prey = death.values()
    assert len(set(hunters.agent) | set(prey.agent)) == 6
    assert hunters.group.tolist() == [1, 1, 2, 2] and not prey.group.any()
    assert (hunters.reward.tolist(), hunters.group_reward.tolist()) == ([1, -1, 1, -1], [2, 2, 2, 2])
    assert hunters.ended.tolist() == [False, True] * 2 and not hunters.interrupted.any()
    assert prey.reward.tolist() == [-5, -5]
    hunters = end["hunter?team=0"]
    assert hunters.interrupted.tolist() == hunters.ended.tolist() == [True, False, False] * 2
    assert hunters.group_reward.tolist() == [3, 0, 0] * 2 and not hunters.reward.any()


@pytest.mark.parametrize("target", ["hunt:test/hunt-v2", "test/hunt_v2", "test/hunt"])
def test_a_registered_game_is_played_in_its_parallel_form(target, monkeypatch):
    monkeypatch.setitem(sys.modules, "hunt", SimpleNamespace())
    monkeypatch.setitem(pettingzoo.parallel_registry, "test/hunt-v2", pettingzoo.EnvSpec("test/hunt-v2", Hunt))
    monkeypatch.setitem(pettingzoo.aec_registry, "test/hunt-v2", pettingzoo.EnvSpec("test/hunt-v2", pytest.fail))
    assert list(play(open_environment(f"pettingzoo:{target}"), 3)[-1]) == ["hunter?team=0", "prey?team=0"]


def test_players_who_take_turns_are_teams_of_one_behavior():
    seen = play(open_environment("pettingzoo:classic/tictactoe-v3"), 8)
    assert [list(steps) for steps in seen[:2]] == [["player?team=0"], ["player?team=1"]]
    assert seen[3]["player?team=1"].allowed.sum() == 6
    winner, loser = seen[7]["player?team=0"], seen[7]["player?team=1"]  # Squares 2, 4 and 6 are a diagonal.
    assert (winner.reward.tolist(), winner.ended.tolist()) == ([1, 0], [True, False])
    assert (loser.reward.tolist(), loser.ended.tolist()) == ([-1], [True])


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("gym:CartPol-v1", "Did you mean.*CartPole"),
        ("gym:CartPole-v9", "v1"),
        ("gym:", "Cannot open gym:"),
        ("gym:a:b:c", "gym:MODULE:ID"),
        ("gym:no_such_module:Game-v0", "no_such_module"),
        ("pettingzoo:no_such_module", "no_such_module"),
        ("pettingzoo:json.decoders", "Did you mean 'json.decoder'"),
        ("pettingzoo:json", "no function parallel_env"),
        ("pettingzoo:my game.py", "names no module"),
        ("pettingzoo:classic/tictactoe-v1", "Available version: v3"),
        ("pettingzoo:no_such_module:game-v0", "no_such_module"),
    ],
)
def test_a_wrong_name_gets_a_plain_error(target, message):
    with pytest.raises(SceneError, match=message):
        open_environment(target)


def test_spaces_that_cannot_be_trained_on_are_refused():
    with pytest.raises(SceneError, match="Text, which has no fixed size"):
        ForeignBehavior("Test", spaces.Dict(mission=spaces.Text(9)), spaces.Discrete(2))
    with pytest.raises(SceneError, match="must have from 1 to"):
        ForeignBehavior("Test", spaces.Discrete(2**40), spaces.Discrete(2))
