import logging

import numpy as np
import pytest
import torch
from runs import race
from shapes import CAMERA, CONTINUOUS, VECTOR, make_trainer, random_steps

import drillyard
from drillyard.config import dump_settings, load_settings
from drillyard.errors import RunError
from drillyard.learners.tuning import Pace, ValueScale
from drillyard.specs import ActionSpec, BehaviorSpec, ObservationSpec
from drillyard.training.auto import choose


def chosen(sensor=VECTOR, actions=CONTINUOUS, agents=1, grouped=False, **typed):
    settings = load_settings({"default_settings": {"trainer_type": "auto", **typed}}).behavior("Test")
    return choose(settings, BehaviorSpec((sensor,), actions), agents, grouped=grouped)


def test_it_follows_what_the_scene_declares():
    assert [chosen(grouped=grouped).trainer_type for grouped in (False, True)] == ["ppo", "poca"]
    assert [chosen(agents=n).hyperparameters.buffer_size for n in (1, 500)] == [256, 2000]
    assert [chosen(actions=ActionSpec(n)).network_settings.hidden_units for n in (2, 39)] == [128, 256]
    encoders = [chosen(s).network_settings.vis_encode_type for s in (CAMERA, ObservationSpec((3, 5, 40)))]
    assert encoders == ["simple", "fully_connected"]


def test_sizes_fit_the_memory_and_whatever_the_user_set():
    settings = chosen(agents=100, network_settings={"memory": {"sequence_length": 200}, "normalize": False})
    assert (settings.hyperparameters.batch_size, settings.time_horizon) == (400, 200)
    assert not settings.network_settings.normalize
    settings = chosen(hyperparameters={"batch_size": 2048, "beta": 0.5}, time_horizon=3)
    assert (settings.hyperparameters.buffer_size, settings.hyperparameters.beta, settings.time_horizon) == (
        2048,
        0.5,
        3,
    )


def test_checking_leaves_its_choices_open(tmp_path):
    (path := tmp_path / "checked.yaml").write_text(dump_settings(load_settings()), "utf-8")
    spec = BehaviorSpec((VECTOR,), CONTINUOUS)
    assert choose(load_settings(path).behavior("Test"), spec, 1, grouped=False) == chosen()


def test_it_is_the_default_and_its_written_choices_repeat_the_run(tmp_path, caplog):
    flags = {**race("--scene", "balance"), "results_dir": tmp_path}
    with caplog.at_level(logging.INFO, "drillyard"):
        first = drillyard.train(run_id="first", set=["max_steps=700"], **flags)
    assert "Balance: auto chose trainer_type ppo" in caplog.text
    written = first.folder / "configuration.yaml"
    assert load_settings(written).behaviors["Balance"].hyperparameters.target_kl == 0.01
    again = drillyard.train(written, run_id="again")
    assert again.behaviors["Balance"].model.read_bytes() == first.behaviors["Balance"].model.read_bytes()


def test_it_resumes_with_the_saved_network_and_refuses_sac(tmp_path):
    for algorithm in "ppo", "sac":
        behavior = {"trainer_type": algorithm, "max_steps": 30, "time_horizon": 4, "summary_freq": 40}
        behavior["network_settings"] = {"hidden_units": 8}
        drillyard.train({"default_settings": behavior}, env="Basic", run_id=algorithm, results_dir=tmp_path)
    auto, flags = {"default_settings": {"trainer_type": "auto", "max_steps": 400}}, {"results_dir": tmp_path}
    assert drillyard.train(auto, env="Basic", run_id="ppo", resume=True, **flags).behaviors["Basic"].steps > 400
    with pytest.raises(RunError, match="trained with SAC"):
        drillyard.train(auto, env="Basic", run_id="sac", resume=True, **flags)


def test_rescaling_values_keeps_the_estimates():
    rng, head = np.random.default_rng(0), torch.nn.Linear(3, 2)
    scale, features = ValueScale(head), torch.ones(1, 3)
    first, second = rng.normal(100, 30, (50, 2)).astype(np.float32), rng.normal(-5, 1, (50, 2)).astype(np.float32)
    scale.update(first)
    with torch.no_grad():
        head.weight.fill_(0.5)
        before = scale.to_returns(head(features).numpy())
        scale.update(second)
        np.testing.assert_allclose(scale.to_returns(head(features).numpy()), before, rtol=1e-5)
    units = scale.to_units(np.concatenate([first, second]))
    np.testing.assert_allclose([units.mean(0), units.std(0)], [[0, 0], [1, 1]], atol=1e-4)


def test_the_pace_rises_below_the_target_and_falls_above_it():
    pace, factors = Pace(0.01), []
    pace.observe(np.array([[0.0], [1.0]]), np.ones((2, 1)))
    for found in 0.0064, 0.04, -1e-9, *[9] * 20:  # Rounding can make a tiny divergence negative.
        pace.update(found, 1)
        factors.append(float(pace.factor))
    assert factors[:3] + factors[-1:] == pytest.approx([1.25, 0.625, 0.9375, Pace.LOWEST])


def test_the_actor_waits_for_the_first_reward_and_the_buffer_grows():
    spec, rng = BehaviorSpec((VECTOR,), CONTINUOUS), np.random.default_rng(0)
    trainer = make_trainer(spec, hyperparameters={"target_kl": 0.01, "buffer_growth": 0.1})
    before = trainer.policy.weights.flat.clone()
    for rewarded in False, True:
        for _ in range(70):
            steps = random_steps(spec, 6, rng)
            if not rewarded:
                steps.reward[:] = steps.group_reward[:] = -0.01
            trainer.recorder.record(steps, trainer.policy.act(steps, np.zeros((6, 0), np.float32)).notes)
            trainer.advance()
        assert torch.equal(trainer.policy.weights.flat, before) != rewarded
        assert trainer.learner.chunk_rows(0) == (48 if rewarded else 8 * 48)
    assert [trainer.learner.chunk_rows(step) for step in (0, 1000, 10**9)] == [48, 100, 32 * 48]
