"""Puts a checkpoint into a trainer, or says why it does not fit."""

import logging
import re
from typing import Any

import numpy as np
import torch
from torch import Tensor

from drillyard.config import NetworkSettings
from drillyard.errors import RunError
from drillyard.nets.custom import CustomEncoder
from drillyard.specs import ActionSpec, BehaviorSpec, ObservationSpec, ObservationType
from drillyard.training.changes import Change
from drillyard.training.checkpoints import Checkpoint
from drillyard.training.mlagents import imported_weights
from drillyard.training.trainer import Trainer
from drillyard.training.transplant import transplant

logger = logging.getLogger(__name__)


OPTIONAL_PARTS = "cloning", "growth", "pace", "value_scale"  # A resumed run may turn these on.
BY_SIGNAL = re.compile(r"(critic|value|target|q1|q2)\.head\.|value_scale\.(mean|deviation)")  # Rows, signal by signal.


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


def _carried_over(
    trainer: Trainer, checkpoint: Checkpoint, saved: dict[str, Tensor], change: Change
) -> dict[str, Tensor]:
    network = NetworkSettings(
        **checkpoint.state.get("network_settings", trainer.settings.network_settings.model_dump())
    )
    try:
        return transplant(saved, network, change, trainer.learner)
    except (LookupError, TypeError, RuntimeError) as error:
        raise RunError(
            f"The checkpoint {checkpoint.path} does not fit {trainer.name}. {_advice(checkpoint)}"
        ) from error


def _by_name(saved: dict[str, Tensor], own: dict[str, Tensor], old: list[str], new: list[str]) -> dict[str, Tensor]:
    """Gives each reward signal the value head that was its own, and a new signal a fresh one."""
    heads = {}
    for key in filter(BY_SIGNAL.match, saved.keys() & own.keys()):
        before, fresh = saved[key].chunk(len(old)), own[key].cpu().chunk(len(new))
        if before[0].shape == fresh[0].shape:
            kept = dict(zip(new, fresh, strict=True)) | dict(zip(old, before, strict=True))
            heads[key] = torch.cat([kept[name] for name in new])
    return saved | heads


def _advice(checkpoint: Checkpoint) -> str:
    advice = "Use the network_settings that it was trained with (see its configuration.yaml), or start a new run."
    if checkpoint.from_mlagents:
        advice += (
            " If the sensors have changed: ML-Agents does not save their names, so first --resume the run for a moment "
            "in the game as it was, and then --initialize-from it."
        )
    return advice


def restore(trainer: Trainer, checkpoint: Checkpoint, *, resume: bool) -> None:
    """A resumed run must fit exactly. A new one may have other sensors and actions, and start its critics afresh."""
    misfit = f"The checkpoint {checkpoint.path} does not fit {trainer.name}:"
    own = trainer.learner.state_dict()
    if checkpoint.from_mlagents:
        saved, spec = imported_weights(checkpoint, trainer.learner, misfit)
    else:
        saved, spec = checkpoint.state["learner"], saved_spec(checkpoint.state["spec"])
    rigid = [
        index for index, part in enumerate(trainer.learner.actor.body.encoder.parts) if isinstance(part, CustomEncoder)
    ]
    if change := Change(spec, trainer.setup.spec, rigid):
        if resume:
            old, new = shape_of(spec), shape_of(trainer.setup.spec)
            if old == new:
                old, new = (f"the sensors {[s.name for s in one.observation_specs]}" for one in (spec, change.new))
            raise RunError(
                f"{misfit} it has {old}, and the game has {new}. Undo the change, or keep what it has learned: use "
                "--initialize-from with this run's id in place of --resume, and a new --run-id."
            )
        saved = _carried_over(trainer, checkpoint, saved, change)
    signals = list(trainer.learner.rewards.settings)
    former = checkpoint.state.get("signals", signals)  # ML-Agents' heads have been picked by name already.
    if former != signals and not trainer.inference:
        if resume:
            raise RunError(
                f"{misfit} it has the reward signals {former}, and the settings have {signals}. Undo the change, or "
                "start a new run from its policy with --initialize-from."
            )
        saved = _by_name(saved, own, former, signals)

    fitting = {key for key in own.keys() & saved.keys() if own[key].shape == saved[key].shape}
    differing = sorted((own.keys() | saved.keys()) - fitting)
    if key := next((key for key in differing if _part(key) == "actor"), None):
        raise RunError(f"{misfit} {_difference(key, saved, own)}. {_advice(checkpoint)}")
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
        if not checkpoint.from_mlagents:
            trainer.standing.load_state_dict(checkpoint.state["standing"])
    how = f"goes on at step {trainer.step}" if resume else "starts"
    logger.info("%s %s from %s.", trainer.name, how, checkpoint.path)
    if change:  # As a warning, it also reaches a Python caller who has not set up logging.
        logger.warning("%s", "\n  ".join([f"{trainer.name} has changed since then:", *change.describe()]))
