"""Whatever an adapter shows is what the player sent: nothing invented, lost or given to the wrong agent."""

import json

import numpy as np
import pytest
from transitions_seen import (
    Chaos,
    Ledger,
    Tap,
    through_aec,
    through_parallel,
    through_sb3,
    through_send_and_recv,
    through_vector,
)

from drillyard.adapters import AsynchronousSceneError, UnityAECEnv, UnityParallelEnv, UnitySB3VecEnv, UnityVectorEnv

SLOTS = {"balance": 12, "crowd": 512, "squad": 36, "duel": 16}


def each_adapter(tap, steps, slots, pad):
    """Drives one environment through each adapter in turn, and yields what was seen and what was sent."""
    drivers = {
        "vector": lambda: through_vector(UnityVectorEnv(tap, num_envs=slots, pad=pad), steps),
        "parallel": lambda: through_parallel(UnityParallelEnv(tap, pad=pad), steps),
        "aec": lambda: through_aec(UnityAECEnv(tap), tap, tap.exchanges + steps),
        "sb3": lambda: through_sb3(UnitySB3VecEnv(tap, num_envs=slots, pad=pad), steps),
        "send": lambda: through_send_and_recv(UnityVectorEnv(tap, num_envs=slots), steps),
    }
    for name, drive in drivers.items():
        if name != "sb3" or not isinstance(tap.environment, Chaos):  # There, hybrid actions take another form.
            tap.ledger = Ledger()
            yield name, drive(), tap.ledger


@pytest.mark.parametrize(("scene", "steps"), [("balance", 60), ("squad", 45), ("crowd", 12), ("duel", 12)])
def test_each_adapter_shows_the_transitions_that_the_player_sent(race, scene, steps):
    for name, seen, sent in each_adapter(Tap(race(scene)), steps, SLOTS[scene], pad=scene in ("squad", "crowd")):
        assert len(sent.returns) > 10, name
        if name == "sb3":
            assert seen.without_ids() == sent.without_ids()
        else:
            assert seen.transitions == sent.transitions, name


@pytest.mark.parametrize("seed", range(6))
def test_awkward_orders_of_records_lose_nothing(seed):
    for name, seen, sent in each_adapter(Tap(Chaos(seed)), 120, 6, pad=True):
        assert len(sent.returns) > 10, name
        assert seen.transitions == sent.transitions, name


@pytest.mark.parametrize("drive", [through_vector, through_send_and_recv])
def test_several_players_share_one_table_although_their_ids_clash(drive):
    sent = Ledger()
    seen = drive(UnityVectorEnv([Tap(Chaos(seed), sent) for seed in range(3)], num_envs=18, pad=True), 150)
    assert len(sent.returns) > 30
    assert seen.transitions == sent.transitions


def test_two_real_players_step_together_and_keep_their_own_slots(race):
    sent = Ledger()
    env = UnityVectorEnv([Tap(race("balance", seed=seed), sent) for seed in range(2)])
    assert through_vector(env, 50).transitions == sent.transitions
    assert env.step(np.zeros((24, 2)))[-1]["agent_id"].tolist() == [*range(12), *range(12)]


def test_returns_equal_those_that_the_referee_counted_with_group_rewards(race, tmp_path):
    env = UnityParallelEnv(race("squad", "--report", str(tmp_path)))  # Deaths need no padding here.
    seen = through_parallel(env, 150)
    env.close()
    (report,) = tmp_path.iterdir()
    counted = [score for *_, score in json.loads(report.read_text())["episodes"]]
    assert sum(counted) > 0
    assert sorted(seen.returns) == sorted(counted)


@pytest.mark.parametrize(
    ("scene", "adapters"),
    [("squad", [UnityVectorEnv, UnitySB3VecEnv]), ("crowd", [UnityVectorEnv, UnitySB3VecEnv, UnityParallelEnv])],
)
def test_plain_modes_refuse_an_asynchronous_scene_and_name_the_choices(race, scene, adapters):
    player = race(scene)
    drivers = {UnityVectorEnv: through_vector, UnitySB3VecEnv: through_sb3, UnityParallelEnv: through_parallel}
    for adapter in adapters:
        with pytest.raises(AsynchronousSceneError, match=r"(?s)send and recv.*pad=True.*sync_dones_with_decisions"):
            drivers[adapter](adapter(player), 60)
