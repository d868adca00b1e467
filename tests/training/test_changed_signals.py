"""Starting from a run that had other reward signals."""

import pytest
import torch
from runs import SAC

from drillyard.errors import RunError


def signals(*names):
    return {"reward_signals": {name: {} for name in names}, "max_steps": 100}


@pytest.mark.parametrize(("settings", "heads"), [({}, ["critic"]), (SAC, ["value", "q1"])])
def test_a_value_head_follows_its_signal(bench, settings, heads):
    bench.train(settings | signals("extrinsic", "curiosity"), run_id="first", seed=1)
    old = torch.load(bench.results / "first/Dot/checkpoint.pt", weights_only=True)["learner"]
    idle = {"hyperparameters": {"batch_size": 128, "buffer_size": 256}, "max_steps": 10}  # It ends before any update.
    bench.train(settings | signals("curiosity", "rnd") | idle, initialize_from="first", seed=2)
    new = bench.state()["learner"]
    for head in heads:
        (_, curiosity), (kept, fresh) = (weights[f"{head}.head.weight"].chunk(2) for weights in (old, new))
        assert torch.equal(kept, curiosity)
        assert not torch.allclose(fresh, curiosity, atol=0.01)


def test_a_resumed_run_keeps_its_signals(bench):
    bench.train(signals("extrinsic", "curiosity"))
    with bench.unchanged(), pytest.raises(RunError, match=r"reward signals \['extrinsic', 'curiosity'\]"):
        bench.train(signals("extrinsic"), resume=True)
