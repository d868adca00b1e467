"""Every algorithm with every kind of network, action and reward signal."""

import numpy as np
import pytest
import torch
from shapes import CONTINUOUS, DISCRETE, HYBRID, feed, network_trainer, optimizers, random_steps
from torch.nn import functional

from drillyard.nets import gradients, optimizer
from drillyard.nets.layers import HyperLayer, layer_norm

SMALL = {"network_settings": {"hidden_units": 8, "normalize": True}}
SIGNALS = {"extrinsic": {}, "curiosity": {"strength": 0.1, **SMALL}, "rnd": {"strength": 0.1, **SMALL}}
ALGORITHMS = {
    "ppo": {},
    "shared": {"hyperparameters": {"shared_critic": True}},
    "poca": {"trainer_type": "poca"},
    "sac": {"trainer_type": "sac", "hyperparameters": {"steps_per_update": 10}},
}


def parameters(trainer):
    return {name: value.detach().clone() for name, value in trainer.learner.named_parameters() if value.requires_grad}


@pytest.mark.parametrize("algorithm", ALGORITHMS)
@pytest.mark.parametrize(
    ("network", "actions"), [("everything", HYBRID), ("goal", DISCRETE), ("float grid", CONTINUOUS)]
)
def test_every_weight_learns(algorithm, network, actions):
    trainer = network_trainer(network, actions, reward_signals=SIGNALS, **ALGORITHMS[algorithm])
    before = parameters(trainer)
    feed(trainer, 20)
    assert [name for name, value in parameters(trainer).items() if torch.equal(value, before[name])] == []
    assert trainer.state_dict()["step"] > 48


@pytest.mark.parametrize("algorithm", ["ppo", "shared", "sac"])
@pytest.mark.parametrize(
    ("network", "actions"),
    [
        ("normalized", CONTINUOUS),
        ("normalized", DISCRETE),
        ("normalized", HYBRID),
        ("memory", DISCRETE),
    ],
    ids=["continuous", "discrete", "hybrid", "padded sequences"],
)
def test_traced_updates_end_where_torchs_own_do(algorithm, network, actions, monkeypatch):
    signals = {"extrinsic": {}} if network == "memory" else SIGNALS
    traced = network_trainer(network, actions, reward_signals=signals, **ALGORITHMS[algorithm])
    feed(traced, 20)
    assert all(any(part.gradients.compiled.values()) for part in optimizers(traced))
    monkeypatch.setattr(gradients, "is_traceable", lambda network: False)
    eager = network_trainer(network, actions, reward_signals=signals, **ALGORITHMS[algorithm])
    feed(eager, 20)
    assert not any(part.gradients.compiled for part in optimizers(eager))
    torch.testing.assert_close(parameters(traced), parameters(eager), atol=2e-5, rtol=1e-4)


def assert_same_gradients(one, other):
    """Adam's running means. The weights would not do, since Adam turns the rounding of a zero gradient into a step."""
    for ours, theirs in zip(optimizers(one), optimizers(other), strict=True):
        assert ours.steps == theirs.steps > 0
        assert (ours.moments[0] - theirs.moments[0]).norm() < 1e-3 * theirs.moments[0].norm()


@pytest.mark.parametrize("network", ["entities", "fully_connected"])
def test_attention_and_flat_images_are_traced_too(network, monkeypatch):
    feed(traced := network_trainer(network), 20)
    assert all(any(part.gradients.compiled.values()) for part in optimizers(traced))
    monkeypatch.setattr(gradients, "is_traceable", lambda network: False)
    feed(eager := network_trainer(network), 20)
    assert_same_gradients(traced, eager)


def in_parts(monkeypatch, network, settings, lanes=2):
    """Even these tiny minibatches are cut up, and with one lane into more parts than two."""
    for name in "LEAST_TRACED_PART", "LEAST_PART", "THRIFTY_PART", "LEAST_REUSE", "AMPLE_REUSE":
        monkeypatch.setattr(optimizer, name, 1)
    for name in "MOST_TRACED_PART", "MOST_PART":
        monkeypatch.setattr(optimizer, name, 10**9 if lanes == 2 else 1)
    trainer = network_trainer(network, threads=lanes, **settings)
    assert all(part.parts > 1 for part in optimizers(trainer))
    return trainer


@pytest.mark.parametrize(
    ("algorithm", "network", "lanes"),
    [
        *((algorithm, "normalized", 2) for algorithm in ALGORITHMS),
        ("sac", "memory", 2),
        ("poca", "everything", 2),
        ("ppo", "simple", 1),
    ],
)
def test_a_minibatch_in_parts_gives_the_gradient_of_the_whole(algorithm, network, lanes, monkeypatch):
    settings = ALGORITHMS[algorithm] | {"reward_signals": SIGNALS}
    settings["hyperparameters"] = settings.get("hyperparameters", {}) | {"batch_size": 21}  # The parts are unequal.
    whole, parted = network_trainer(network, **settings), in_parts(monkeypatch, network, settings, lanes)
    for trainer in whole, parted:
        feed(trainer, 16)
    assert_same_gradients(parted, whole)
    found, expected = ({tag: tally.value for tag, tally in t.stats.take().items()} for t in (parted, whole))
    assert found == pytest.approx(expected, rel=1e-3, abs=1e-4)


def test_lanes_give_the_same_weights_at_once_and_in_turn(monkeypatch):
    together, in_turn = (in_parts(monkeypatch, "everything", {}) for _ in range(2))
    in_turn.learner.cores.lanes = 1
    for trainer in together, in_turn:
        feed(trainer, 20)
    torch.testing.assert_close(parameters(together), parameters(in_turn), atol=0, rtol=0)


@pytest.mark.parametrize("goals", [2, 24], ids=["a few goals", "a goal for each row"])
def test_a_goal_generates_its_own_rows_weights(goals):
    torch.manual_seed(0)
    layer, x = HyperLayer(5, 64, 3), torch.randn(24, 5, requires_grad=True)
    goal = torch.randn(goals, 3)[torch.arange(24) % goals]
    matrices = layer.generator(layer_norm(layer.goal(goal))).view(24, 5, 64)
    plain = functional.silu(torch.stack([row @ matrix for row, matrix in zip(x, matrices, strict=True)]) + layer.bias)
    found, expected = (
        [y, *torch.autograd.grad(y.square().sum(), [x, *layer.parameters()])] for y in (layer(x, goal), plain)
    )
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("batch_size", "together"), [(64, False), (192, True)])
def test_the_group_critic_sees_every_step_each_epoch_with_mates_together_in_large_batches(batch_size, together):
    sizes = {"batch_size": batch_size, "buffer_size": 1000, "num_epoch": 1}
    trainer, rng = network_trainer("vector", trainer_type="poca", hyperparameters=sizes), np.random.default_rng(0)
    for _ in range(7):
        steps = random_steps(trainer.setup.spec, 96, rng)
        steps.group[:] += 1
        trainer.recorder.record(steps, trainer.policy.act(steps, np.zeros((96, 0), np.float32)).notes)
    trainer.recorder.link()
    chunk = trainer.recorder.take()
    batches = trainer.learner.critic_batches(chunk, chunk.segments.cut(1), [])
    assert sorted(np.concatenate([batch.rows for batch in batches])) == sorted(chunk.steps)
    assert all(np.isin(chunk["mates"][batch.rows], batch.rows).all() == together for batch in batches)
