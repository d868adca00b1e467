"""The best model, the rules that stop a run, and callbacks."""

import numpy as np
import pytest
import torch
from runs import FOREVER, lessons, scene

import drillyard
from drillyard.config import StoppingSettings
from drillyard.errors import ConfigError, RunError
from drillyard.evaluation.playback import Models
from drillyard.training.standing import Situation, Standing


def level(value):
    return {"environment_parameters": {"level": value}}


def followed(scores, situation=Situation(), standing=None, **rules):  # noqa: B008
    """Each score comes 10 steps and 50 episodes after the last."""
    standing = standing or Standing(StoppingSettings(**rules), dict)
    for index, score in enumerate(scores, 1):
        if not standing.verdict:
            standing.note(10 * index, 50, score, situation)
    return standing


def test_a_lucky_start_is_not_the_best():
    best = followed([9, 1, 3, 2]).best
    assert (best.step, best.score) == (30, 3)


def test_a_crowds_first_episodes_are_not_the_best():
    standing = Standing(None, dict)
    standing.agents = 100
    followed([9, 9, 9, 9, 9, 1, 3, 2], standing=standing)
    assert (len(standing.window(np.arange(500.0))), standing.best.score) == (200, 3)
    resumed = Standing(None, dict)
    resumed.load_state_dict(standing.state_dict())
    resumed.agents = 100
    assert followed([9] * 5, standing=resumed).best.score == 3


def windows(returns, agents):
    standing, recent = Standing(None, dict), np.zeros(0)
    standing.agents = agents
    for latest in returns:
        yield (recent := standing.window(np.append(recent, latest)))


@pytest.mark.parametrize(("agents", "episodes"), [(1, 25), (12, 24), (40, 80)])
@pytest.mark.parametrize("level", [100, -100])
def test_the_score_forgets_the_episodes_before_a_clear_change(agents, episodes, level):
    earlier = np.random.default_rng(0).uniform(0, 40, 150)
    *_, last = windows([*earlier, *[level] * episodes], agents)
    assert last.tolist() == [level] * episodes


@pytest.mark.parametrize("wins", [None, 0.5, 0.1])
def test_noise_alone_leaves_the_score_its_hundred_episodes(wins):
    rng = np.random.default_rng(0)
    returns = rng.normal(size=3000) if wins is None else 1.0 * (rng.random(3000) < wins)
    sizes = [len(window) for window in windows(returns, 1)][100:]
    assert min(sizes) >= 95 and max(sizes) == 100


def test_a_new_lesson_starts_a_new_score_and_only_the_last_can_stop():
    standing = followed([9, 9, 9, 9], Situation({"wall": 0}, last_lessons=False), target_reward=5, plateau_steps=10)
    assert standing.verdict is None
    followed([7, 2], Situation({"wall": 1}), standing)
    assert (standing.best.score, standing.verdict) == (2, None)


def test_small_rises_count_against_a_plateau_only_once_they_add_up():
    assert followed(np.arange(20) * 0.4, plateau_steps=40, min_gain=1).verdict is None
    standing = followed(np.arange(20) * 0.2, plateau_steps=40, min_gain=1)
    assert (standing.verdict, standing.best.step) == ("plateau", 60)


def test_the_best_model_outlives_worse_training_and_a_resume(bench):
    good = bench.train({"max_steps": 800}, level(2), seed=1).behaviors["Dot"]
    kept = good.best_model.read_bytes()
    worse = bench.train({"max_steps": 1800}, level(1), resume=True).behaviors["Dot"]
    assert (worse.mean_return, worse.best_score, worse.best_step) == (5, 10, good.best_step)
    assert worse.best_model.read_bytes() == kept != worse.model.read_bytes()
    assert bench.status["Dot"]["best_model"]["steps"] == good.best_step < good.steps
    assert list(Models(bench.run).files) == ["Dot"]
    assert drillyard.evaluate(good.best_model, env=scene("calm"), episodes=2).mean_return == 5

    bench.train({"max_steps": 1}, env=scene("renamed"), force=True)
    assert not good.best_model.exists()
    assert (bench.run / "Spot-best.onnx").read_bytes() == (bench.run / "Spot.onnx").read_bytes()


def test_a_target_stops_with_the_weights_that_reached_it_and_a_higher_one_goes_on(bench, caplog):
    def settings(target):
        return {
            "hyperparameters": {"learning_rate": 0.01},
            "max_steps": 20_000,
            "early_stopping": {"target_reward": target},
        }

    first = bench.train(settings(0.7), env=scene("pointing"), seed=1)
    pointer, state = first.behaviors["Pointer"], bench.state("Pointer")
    assert (first.reason, pointer.reason, pointer.best_step) == ("target", "target", pointer.steps)
    assert pointer.mean_return >= 0.7
    assert all(torch.equal(state["learner"][key], best) for key, best in state["standing"]["best"]["weights"].items())
    assert "its mean return has reached the target" in caplog.text
    second = bench.train(settings(0.95), env=scene("pointing"), resume=True).behaviors["Pointer"]
    assert second.mean_return >= 0.95 and pointer.steps < second.steps < 20_000


def test_each_behavior_has_its_own_reason_and_a_plateau_waits_for_the_last_lesson(bench):
    top = lessons("Spot", 0.5) | {
        "behaviors": {
            "Dot": {"max_steps": FOREVER, "early_stopping": {"plateau_steps": 100}},
            "Spot": {"max_steps": 1600},
        }
    }
    result = bench.train(top=top, env=scene("pair"))
    assert {name: behavior.reason for name, behavior in result.behaviors.items()} == {
        "Dot": "plateau",
        "Spot": "max_steps",
    }
    assert 1400 <= result.behaviors["Dot"].steps < 1700


def test_self_play_goes_by_elo(bench):
    settings = {"self_play": {"initial_elo": 1000}, "max_steps": FOREVER, "early_stopping": {"target_elo": 999}}
    result = bench.train(settings, env=scene("teams"))
    assert (result.reason, bench.status["Dot"]["best_model"]["measure"]) == ("target", "Elo")
    assert result.behaviors["Dot"].best_score >= 999
    with pytest.raises(ConfigError, match="Use target_elo"):
        bench.train({"self_play": {}, "early_stopping": {"target_reward": 1}})


def test_a_time_limit_saves_and_stops(bench):
    result = bench.train({"max_steps": FOREVER}, max_minutes=0.002)
    assert (result.reason, result.behaviors["Dot"].reason, result.interrupted) == ("time", "time", False)
    assert bench.state()["step"] == result.behaviors["Dot"].steps


def test_a_callback_sees_each_summary_and_can_stop_the_run(bench):
    seen = []
    result = bench.train({"max_steps": FOREVER}, callback=lambda summary: seen.append(summary) or summary.step == 400)
    assert [(s.step, s.mean_return, s.values["Environment/Episode Length"]) for s in seen] == [(200, 5, 5), (400, 5, 5)]
    assert (result.reason, bench.state()["step"] // 200) == ("callback", 2)


def test_a_callback_that_raises_loses_nothing(bench):
    with pytest.raises(ZeroDivisionError):
        bench.train(callback=lambda summary: 1 / 0)
    assert bench.state()["step"] >= 200


def test_a_behavior_cannot_take_the_name_of_anothers_best_model(bench):
    with pytest.raises(RunError, match="would share their files"):
        bench.train(env=scene("rivals"))
