"""--initialize-from for a game whose sensors or actions have changed."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from runs import scene
from shapes import CAMERA, ENTITIES, GOAL, HYBRID, MEMORY, feed, make_trainer, random_steps

import drillyard
from drillyard.config import plugins
from drillyard.errors import RunError
from drillyard.experience.tape import sensor_columns
from drillyard.export.actor import propose
from drillyard.specs import ActionSpec, BehaviorSpec, ObservationSpec
from drillyard.steps import as_floats
from drillyard.training.loading.changes import Change
from drillyard.training.loading.restore import restore
from drillyard.training.saving.checkpoints import Checkpoint, plain_spec

ROWS = 12
MORE = ActionSpec(3, (4, 2, 3))
OLD_CHOICES = [0, 1, 2, 4, 5]  # where HYBRID's are among MORE's


def vector(size, frames=1):
    return ObservationSpec(
        (size * frames,), name=f"StackingSensor_size{frames}_" * (frames > 1) + f"VectorSensor_size{size}"
    )


RAYS, SPEED = ObservationSpec((4,), name="Rays"), ObservationSpec((4,), name="Speed")
GRID = ObservationSpec((2, 5, 5), name="grid")
ALL = np.s_[:]
# name: network_settings, the old sensors, the new ones, and for each old one where it is among the new
CHANGES = {
    "longer": ({}, [vector(3)], [vector(5)], [(0, np.s_[:3])]),
    "stacked, longer": ({}, [vector(2, 3)], [vector(3, 3)], [(0, [0, 1, 3, 4, 6, 7])]),
    "newly stacked, so reordered": ({}, [SPEED, vector(2)], [vector(2, 2), SPEED], [(1, ALL), (0, [2, 3])]),
    "a twin in front": (MEMORY, [SPEED], [RAYS, SPEED], [(1, ALL)]),
    "a camera and a first list": ({}, [RAYS], [CAMERA, ENTITIES, RAYS], [(2, ALL)]),
    "wider entities": ({}, [ENTITIES], [RAYS, replace(ENTITIES, shape=(4, 5))], [(1, np.s_[:, :3])]),
    "a list and a longer vector": ({}, [ENTITIES, vector(2)], [vector(3), ENTITIES], [(1, ALL), (0, np.s_[:2])]),
    "a channel": ({"vis_encode_type": "match3"}, [GRID], [replace(GRID, shape=(3, 5, 5))], [(0, np.s_[:2])]),
    "a flat channel": (
        {"vis_encode_type": "fully_connected"},
        [GRID],
        [replace(GRID, shape=(3, 5, 5))],
        [(0, np.s_[:2])],
    ),
    "a first goal": ({}, [RAYS], [GOAL, RAYS], [(1, ALL)]),
    "a longer goal": ({"num_layers": 1}, [GOAL, RAYS], [replace(GOAL, shape=(4,)), RAYS], [(0, np.s_[:3]), (1, ALL)]),
}


def trainer_for(sensors, actions, network=(), **behavior):
    network = {"normalize": True, "hidden_units": 8, **dict(network)}
    return make_trainer(BehaviorSpec(tuple(sensors), actions), network_settings=network, **behavior)


def checkpoint_of(trainer):
    """Its weights are shaken, so that none of them is still what a new network would have."""
    torch.manual_seed(0)
    for key, tensor in trainer.learner.state_dict().items():
        if tensor.is_floating_point() and "optimizer" not in key:
            tensor += 0.3 * torch.rand_like(tensor) - 0.1
    trainer.adopt_loaded_weights()
    described = {
        "spec": plain_spec(trainer.setup.spec),
        "network_settings": trainer.settings.network_settings.model_dump(),
    }
    return Checkpoint(Path("old.pt"), {"format": 1, "returns": [], **trainer.state_dict(), **described})


def transplanted(name, before=HYBRID, after=MORE, **behavior):
    """Returns both trainers, and the same situations as each of them sees them."""
    network, old_sensors, new_sensors, where = CHANGES[name]
    old, new = (
        trainer_for(old_sensors, before, network, **behavior),
        trainer_for(new_sensors, after, network, seed=1, **behavior),
    )
    restore(new, checkpoint_of(old), resume=False)
    obs = [
        torch.tensor(as_floats(sensor)) for sensor in random_steps(new.setup.spec, ROWS, np.random.default_rng(0)).obs
    ]
    return old, new, [obs[index][:, *np.index_exp[part]] for index, part in where], obs


def proposal(trainer, obs):
    return propose(trainer.policy.actor, obs, torch.full((ROWS, trainer.policy.memory_size), 0.5))


def batch(trainer, obs):
    memory = torch.full((ROWS, trainer.policy.memory_size), 0.5)
    return sensor_columns(trainer.learner.actor.normalizer(obs)) | {"memory": memory, "critic_memory": memory}


def close(found, expected):
    torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("name", CHANGES)
def test_the_actor_and_the_critic_give_what_they_gave(name, caplog):
    old, new, old_obs, obs = transplanted(name)
    before, now = proposal(old, old_obs), proposal(new, obs)
    close(now.deterministic_continuous, torch.nn.functional.pad(before.deterministic_continuous, (0, 1)))
    close(now.logits[:, OLD_CHOICES], before.logits)
    close(now.memory, before.memory)
    assert now.logits[:, :4].softmax(1)[:, 3].max() < 0.02
    assert now.logits[:, 6:].softmax(1)[:, 0].min() > 0.98
    close(new.learner.critic(batch(new, obs)), old.learner.critic(batch(old, old_obs)))
    assert "afresh" not in caplog.text


def test_a_shared_critic_is_kept():
    old, new, old_obs, obs = transplanted("a twin in front", hyperparameters={"shared_critic": True})
    close(new.learner.critic(batch(new, obs)), old.learner.critic(batch(old, old_obs)))


def test_sacs_critics_give_what_they_gave():
    old, new, old_obs, obs = transplanted("a twin in front", trainer_type="sac")
    action, before, now = torch.rand(ROWS, 3), batch(old, old_obs), batch(new, obs)
    close(new.learner.q2(now, action)[0][..., OLD_CHOICES], old.learner.q2(before, action[:, :2])[0])
    close(new.learner.target(now), old.learner.target(before))
    close(new.learner.log_alpha[:3], old.learner.log_alpha)


def test_pocas_critic_gives_what_it_gave():
    old, new, old_obs, obs = transplanted("stacked, longer", trainer_type="poca")
    action, group = torch.rand(ROWS, 12), {"present": torch.ones(4, 3), "members": torch.arange(24).view(4, 2, 3)}
    before = old.learner.critic(batch(old, old_obs) | group | {"action": action[:, [0, 1, 3, 4, 5, 7, 8]]})
    close(new.learner.critic(batch(new, obs) | group | {"action": action}), before)


@pytest.mark.parametrize(
    ("trainer_type", "before", "after"),
    [("ppo", ActionSpec(0, (3,)), ActionSpec(1)), ("sac", ActionSpec(2), HYBRID), ("sac", HYBRID, ActionSpec(0, (2,)))],
)
def test_a_kind_of_action_can_come_or_go_and_the_new_inputs_are_learned(trainer_type, before, after, caplog):
    _, new, _, _ = transplanted("longer", before, after, trainer_type=trainer_type)
    added = new.learner.actor.body.layers[0].weight[:, 3:]
    assert not added.any()
    feed(new, 16)
    assert added.all()
    assert "afresh" not in caplog.text


def test_a_new_entry_is_normalised_at_once_and_the_old_ones_stay():
    old, new = trainer_for([vector(1)], HYBRID), trainer_for([vector(2)], HYBRID)
    old.learner.actor.normalizer.update([np.zeros((100_000, 1), np.float32)])
    restore(new, checkpoint_of(old), resume=False)
    scale = new.policy.actor.normalizer.scales[0]
    scale.update(np.full((99, 2), 50, np.float32))
    assert scale.mean.tolist() == pytest.approx([0.1, 49.5], abs=0.2)


def test_what_was_kept_is_said():
    old = BehaviorSpec((RAYS, GRID, vector(3)), HYBRID)
    assert Change(old, BehaviorSpec((CAMERA, RAYS, vector(5)), ActionSpec(1, (4, 2)))).describe() == [
        "camera [3, 36, 40]: new, and has no effect yet.",
        "Rays [4]: 4 kept.",
        "VectorSensor_size5 [5]: 3 kept, 2 new, from VectorSensor_size3 [3].",
        "grid [2, 5, 5]: dropped, so the policy may act differently.",
        "Continuous actions: 1 kept, 1 dropped.",
        "Branches [4, 2]: 5 kept, 1 new.",
    ]


def test_a_plug_in_encoder_is_kept_unless_its_own_sensor_changes(monkeypatch, caplog):
    monkeypatch.setitem(plugins._registered["encoders"], "dense", lambda sensor, _: torch.nn.Linear(sensor.shape[0], 3))
    network, rays = {"encoders": {"all_vectors": "dense"}}, torch.rand(ROWS, 4)
    old, new = trainer_for([RAYS], HYBRID, network), trainer_for([vector(2), RAYS], HYBRID, network)
    restore(new, checkpoint_of(old), resume=False)
    close(proposal(new, [torch.rand(ROWS, 2), rays]).logits, proposal(old, [rays]).logits)
    restore(trainer_for([vector(3), RAYS], HYBRID, network), checkpoint_of(new), resume=False)
    assert "VectorSensor_size2 [2]: dropped" in caplog.text
    with pytest.raises(RunError, match="network_settings that it was trained with"):
        restore(trainer_for([vector(2), RAYS], HYBRID), checkpoint_of(old), resume=False)


def test_a_removed_sensor_counts_as_its_mean():
    old, new = trainer_for([RAYS, SPEED], HYBRID), trainer_for([SPEED], HYBRID)
    restore(new, checkpoint_of(old), resume=False)
    speed, usual = torch.rand(ROWS, 4), old.policy.actor.normalizer.scales[0].mean.expand(ROWS, 4)
    close(proposal(new, [speed]).logits, proposal(old, [usual, speed]).logits)


def test_resume_takes_a_new_name_but_not_a_new_order():
    saved = checkpoint_of(trainer_for([RAYS, SPEED], HYBRID))
    restore(trainer_for([replace(RAYS, name="Eyes"), SPEED], HYBRID), saved, resume=True)
    with pytest.raises(RunError, match=r"\['Rays', 'Speed'\].*\['Speed', 'Whiskers'\].*--initialize-from"):
        restore(trainer_for([SPEED, replace(RAYS, name="Whiskers")], HYBRID), saved, resume=True)


@pytest.mark.parametrize("network", [{"hidden_units": 12}, {"num_layers": 3}, {"normalize": False}], ids=str)
def test_another_network_is_still_refused(network):
    saved = checkpoint_of(trainer_for([vector(2)], HYBRID))
    with pytest.raises(RunError, match="network_settings that it was trained with"):
        restore(trainer_for([vector(3)], MORE, network), saved, resume=False)


def test_an_agent_given_one_more_sensor_and_action_keeps_its_score_at_step_0(bench, caplog):
    settings = {"hyperparameters": {"learning_rate": 0.02}, "max_steps": 4000, "summary_freq": 4000}
    trained = bench.train(settings, env=scene("pointing"), seed=1)
    once = {"max_steps": 1, "hyperparameters": {"buffer_size": 10_000}}  # It ends before any update.
    kept = bench.train(once, env=scene("pointing_more"), run_id="kept", initialize_from="ppo", seed=1)
    fresh = bench.train(once, env=scene("pointing_more"), run_id="fresh", seed=1)
    before, after, untrained = (
        drillyard.evaluate(run.folder, env=scene(name), episodes=200, seed=2).behaviors["Pointer"].mean_return
        for run, name in [(trained, "pointing"), (kept, "pointing_more"), (fresh, "pointing_more")]
    )
    assert before > 0.9 and untrained < 0.5
    assert after == pytest.approx(before, abs=0.03)
    assert "Noise [2]: new" in caplog.text
