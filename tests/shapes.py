"""Behaviors of every shape, and trainers fed with random steps of them."""

import numpy as np

from drillyard.config import load_settings
from drillyard.inference import Memories
from drillyard.nets.optimizer import Optimizer
from drillyard.specs import ActionSpec, BehaviorSpec, ObservationSpec, ObservationType
from drillyard.steps import Steps
from drillyard.training.build import Builder
from drillyard.training.scale.devices import named_devices

VECTOR = ObservationSpec((5,), name="vector")
GOAL = ObservationSpec((3,), observation_type=ObservationType.GOAL_SIGNAL, name="goal")
ENTITIES = ObservationSpec((4, 3), name="entities")
CAMERA = ObservationSpec((3, 36, 40), name="camera", compressed=True)
GRID = ObservationSpec((2, 20, 21), name="grid")
CONTINUOUS, DISCRETE, HYBRID = ActionSpec(2), ActionSpec(0, (3, 2)), ActionSpec(2, (3, 2))
MEMORY = {"memory": {"sequence_length": 4, "memory_size": 8}}

# name: sensors, network_settings
NETWORKS = {
    "vector": ([VECTOR], {}),
    "normalized": ([VECTOR, VECTOR], {"normalize": True}),
    **{
        kind: ([CAMERA, VECTOR], {"vis_encode_type": kind})
        for kind in ("simple", "nature_cnn", "resnet", "match3", "fully_connected")
    },
    "float grid": ([GRID], {}),
    "entities": ([ENTITIES, VECTOR, ObservationSpec((2, 5))], {}),
    "entities alone": ([ENTITIES], {}),
    "goal": ([GOAL, VECTOR], {}),
    "goal, one layer": ([GOAL, VECTOR], {"num_layers": 1}),
    "goal as input": ([GOAL, VECTOR], {"goal_conditioning_type": "none"}),
    "memory": ([VECTOR], MEMORY),
    "everything": ([CAMERA, ENTITIES, GOAL, VECTOR], {"normalize": True, **MEMORY}),
}


def random_steps(spec, count, rng, ended=None):
    obs = []
    for sensor in spec.observation_specs:
        shape = (count, *sensor.shape)
        values = rng.integers(0, 256, shape) if sensor.compressed else rng.normal(0.5, 1, shape)
        if len(sensor.shape) == 2:
            values *= rng.random((*shape[:2], 1)) < 0.6
        obs.append(values.astype(sensor.dtype))
    allowed = rng.random((count, spec.action_spec.mask_size)) < 0.7
    allowed[:, np.cumsum(spec.action_spec.discrete_branches, dtype=int) - 1] = True
    ended = np.zeros(count, bool) if ended is None else ended
    reward, group_reward = rng.normal(size=(2, count)).astype(np.float32)
    agent = np.arange(count)
    return Steps(agent, tuple(obs), reward, ended, ended & (rng.random(count) < 0.3), allowed, agent // 3, group_reward)


def make_trainer(
    spec, seed=0, hyperparameters=(), network_settings=(), devices="cpu", bfloat16=False, threads=1, **behavior
):
    behavior = {
        "trainer_type": "ppo",
        "hyperparameters": {"batch_size": 16, "buffer_size": 48, **dict(hyperparameters)},
        "network_settings": {"hidden_units": 16, **dict(network_settings)},
        "time_horizon": 6,
        **behavior,
    }
    settings = load_settings({"behaviors": {"Test": behavior}}).behavior("Test")
    seen = random_steps(spec, 6, np.random.default_rng(seed)).obs
    return Builder(seed, named_devices(devices), threads=threads, bfloat16=bfloat16).trainer(
        "Test", spec, settings, seen
    )


def network_trainer(name, actions=HYBRID, **behavior):
    sensors, network = NETWORKS[name]
    return make_trainer(BehaviorSpec(tuple(sensors), actions), network_settings=network, **behavior)


def feed(trainer, exchanges, seed=0, agents=6):
    """Plays random exchanges, learning from them as a run would."""
    rng, memories = np.random.default_rng(seed), Memories(trainer.policy.memory_size)
    for _ in range(exchanges):
        steps = random_steps(trainer.setup.spec, agents, rng, rng.random(agents) < 0.15)
        trainer.recorder.record(steps, memories.act(trainer.policy, steps).notes)
        trainer.advance()
    trainer.learner.finish()


def optimizers(trainer):
    return [part for part in trainer.learner.modules() if isinstance(part, Optimizer)]
