"""Games and learners that go wrong while a run is under way."""

import itertools
import re

import games
import numpy as np
import pytest
import torch
from games import Behavior, Rows, vector
from runs import FOREVER, SAC, lessons, scene

from drillyard.errors import PlayerError, RunError
from drillyard.training import watchdog

KEY = "Dot?team=0"
AGENTS = 200


def finite(state):
    return all(tensor.isfinite().all() for tensor in state["learner"].values())


def test_ctrl_c_saves_and_exports(bench):
    result = bench.train({"max_steps": FOREVER}, env=scene("interrupted"))
    assert result.interrupted
    assert 400 <= bench.state()["step"] == result.behaviors["Dot"].steps
    assert result.behaviors["Dot"].model.is_file()


@pytest.mark.slow
def test_ctrl_c_gets_through_a_scene_that_swallows_it(bench):
    assert bench.train({"max_steps": FOREVER}, env=scene("swallowing")).interrupted


def test_an_exception_in_the_game_saves_and_is_raised(bench):
    with pytest.raises(ZeroDivisionError):
        bench.train({"max_steps": FOREVER}, env=scene("raising"))
    assert bench.status["Dot"]["final_checkpoint"]["steps"] >= 400


@pytest.mark.parametrize("empty", [np.empty, torch.empty], ids=["numpy", "torch"])
def test_running_out_of_memory_saves_and_is_explained(bench, monkeypatch, empty):
    monkeypatch.setattr("drillyard.learners.ppo.Ppo.learn", lambda *_: empty(2**58))  # No machine can address that.
    with pytest.raises(RunError, match=r"run out of memory.*Lower buffer_size"):
        bench.train()
    assert bench.state()["step"] > 256


def test_saves_by_the_clock_do_not_change_what_is_learned(bench, monkeypatch):
    top = lessons("Dot", 0.3) | {"env_settings": {"seed": 3}}
    top["environment_parameters"]["level"]["curriculum"][1]["value"] = {
        "sampler_type": "uniform",
        "sampler_parameters": {},
    }
    plain = bench.train(top=top, run_id="plain").behaviors["Dot"].model.read_bytes()
    monkeypatch.setattr("drillyard.training.run.PATROL_SECONDS", 0)
    assert bench.train(top=top, checkpoint_minutes=1e-4).behaviors["Dot"].model.read_bytes() == plain
    assert bench.state()["run"]["saves"] > 2
    assert len(bench.status["Dot"]["checkpoints"]) == 1


@pytest.mark.parametrize("kind", [{}, SAC, {"threaded": True}], ids=["ppo", "sac", "threaded"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_a_run_that_diverges_stops_and_can_go_on_from_before(bench, kind):
    bench.train(kind)
    wild = kind | {"max_steps": 2000, "reward_signals": {"extrinsic": {"strength": 1e30}}}
    with pytest.raises(RunError, match=r"diverged.*Lower learning_rate"):
        bench.train(wild, resume=True)
    assert all(finite(torch.load(path)) for path in bench.run.glob("Dot/*.pt"))
    assert bench.train(kind | {"max_steps": 2000}, resume=True).behaviors["Dot"].steps > 2000


def test_weights_that_are_finite_but_compute_nan_are_not_saved_over_good_ones(bench, monkeypatch):
    def blow_up(learner, chunk, step):
        learner.actor_weights.flat.data.copy_(1e25 * torch.randn(len(learner.actor_weights.flat)))

    bench.train()
    model = (bench.run / "Dot.onnx").read_bytes()
    monkeypatch.setattr("drillyard.learners.ppo.Ppo.learn", blow_up)
    with pytest.raises(RunError, match="not finite"):
        bench.train({"max_steps": FOREVER}, resume=True)
    assert bench.state()["learner"]["actor.mean.weight"].abs().max() < 10
    assert (bench.run / "Dot.onnx").read_bytes() == model


def play(bench, spoil=lambda rows, time: None, length=5, **settings):
    """Trains on episodes of `length` decisions that pay 1 each. `spoil` may change what an exchange reports."""

    @games.scene(Behavior(KEY, [vector(2), games.Sensor("Rays", (3,))], 1))
    def game(world):
        for time in itertools.count():
            obs = [world.rng.random((AGENTS, size)) for size in (2, 3)]
            rows = Rows(np.arange(AGENTS), obs, np.ones(AGENTS), done=time % (length + 1) == length)
            spoil(rows, time)
            yield {KEY: [rows]}

    settings = {"hyperparameters": {"batch_size": 2048, "buffer_size": 2048}, "max_steps": 5000, **settings}
    config = bench.config(settings | {"summary_freq": 1000}, {"env_settings": {"timeout_wait": 1}})
    return games.train(game, config, bench.home), bench.home / "run"


@pytest.mark.parametrize("value", [np.nan, np.inf, -3e38])
def test_a_bad_observation_is_named_and_only_its_episode_is_dropped(bench, caplog, value):
    def spoil(rows, time):
        if time == 8:
            rows.obs[1][7, 2] = value
        rows.reward[7] += 1000 * (6 <= time < 12)

    trained, run = play(bench, spoil)
    assert re.search(r"Dot\?team=0: agent 7 sent \S+ at index \[2\] of sensor 1, 'Rays'", caplog.text)
    assert set(trained.curves["Dot"]["Environment/Cumulative Reward"]) == {5}
    state = torch.load(run / "Dot/checkpoint.pt")
    assert state["step"] % (5 * AGENTS) == 5 * (AGENTS - 1)
    assert state["learner"]["actor.normalizer.scales.1.mean"].tolist() == pytest.approx([0.5] * 3, abs=0.05)


def test_a_bad_statistic_is_left_out(bench):
    @games.scene(Behavior(KEY, [vector(1)], 1))
    def game(world):
        while True:
            world.stats += [("Height", 3), ("Height", np.nan), ("Depth", np.inf)]
            yield {KEY: [Rows(np.arange(20), [np.zeros((20, 1))], np.zeros(20))]}

    curves = games.train(game, bench.config(), bench.home).curves["Dot"]
    assert (set(curves["Height"]), curves["Depth"]) == ({3}, [])


def test_a_bad_reward_is_named(bench, caplog):
    play(bench, lambda rows, time: rows.reward.put(3, np.inf if time == 2 else 1))
    assert "agent 3 sent inf as its reward" in caplog.text


def test_a_value_that_stays_bad_until_its_episode_ends_does_not_stop_the_run(bench):
    def spoil(rows, time):
        rows.obs[0][0] = np.nan if time <= 100 else 0

    assert play(bench, spoil, length=100, max_steps=30_000)[0].result.behaviors["Dot"].steps > 30_000


def test_bad_values_that_keep_coming_save_and_stop(bench):
    def spoil(rows, time):
        rows.obs[0][0] = np.nan if time > 20 else 0

    with pytest.raises(RunError, match="That keeps happening"):
        play(bench, spoil, max_steps=FOREVER)
    state = torch.load(bench.home / "run/Dot/checkpoint.pt")
    assert finite(state)
    assert state["step"] > 10_000
    assert (bench.home / "run/Dot.onnx").is_file()


def test_endless_episodes_that_a_nan_has_spoiled_are_reset(bench):
    once = [np.nan]

    def spoil(rows, time):
        if time == 10 and once:
            rows.obs[0][:] = once.pop()

    assert play(bench, spoil, length=FOREVER)[0].game.resets == 2


def test_a_horizon_longer_than_a_stall_is_not_one(bench):
    length = 3 * watchdog.STALL_LINKINGS
    assert play(bench, length=length, time_horizon=FOREVER)[0].game.resets == 1


def only_endings(rows, time):
    rows.done |= time > 10


def one_decision_each(rows, time):
    rows.ids += AGENTS * time


@pytest.mark.parametrize(
    ("spoil", "message"), [(only_endings, "no agent with sensors"), (one_decision_each, "A reset did not help")]
)
def test_a_game_that_never_finishes_a_segment_is_reset_and_then_stopped(bench, spoil, message, caplog):
    def stuck(rows, time):
        spoil(rows, next(clock))

    clock = itertools.count()
    with pytest.raises(PlayerError, match=message):
        play(bench, stuck, max_steps=FOREVER)
    assert caplog.text.count("Resetting the game.") == 1


def test_a_game_that_only_ever_ends_episodes_is_stopped(bench):
    @games.scene(Behavior(KEY, [vector(1)], 1))
    def game(world):
        while True:
            yield {KEY: [Rows(np.arange(1), [np.zeros((1, 1))], np.zeros(1), done=True)]}

    with pytest.raises(PlayerError, match="connected, but for 1 s no agent"):
        games.train(game, bench.config(top={"env_settings": {"timeout_wait": 1}}), bench.home)
