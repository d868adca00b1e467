"""Networks start as ML-Agents' do, since configurations were tuned on that."""

import re
from math import sqrt

import pytest
from shapes import CAMERA, ENTITIES, GOAL, MEMORY, VECTOR, make_trainer

from drillyard.specs import ActionSpec, BehaviorSpec

WIDTH, UNITS = 64, 32
SPEC = BehaviorSpec((CAMERA, ENTITIES, GOAL, VECTOR), ActionSpec(20, (10, 10)))


def uniform(bound):
    return bound / sqrt(3)


def xavier(inputs, outputs):
    return uniform(sqrt(6 / (inputs + outputs)))


# The first pattern that a key matches gives its deviation, from its number of inputs.
DEVIATIONS = {
    r"convolutions": lambda n: uniform(1 / sqrt(n)),
    r"parts\.0\.dense": lambda n: 1.41 / sqrt(n),
    r"encoder\.(own|attention|parts\.1)": lambda n: sqrt(0.125 / 128),
    r"^critic\.(observing|acting|attention)": lambda n: sqrt(0.125 / WIDTH),
    r"^critic\.layers": lambda n: sqrt(0.125 / WIDTH) / sqrt(n),
    r"hyper\.generator": lambda n: uniform(1 / WIDTH),
    r"layers|hyper\.goal|_model\.0": lambda n: 1 / sqrt(n),
    r"lstm": lambda n: xavier(n, UNITS),
    r"actor\.(mean|log_std)": lambda n: 0.2 / sqrt(n),
    r"actor\.logits": lambda n: 0.1 / sqrt(n),
    r"forward_model": lambda n: xavier(n, WIDTH),
    r"inverse_model": lambda n: xavier(n, 20),
    r"^q[12]\.head": lambda n: xavier(n, 20),
    r"head": lambda n: xavier(n, 1),
}


@pytest.mark.parametrize("algorithm", ["ppo", "poca", "sac"])
def test_each_layer_starts_at_its_scale(algorithm):
    network = {"hidden_units": WIDTH, "memory": MEMORY["memory"] | {"memory_size": 2 * UNITS}}
    signals = {name: {"network_settings": {"hidden_units": WIDTH}} for name in ("extrinsic", "curiosity", "rnd")}
    learner = make_trainer(SPEC, network_settings=network, trainer_type=algorithm, reward_signals=signals).learner
    for key, tensor in learner.state_dict().items():
        if ".weight" in key:
            deviation = next(rule for pattern, rule in DEVIATIONS.items() if re.search(pattern, key))(tensor[0].numel())
            spread = float(tensor.square().mean().sqrt())
            assert spread == pytest.approx(deviation, rel=0.02 + 2.5 / sqrt(tensor.numel())), key
        elif "lstm.bias" in key:
            assert tensor.tolist() == [0] * UNITS + [1] * UNITS + [0] * 2 * UNITS, key
        elif key.endswith(("bias", "log_std", "log_alpha")):
            assert tensor.any() == ("convolutions" in key), key
