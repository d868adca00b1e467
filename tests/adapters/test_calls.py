"""Spaces, masks, side channels, closing, and calls that are wrong."""

from unittest.mock import patch

import numpy as np
import psutil
import pytest
from gymnasium import spaces
from players import free_port, race_build
from sdk_probes import Probe, adding
from transitions_seen import Chaos, Tap

from drillyard.adapters import AdapterError, UnityAECEnv, UnityGymEnv, UnityParallelEnv, UnitySB3VecEnv, UnityVectorEnv
from drillyard.catalog import open_environment as scene
from drillyard.envs import EnvironmentParametersChannel, UnityActionException, UnityEnvironment
from drillyard.envs.exception import NonFiniteError
from drillyard.sdk import Behavior, SceneEnvironment


def test_spaces_for_several_sensors_images_and_hybrid_actions():
    env = UnityVectorEnv(Chaos(0), num_envs=6, pad=True)
    assert env.single_observation_space == spaces.Dict(
        obs_0=spaces.Box(-np.inf, np.inf, (2,)), obs_1=spaces.Box(0, 255, (1, 2, 2), np.uint8)
    )
    assert env.single_action_space == spaces.Dict(
        continuous=spaces.Box(-1, 1, (1,)), discrete=spaces.MultiDiscrete([2, 3])
    )
    obs, info = env.reset()
    assert not obs["obs_0"][~info["active"]].any() and (env.action_masks() == info["action_mask"]).all()
    assert all(info[f"_{key}"].tolist() == [True] * 6 for key in info if not key.startswith("_"))


def test_sb3_takes_the_best_allowed_choice_of_a_hybrid_action():
    chaos = Chaos(1)
    env = UnitySB3VecEnv(chaos, num_envs=6, pad=True)
    assert env.action_space == spaces.Box(-1, 1, (6,))
    env.reset()
    sent, chaos.send = [], lambda reply: sent.append(reply.actions["Chaos?team=0"])
    allowed = env.action_masks()[[info["active"] for info in env.reset_infos]]
    env.step(np.tile([0.25, 0.9, 0.1, 0.0, 0.8, -1], (6, 1)))
    expected = [[0 if row[0] else 1, 1 if row[3] else 0 if row[2] else 2] for row in allowed]
    assert sorted(sent[0].discrete[sent[0].continuous[:, 0] == 0.25].tolist()) == sorted(expected) != []


def test_one_agent_sees_its_final_observation_and_must_then_reset():
    env = UnityGymEnv(scene("Basic"))
    with pytest.raises(AdapterError, match="reset"):
        env.step(1)
    for _ in range(2):
        assert env.reset()[0].argmax() == 10
        obs, rewards, terminated, truncated, _ = zip(*[env.step(1) for _ in range(3)], strict=True)
        assert (obs[-1].argmax(), terminated, any(truncated)) == (7, (False, False, True), False)
        assert rewards == pytest.approx([-0.01, -0.01, 0.09])
    with pytest.raises(AdapterError, match="reset"):
        env.step(1)


def test_a_pettingzoo_episode_ends_with_its_last_agent_and_names_then_start_again(race):
    env = UnityParallelEnv(race("duel"))
    names = [f"Duel_{n}" for n in range(8)] + [f"Duel_team1_{n}" for n in range(8)]
    for _ in range(2):
        env.reset()
        assert env.agents == env.possible_agents == names
        for _ in range(5):
            _, rewards, terminated, *_ = env.step(dict.fromkeys(names, (0.7, -0.4)))
        assert not env.agents and all(terminated.values()) and sum(rewards.values()) == 0


def test_agents_outside_the_chosen_behavior_get_zero_actions():
    tap = Tap(scene("Soccer"))
    env = UnityGymEnv(tap, "Soccer?team=1")
    env.reset()
    env.step([0.5, -0.25])
    assert sorted(action for _, _, action, *_ in tap.ledger.transitions) == [(0, 0), (0.5, -0.25)]


def test_side_channels_travel_with_resets_and_steps():
    def falls_within(steps, gravity):
        parameters = EnvironmentParametersChannel()
        env = UnityVectorEnv(UnityEnvironment.wrap(scene("3DBall"), [parameters]))
        parameters.set_float_parameter("gravity", gravity)
        env.reset()
        return any(env.step(np.ones((12, 2)))[2].any() for _ in range(steps))

    assert falls_within(30, 9.81) and not falls_within(30, 0)


@pytest.mark.parametrize(
    ("name", "action", "message"),
    [
        ("3DBall", np.zeros((12, 3)), r"shape \(12, 2\), but got float64 with shape \(12, 3\)"),
        ("3DBall", np.zeros(24), r"shape \(12, 2\)"),
        ("3DBall", [[0, 0]] * 11 + [[0]], r"shape \(12, 2\)"),
        ("3DBall", None, r"shape \(12, 2\)"),
        ("3DBall", np.full((12, 2), np.nan), "finite"),
        ("Basic", [0.5], "whole numbers"),
        ("Basic", ["left"], "whole numbers"),
        ("Basic", [3], "from 0 to 2 in branch 0, not 3"),
        ("Basic", [-1], "from 0 to 2"),
        ("FoodCollector", np.zeros((1, 2)), "keys continuous and discrete"),
    ],
)
def test_a_wrong_action_says_what_was_expected_and_costs_nothing(name, action, message):
    env = UnityVectorEnv(scene(name))
    env.reset()
    env.action_space.seed(0)
    with pytest.raises(UnityActionException, match=message):
        env.step(action)
    assert env.step(env.action_space.sample())[-1]["active"].all()


def test_wrong_pettingzoo_actions():
    env = UnityParallelEnv(scene("Basic", num_areas=2))
    env.reset()
    for actions, message in [({"Basic_0": 0}, "'Basic_1' has none"), ({"Bob": 0}, "no agent 'Bob'"), ([0, 0], "dict")]:
        with pytest.raises(UnityActionException, match=message):
            env.step(actions)
    with pytest.raises(UnityActionException, match="such as Basic_0"):
        env.action_space("Bob")
    env = UnityAECEnv(scene("Basic"))
    env.reset()
    with pytest.raises(UnityActionException, match="whole numbers"):
        env.step(None)
    for _ in range(3):
        env.step(1)
    with pytest.raises(UnityActionException, match="must be None"):
        env.step(1)


@pytest.mark.parametrize("adapter", [UnityGymEnv, UnityVectorEnv, UnitySB3VecEnv, UnityParallelEnv, UnityAECEnv])
def test_unknown_behaviors_wrong_arguments_and_calls_after_close(adapter):
    basic = scene("Basic")
    with pytest.raises(AdapterError, match=r"no behavior 'Bsic'.*Basic\?team=0"):
        adapter(basic, "Bsic")
    for wrong in "Basic", [], [basic, basic]:
        with pytest.raises(AdapterError, match=r"open environment|twice"):
            adapter(wrong)
    env = adapter(basic, "Basic")
    env.reset()
    env.close()
    env.close()
    for call in env.reset, lambda: env.step(0):
        with pytest.raises(AdapterError, match="closed"):
            call()


def test_scenes_that_do_not_fit_name_the_way_out():
    with pytest.raises(AdapterError, match=r"BigWallJump.*behavior="):
        UnityVectorEnv(scene("WallJump"))
    blind = Probe(behavior=Behavior("Blind", continuous_size=1), collect_observations=lambda sensor: None)
    with pytest.raises(AdapterError, match=r"Blind.* observes nothing"):
        UnityParallelEnv(SceneEnvironment(adding(blind)))
    with pytest.raises(AdapterError, match=r"has 12\. Use UnityVectorEnv"):
        UnityGymEnv(scene("3DBall"))
    with pytest.raises(AdapterError, match=r"12 agents.*5 slots.*num_envs="):
        UnityVectorEnv(scene("3DBall"), num_envs=5, pad=True).reset()


def test_recv_says_which_slots_are_still_owed_an_action():
    env = UnityVectorEnv(scene("Basic", num_areas=3))
    env.async_reset()
    env.recv()
    env.send([0, 0], [0, 2])
    with pytest.raises(AdapterError, match=r"slots \[1\]"):
        env.recv()
    with pytest.raises(AdapterError, match="from 0 to 2"):
        env.send([0], [3])
    env.send([2], [1])
    assert env.recv()[0].argmax(1).tolist() == [10, 11, 10]


def test_resetting_only_some_slots_is_refused_and_costs_nothing():
    env = UnityVectorEnv(scene("Basic", num_areas=2))
    env.reset()
    env.step([2, 2])
    with pytest.raises(AdapterError, match="reset_mask"):
        env.reset(options={"reset_mask": np.array([True, False])})
    assert env.step([2, 2])[0].argmax(1).tolist() == [12, 12]


def test_an_interrupted_turn_asks_for_a_reset():
    basic = scene("Basic")
    env = UnityAECEnv(basic)
    env.reset()
    with patch.object(basic, "receive", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        env.step(2)
    with pytest.raises(AdapterError, match="reset"):
        env.step(2)
    env.reset()
    env.step(2)
    assert env.last()[0].argmax() == 11


def test_there_is_no_last_turn_before_a_reset():
    with pytest.raises(AdapterError, match=r"Call reset\(\) first"):
        UnityAECEnv(scene("Basic")).last()


def test_pettingzoo_steps_are_the_users_to_keep_and_idle_agents_repeat_themselves():
    tap = Tap(Chaos(0))
    env = UnityParallelEnv(tap, pad=True)
    (obs, infos), kept, latest, idle = env.reset(), [], {}, 0
    for _ in range(100):
        kept.append(((obs, infos), repr((obs, infos))))
        steps = tap.steps["Chaos?team=0"]
        for name in env.agents:
            info = dict(infos[name])
            if info.pop("active"):
                row = np.flatnonzero(steps.agent == info["agent_id"])[-1]
                assert info["group_id"] == steps.group[row]
                assert np.concatenate(info["action_mask"]["discrete"]).tolist() == steps.allowed[row].tolist()
                latest[name] = repr((obs[name], info))
            else:
                assert latest[name] == repr((obs[name], info))
                idle += 1
        obs, *_, infos = env.step({name: {"continuous": [0], "discrete": [1, 2]} for name in env.agents})
        if not env.agents:
            obs, infos = env.reset()
    assert idle > 20 and all(repr(step) == text for step, text in kept)


def test_a_nan_from_the_game_is_named(race):
    env = UnityVectorEnv(race("balance", "--nan-after", "3"))
    env.reset()
    with pytest.raises(NonFiniteError, match="VectorSensor_size8"):
        env.step(np.zeros((12, 2)))


def test_reseeding_closing_and_failing_to_open_leave_no_player_behind():
    def launch(seed):
        return UnityEnvironment(race_build(), base_port=free_port(), seed=seed)

    before = set(psutil.Process().children(recursive=True))
    env = UnityVectorEnv(launch)
    env.reset(seed=1)
    env.close()
    with pytest.raises(AdapterError):
        UnityGymEnv(launch)
    assert not psutil.wait_procs(set(psutil.Process().children(recursive=True)) - before, timeout=10)[1]
