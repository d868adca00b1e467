"""Every algorithm with every kind of network, action and reward signal."""

import numpy as np
import pytest
import torch
from shapes import CONTINUOUS, DISCRETE, HYBRID, feed, network_trainer, random_steps

from drillyard.nets import optimizer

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
    [("normalized", CONTINUOUS), ("normalized", DISCRETE), ("normalized", HYBRID), ("memory", DISCRETE)],
    ids=["continuous", "discrete", "hybrid", "padded sequences"],
)
def test_traced_updates_end_where_torchs_own_do(algorithm, network, actions, monkeypatch):
    signals = {"extrinsic": {}} if network == "memory" else SIGNALS
    traced = network_trainer(network, actions, reward_signals=signals, **ALGORITHMS[algorithm])
    feed(traced, 20)
    assert all(part.program for part in traced.learner.modules() if isinstance(part, optimizer.Optimizer))
    monkeypatch.setattr(optimizer, "SMALL_WORK", 1)
    eager = network_trainer(network, actions, reward_signals=signals, **ALGORITHMS[algorithm])
    feed(eager, 20)
    assert not any(part.program for part in eager.learner.modules() if isinstance(part, optimizer.Optimizer))
    torch.testing.assert_close(parameters(traced), parameters(eager), atol=2e-5, rtol=1e-4)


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
