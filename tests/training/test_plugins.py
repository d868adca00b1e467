"""Plug-ins, among them the package of docs/plugins.md, and the value output."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from pages import write_files
from reader import install
from runs import scene
from shapes import CAMERA, ENTITIES, HYBRID, MEMORY, VECTOR, feed, make_trainer
from torch import nn

import drillyard
from drillyard import cli
from drillyard.config import load_settings, plugins
from drillyard.errors import ConfigError
from drillyard.experience.tape import sensor_columns
from drillyard.inference import open_session
from drillyard.nets import gradients, optimizer
from drillyard.nets.layers import row_work
from drillyard.rewards.rnd import Rnd
from drillyard.specs import ActionSpec, BehaviorSpec


@pytest.fixture(autouse=True)
def registry(monkeypatch):
    monkeypatch.setattr(plugins, "_registered", {kind: {} for kind in plugins._registered})


@pytest.fixture
def package(tmp_path, monkeypatch):
    """The page's package, installed, and its config.yaml."""
    monkeypatch.chdir(tmp_path)
    write_files("docs/plugins.md")
    install("my-plugins", monkeypatch)
    yield tmp_path / "my-plugins"
    sys.modules.pop("my_plugins", None)


def outputs(model, obs, *names):
    session = open_session(model if isinstance(model, bytes) else Path(model).read_bytes())
    blank = {given.name: np.ones((len(obs[0]), *given.shape[1:]), np.float32) for given in session.get_inputs()}
    return session.run(list(names), blank | sensor_columns(list(obs)))


def test_a_package_of_plug_ins_trains_resumes_and_exports(package, capfd):
    def weights():
        return torch.load("results/ppo/Basic/checkpoint.pt", weights_only=True)["learner"]

    words, encoder = ["train", "config.yaml", "--env", "Basic"], "actor.body.encoder.parts.0.module"
    assert cli.main([*words, "--seed", "1", "--set", "max_steps=600", "--set", "value_output=true"]) == 0
    first = weights()
    assert (
        cli.main(["train", "results/ppo/configuration.yaml", "--resume", "--seed", "2", "--set", "max_steps=1200"]) == 0
    )
    assert torch.equal(weights()[f"{encoder}.frequencies"], first[f"{encoder}.frequencies"])
    assert not torch.equal(weights()[f"{encoder}.dense.weight"], first[f"{encoder}.dense.weight"])
    assert first[f"{encoder}.dense.weight"].shape == (16, 8)

    assert cli.main(["export", "results/ppo", "--output", "again.onnx"]) == 0
    obs, names = (
        [np.eye(len(first[f"{encoder}.frequencies"]), dtype=np.float32)],
        ["deterministic_discrete_actions", "value_estimate"],
    )
    np.testing.assert_equal(outputs("again.onnx", obs, *names), outputs("results/ppo/Basic.onnx", obs, *names))
    lines = [json.loads(line) for line in Path("results/ppo/summaries.jsonl").read_text().splitlines()]
    assert [line["step"] for line in lines[::2]] == [500, 1000]  # The others are each run's last steps.
    assert lines[2]["Policy/Weight Norm"] > 0 and lines[2]["Policy/Movement Reward"] > 0

    (package / "my_plugins-1.0.dist-info/entry_points.txt").unlink()
    assert cli.main(["export", "results/ppo"]) != 0
    assert "No plug-in 'fourier'" in capfd.readouterr().err


@pytest.mark.parametrize(
    ("word", "complaint"),
    [
        ("network_settings.encoders.all_vectors=fourrier", "Did you mean 'fourier'"),
        ("network_settings.encoders.all_vectors=os:system", "No plug-in 'os:system'"),
        ("network_settings.encoders.all_vectors.options.wave=3", "no option 'wave'.*Did you mean 'waves'"),
        ("network_settings.encoders.all_vectors.options.waves=many", "waves of the plug-in 'fourier' is 'many'"),
        ("network_settings.encoders.all_vectors.waves=3", "go under 'options'"),
        ("network_settings.encoders=fourier", "must be a section"),
        ("reward_signals.movment={}", "Did you mean 'movement'"),
        ("reward_signals.movement.gamma=2", "gamma must be at most 1"),
        ("trainer_type=poca", "learner needs trainer_type ppo or auto, not poca"),
        ("learner=[a]", "must be a name"),
        ("stats_writers=[csv]", r"stats_writers\[0\] cannot be used.*json_lines"),
        ("stats_writers=[dict]", "must be a class with a method write"),
        ("network_settings.encoders.all_images=needy", "needs the option depth"),
    ],
)
def test_a_bad_plug_in_is_named_before_launch(package, word, complaint):
    drillyard.register("stats_writers", "dict", dict)
    drillyard.register("encoders", "needy", lambda sensor, size, *, depth: None)
    with pytest.raises(ConfigError, match=complaint):
        drillyard.train("config.yaml", env=scene("interrupted_loading"), set=[word])
    assert not Path("results").exists()


def test_a_package_is_imported_only_if_named_and_its_failure_is_reported(package):
    (package / "my_plugins.py").write_text("import a_missing_module")
    load_settings({"behaviors": {"A": {}}})
    with pytest.raises(ConfigError, match=r"config.yaml:\d+: .*'fourier' .* cannot be imported.*a_missing_module"):
        load_settings("config.yaml")


def flat(sensor, size, *, width=3):
    layers = nn.Sequential(
        nn.Flatten(), nn.Linear(int(np.prod(sensor.shape)), width), nn.Tanh(), nn.Linear(width, width)
    )
    layers[1].requires_grad_(False)
    return layers


def with_encoders(encoders, sensors=(VECTOR,), **behavior):
    return make_trainer(BehaviorSpec(tuple(sensors), HYBRID), network_settings={"encoders": encoders}, **behavior)


@pytest.mark.parametrize("trainer_type", ["poca", "sac"])
def test_an_encoder_serves_any_kind_of_sensor_and_its_frozen_part_stays(trainer_type):
    drillyard.register("encoders", "flat", flat)
    chosen = {"camera": {"type": "flat", "options": {"width": "2"}}, "all_entities": "flat", "all_images": "flat"}
    trainer = with_encoders(
        chosen | {"all_vectors": "flat", "vector": None}, [CAMERA, ENTITIES, VECTOR], trainer_type=trainer_type
    )
    encoder = trainer.policy.actor.body.encoder
    frozen, free = (encoder.parts[0].module[index].weight.clone() for index in (1, 3))
    feed(trainer, 16)
    assert encoder.sizes == {0: 2, 1: 3, 2: 5}
    assert torch.equal(encoder.parts[0].module[1].weight, frozen)
    assert not torch.equal(encoder.parts[0].module[3].weight, free)
    assert trainer.export()


class Sorting(nn.Module):
    def forward(self, obs):
        return obs.sort(1).values


@pytest.mark.parametrize(
    ("key", "factory", "complaint"),
    [
        ("vectr", flat, "neither a sensor.*Did you mean 'vector'"),
        ("vector", lambda *_: 3, "must be a torch.nn.Module"),
        ("vector", lambda: 3, "'mine' could not be built"),
        ("vector", lambda *_: nn.Linear(9, 2), "'mine', for the sensor 'vector' .* fails on a batch"),
        ("vector", lambda *_: nn.Flatten(0), r"must return \[3, any size\]"),
        ("vector", lambda *_: nn.BatchNorm1d(5), "other results in training"),
        ("vector", lambda *_: Sorting(), "cannot be exported for Unity: it uses the operator sort"),
    ],
)
def test_an_encoder_that_cannot_work_is_named_before_any_training(key, factory, complaint):
    drillyard.register("encoders", "mine", factory)
    with pytest.raises(ConfigError, match=complaint):
        with_encoders({key: "mine"})


def test_a_built_in_signal_learns_the_same_as_a_plug_in(monkeypatch):
    monkeypatch.setattr(gradients, "is_traceable", lambda network: False)  # Plug-ins never are, and so round otherwise.
    drillyard.register("reward_signals", "novelty", Rnd)
    spec, signal = BehaviorSpec((VECTOR,), HYBRID), {"learning_rate": 0.01, "network_settings": {"hidden_units": 4}}
    ours, theirs = (make_trainer(spec, reward_signals={"extrinsic": {}, name: signal}) for name in ("rnd", "novelty"))
    for trainer in ours, theirs:
        feed(trainer, 30)
    assert theirs.stats.take()["Losses/RND Loss"].count
    assert torch.equal(ours.policy.weights.flat, theirs.policy.weights.flat)


def test_a_writer_that_fails_does_not_end_the_run(bench, caplog):
    closed = []

    class Offline:
        def __init__(self, folder):
            self.close = lambda: closed.append(folder)

        def write(self, summary):
            raise ConnectionError("the service is down")

    drillyard.register("stats_writers", "offline", Offline)
    assert bench.train(top={"stats_writers": ["offline"]}).reason == "max_steps"
    assert "'offline' failed" in caplog.text
    assert closed == [bench.run]


def test_the_value_output_is_the_return_that_is_left(bench):
    """Each of an episode's five decisions pays 10, and the first entry of the observation counts them."""
    hyperparameters = {"learning_rate": 0.02, "normalize_values": True, "lambd": 1, "num_epoch": 10}
    signals = {"extrinsic": {"gamma": 1, "strength": 0.1}}
    settings = {"value_output": True, "hyperparameters": hyperparameters, "reward_signals": signals, "max_steps": 3000}
    result = bench.train(settings, {"environment_parameters": {"level": 10}}, seed=1).behaviors["Dot"]
    obs = np.array([[step / 5, 0.5] for step in range(1, 6)], np.float32)
    assert outputs(result.model, [obs], "value_estimate")[0].ravel() == pytest.approx([50, 40, 30, 20, 10], abs=2)
    assert outputs(result.best_model, [obs], "value_estimate")[0].shape == (5, 1)


@pytest.mark.parametrize(
    ("critic", "behavior"),
    [
        ("value", {"trainer_type": "sac"}),
        ("critic", {"hyperparameters": {"shared_critic": True}, "network_settings": MEMORY}),
    ],
)
def test_the_value_output_is_sacs_v_or_a_shared_critic_with_memory(critic, behavior):
    trainer = make_trainer(BehaviorSpec((VECTOR,), ActionSpec(1)), value_output=True, **behavior)
    batch = {"obs_0": torch.tensor(trainer.seen[0]), "critic_memory": torch.ones(6, 8)}
    expected = getattr(trainer.learner, critic)(batch)[:, 0].detach()
    np.testing.assert_allclose(outputs(trainer.export(), trainer.seen, "value_estimate")[0], expected, atol=1e-5)


@pytest.mark.parametrize(
    ("behavior", "complaint"),
    [
        ({"trainer_type": "poca"}, "whole group"),
        ({"network_settings": MEMORY}, "needs ppo and shared_critic"),
        ({"reward_signals": {"rnd": {}}}, "needs the extrinsic signal"),
    ],
)
def test_a_value_output_that_unity_could_not_feed_is_refused(behavior, complaint):
    with pytest.raises(ConfigError, match=complaint):
        load_settings({"behaviors": {"A": {"value_output": True, **behavior}}})


class Counting(Rnd):
    """It keeps state in a buffer and in Python, which a trace would freeze."""

    def __init__(self, spec, settings):
        super().__init__(spec, settings)
        self.register_buffer("calls", torch.tensor(0.0))
        self.rows = []

    def reward(self, batch):
        if torch.is_grad_enabled():
            self.calls += 1
            self.rows.append(len(batch["obs_0"]))
        return super().reward(batch)


def test_a_signals_loss_runs_once_on_each_whole_minibatch(monkeypatch):
    for name in "LEAST_TRACED_PART", "THRIFTY_PART", "LEAST_REUSE":
        monkeypatch.setattr(optimizer, name, 1)
    drillyard.register("reward_signals", "counting", Counting)
    trainer = with_encoders({}, reward_signals={"extrinsic": {}, "counting": {}}, threads=2)
    feed(trainer, 20)
    signal, steps = trainer.learner.rewards.counting, int(trainer.learner.actor_optimizer.steps)
    assert signal.calls == steps > 1
    assert signal.rows == [16] * steps


class Squeezed(nn.Module):
    """Torch can multiply masks, and ONNX cannot."""

    def forward(self, obs):
        return obs * ((obs > 0) * (obs < 1))


class Repeating(nn.Module):
    def forward(self, obs):
        return torch.cat([obs, torch.ones(2).expand(len(obs), 2)], 1)


@pytest.mark.parametrize("module", [Squeezed, Repeating])
def test_an_encoder_whose_model_would_not_run_is_named_at_once(module):
    drillyard.register("encoders", "odd", lambda sensor, size: module())
    with pytest.raises(ConfigError, match=r"The encoder 'odd'.*cannot be exported for Unity"):
        with_encoders({"all_vectors": "odd"})


def test_an_encoders_convolutions_are_costed_and_its_activations_may_work_in_place():
    drillyard.register(
        "encoders", "small", lambda sensor, size: nn.Sequential(nn.Conv2d(3, 2, 1), nn.SiLU(True), nn.Flatten())
    )
    trainer = with_encoders({"all_images": "small"}, [CAMERA])
    assert row_work(trainer.learner.actor.body.encoder) == (3 + 1) * 2 * CAMERA.shape[1] * CAMERA.shape[2]
    assert trainer.export()  # It checks the model against torch.
