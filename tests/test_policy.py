import numpy as np
import pytest
import torch
from shapes import network_trainer, random_steps

from drillyard import policy


@pytest.mark.parametrize("acts", [1, policy.PATIENCE])
@pytest.mark.parametrize("flat", [True, False], ids=["from the learner", "from a snapshot"])
def test_it_acts_with_the_latest_weights_and_normaliser_however_long_the_old_ones_lasted(acts, flat):
    acting, rng = network_trainer("normalized").policy, np.random.default_rng(0)
    steps, memory = random_steps(acting.actor.spec, 4, rng), np.zeros((4, 0), np.float32)
    for _ in range(2):
        if flat:
            acting.load(acting.weights.flat * 1.5)
        else:
            acting.load_state({name: weight * 1.5 for name, weight in acting.actor.named_parameters()}, strict=False)
        for _ in range(acts):
            acting.act(steps, memory)
        assert (acting.program is acting.following) == (acts < policy.PATIENCE)
        acting.actor.normalizer.update(random_steps(acting.actor.spec, 9, rng).obs)
        features, _ = acting.actor.step([torch.from_numpy(sensor) for sensor in steps.obs], torch.from_numpy(memory))
        notes = acting.act(steps, memory).notes
        log_density = acting.actor.gaussian(features).log_density(torch.from_numpy(notes["continuous"]))
        np.testing.assert_allclose(notes["log_density"], log_density, atol=1e-5)
        log_chance = acting.actor.choices(features, torch.from_numpy(steps.allowed)).log_chance
        np.testing.assert_allclose(notes["log_chance"], log_chance, atol=1e-5)
