"""Puts a checkpoint into a trainer, or says why it does not fit."""

import logging
from typing import Any

import numpy as np
from torch import Tensor

from drillyard.errors import RunError
from drillyard.specs import ActionSpec, BehaviorSpec, ObservationSpec, ObservationType
from drillyard.training.checkpoints import Checkpoint
from drillyard.training.mlagents import imported_weights
from drillyard.training.trainer import Trainer

logger = logging.getLogger(__name__)


OPTIONAL_PARTS = "cloning", "pace", "value_scale"  # A resumed run may turn these on.


def plain_spec(spec: BehaviorSpec) -> dict[str, Any]:
    sensors = [
        {"shape": [*map(int, s.shape)], "type": s.observation_type.value, "name": s.name}
        for s in spec.observation_specs
    ]
    branches = [*map(int, spec.action_spec.discrete_branches)]
    return {"sensors": sensors, "continuous": int(spec.action_spec.continuous_size), "branches": branches}


def saved_spec(plain: dict[str, Any]) -> BehaviorSpec:
    sensors = (ObservationSpec(tuple(s["shape"]), (), ObservationType(s["type"]), s["name"]) for s in plain["sensors"])
    return BehaviorSpec(tuple(sensors), ActionSpec(plain["continuous"], tuple(plain["branches"])))


def shape_of(spec: BehaviorSpec) -> str:
    shapes, actions = [list(sensor.shape) for sensor in spec.observation_specs], spec.action_spec
    branches = list(actions.discrete_branches)
    return f"observations {shapes}, {actions.continuous_size} continuous actions and branches {branches}"


def _part(key: str) -> str:
    words = key.split(".")
    return words[1] if words[0] == "rewards" else words[0]


def _difference(key: str, saved: dict[str, Tensor], own: dict[str, Tensor]) -> str:
    there, here = (list(tensors[key].shape) if key in tensors else "absent" for tensors in (saved, own))
    return f"{key} is {there} there and {here} here"


def restore(trainer: Trainer, checkpoint: Checkpoint, *, resume: bool) -> None:
    """The actor must fit exactly. So must the critics of a resumed run; a new run can start those afresh."""
    misfit = f"The checkpoint {checkpoint.path} does not fit {trainer.name}:"
    own = trainer.learner.state_dict()
    if checkpoint.from_mlagents:
        saved = imported_weights(checkpoint, trainer.learner, misfit)
    else:
        saved = checkpoint.state["learner"]
        if (old := shape_of(saved_spec(checkpoint.state["spec"]))) != (new := shape_of(trainer.setup.spec)):
            raise RunError(f"{misfit} it has {old}, and the game has {new}. Undo the change, or start a new run.")

    fitting = {key for key in own.keys() & saved.keys() if own[key].shape == saved[key].shape}
    differing = sorted((own.keys() | saved.keys()) - fitting)
    if key := next((key for key in differing if _part(key) == "actor"), None):
        raise RunError(
            f"{misfit} {_difference(key, saved, own)}. Use the sensors, actions and network_settings that it was "
            "trained with (see its configuration.yaml), or start a new run."
        )
    added = [key for key in differing if key in own and _part(key) not in OPTIONAL_PARTS and "optimizer" not in key]
    if trainer.inference:
        added = []
    if resume and added:
        raise RunError(
            f"{misfit} {_difference(added[0], saved, own)}. Use the trainer_type and reward_signals that it was "
            "trained with, or start a new run from its policy with --initialize-from."
        )
    if added:
        logger.warning("%s starts afresh in parts of: %s.", trainer.name, ", ".join(sorted(set(map(_part, added)))))
    stale = {key.rpartition(".")[0] for key in differing if "optimizer" in key}
    trainer.learner.load_state_dict({k: saved[k] for k in fitting if k.rpartition(".")[0] not in stale}, strict=False)
    # With shared_critic the critic's body is the actor's, so the actor's weights must be the last to arrive.
    trainer.learner.load_state_dict({key: saved[key] for key in fitting if _part(key) == "actor"}, strict=False)
    trainer.adopt_loaded_weights()
    if resume:
        trainer.step = checkpoint.state["step"]
        trainer.recent_returns = np.array([] if trainer.inference else checkpoint.state.get("returns", []))
        for rng, state in zip((trainer.rng, trainer.setup.rng), checkpoint.state.get("random", ()), strict=False):
            rng.bit_generator.state = state
    how = f"goes on at step {trainer.step}" if resume else "starts"
    logger.info("%s %s from %s.", trainer.name, how, checkpoint.path)
