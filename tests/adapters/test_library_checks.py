"""Each library's own test of its interface."""

import itertools
import subprocess
import sys
import warnings

import gymnasium
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.wrappers.vector import DictInfoToList, RecordEpisodeStatistics
from stable_baselines3.common.env_checker import check_env as check_env_for_sb3

import drillyard.gym  # noqa: F401
from drillyard.adapters import AdapterError, UnityAECEnv, UnityGymEnv, UnityParallelEnv
from drillyard.catalog import SCENES, open_environment

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # It imports one of its own old modules.
    from pettingzoo.test import api_test, parallel_api_test, parallel_seed_test

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # Advice, such as to give observations bounds.


@pytest.fixture(autouse=True)
def repeatable_samples(monkeypatch):
    """The libraries' checks draw actions from spaces that they never seed."""
    seeds, seeded = itertools.count(), gymnasium.utils.seeding.np_random
    monkeypatch.setattr(
        "gymnasium.utils.seeding.np_random", lambda seed=None: seeded(next(seeds) if seed is None else seed)
    )


ALONE = {
    **dict.fromkeys(["Basic", "3DBall", "RollerBall", "Bouncer", "GridWorld", "Hallway", "Pyramids"]),
    "WallJump": "SmallWallJump",
    "Soccer": "Soccer?team=1",
}


@pytest.mark.parametrize("scene", ALONE)
def test_gymnasium_and_sb3_accept_each_scene_that_one_agent_can_play(scene):
    env = gymnasium.make(f"drillyard/{scene}-v0", behavior=ALONE[scene]).unwrapped
    assert not env.spec.nondeterministic
    check_env(env)
    check_env_for_sb3(env)


def test_an_environment_that_is_already_open_says_that_it_cannot_be_seeded():
    env = UnityGymEnv(open_environment("RollerBall"))
    assert env.spec.nondeterministic
    check_env(env, skip_close_check=True)
    check_env_for_sb3(env)


@pytest.mark.parametrize("scene", ["balance", "squad", "duel"])
def test_pettingzoo_accepts_the_race(race, scene):
    player = race(scene)
    api_test(UnityAECEnv(player), num_cycles=40)
    parallel_api_test(UnityParallelEnv(player), num_cycles=60)


@pytest.mark.parametrize("scene", SCENES)
def test_pettingzoo_accepts_each_built_in_scene(scene):
    api_test(UnityAECEnv(open_environment(scene, num_areas=2)), num_cycles=40)
    parallel_api_test(UnityParallelEnv(open_environment(scene, num_areas=2), pad=scene == "Bouncer"), num_cycles=60)


def test_a_function_of_the_seed_makes_episodes_repeat():
    parallel_seed_test(lambda: UnityParallelEnv(lambda seed: open_environment("Soccer", seed=seed)), num_cycles=20)
    env = gymnasium.make_vec("drillyard/3DBall-v0", num_envs=5)
    first, other, again = (env.reset(seed=seed)[0] for seed in (1, 2, 1))
    assert first.shape == (5, 8)
    assert (first == again).all() and (first != other).any()


def test_copies_that_are_given_no_seed_differ():
    first, second = gymnasium.make_vec("drillyard/RollerBall-v0", 2, "sync").reset()[0]
    assert (first != second).any()


def test_a_scene_paints_itself_for_gymnasium():
    env = gymnasium.make("drillyard/3DBall-v0", render_mode="rgb_array")
    env.reset(seed=0)
    before = env.render()
    env.step(np.ones(2, np.float32))
    assert (before.shape, before.dtype, env.metadata["render_fps"]) == ((400, 640, 3), np.uint8, 10)
    assert (before != env.render()).any()
    assert gymnasium.make("drillyard/Basic-v0", render_mode=None).unwrapped.render() is None


def test_gymnasiums_vector_wrappers_understand_the_endings():
    env = DictInfoToList(RecordEpisodeStatistics(gymnasium.make_vec("drillyard/Basic-v0", num_envs=2)))
    env.reset()
    infos = [env.step(np.array([1, 2]))[-1] for _ in range(7)]
    assert [[slot for slot, info in enumerate(step) if "episode" in info] for step in infos] == [
        *([], [], [0]),
        *([], [], [0]),
        [1],
    ]
    assert infos[5][0]["episode"]["r"] == pytest.approx(0.07)
    assert infos[6][1]["episode"]["r"] == pytest.approx(0.93)
    assert infos[6][1]["final_obs"].argmax() == 17


@pytest.mark.parametrize("scene", ["Bouncer", "DungeonEscape", "FoodCollector"])
def test_the_other_scenes_open_as_vectors(scene):
    env = gymnasium.make_vec(f"drillyard/{scene}-v0", num_envs=60, pad=True)
    assert env.reset(seed=0)[1]["active"].all()
    assert all(env.step(env.action_space.sample())[0] in env.observation_space for _ in range(5))


def test_a_scene_with_teams_comes_in_whole_areas():
    assert gymnasium.make_vec("drillyard/Soccer-v0", num_envs=4).reset()[1]["team"].tolist() == [0, 0, 1, 1]
    with pytest.raises(AdapterError, match="multiple"):
        gymnasium.make_vec("drillyard/Soccer-v0", num_envs=3)


def test_libraries_are_imported_only_when_needed_and_a_missing_one_names_its_extra():
    script = """
import sys
import drillyard.adapters as adapters
assert not {"gymnasium", "pettingzoo", "torch"} & set(sys.modules)
sys.modules["pettingzoo"] = sys.modules["stable_baselines3"] = None
adapters.UnityVectorEnv, adapters.UnityGymEnv
assert "torch" not in sys.modules
for line in "adapters.UnityAECEnv", "adapters.UnitySB3VecEnv", "import drillyard.adapters.from_pettingzoo":
    try:
        exec(line)
    except adapters.AdapterError as error:
        print(str(error).split()[-1])
"""
    output = subprocess.run([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True, check=True).stdout
    assert output.split() == ['"drillyard[pettingzoo]"', '"drillyard[sb3]"', '"drillyard[pettingzoo]"']
