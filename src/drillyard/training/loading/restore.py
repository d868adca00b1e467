"""Puts a checkpoint into a trainer, or says why it does not fit."""

import logging
import re

import numpy as np
import torch
from torch import Tensor

from drillyard.config import NetworkSettings
from drillyard.errors import RunError
from drillyard.nets.custom import CustomEncoder
from drillyard.specs import BehaviorSpec
from drillyard.training.loading.changes import Change
from drillyard.training.loading.mlagents import imported_weights
from drillyard.training.loading.transplant import transplant
from drillyard.training.saving.checkpoints import Checkpoint, saved_spec
from drillyard.training.trainer import Trainer

logger = logging.getLogger(__name__)

OPTIONAL_PARTS = "cloning", "growth", "pace", "value_scale"  # A resumed run may turn these on.
BY_SIGNAL = re.compile(r"(critic|value|target|q1|q2)\.head\.|value_scale\.(mean|deviation)")  # Rows, signal by signal.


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


def _misfit(trainer: Trainer, checkpoint: Checkpoint, problem: str) -> RunError:
    return RunError(f"The checkpoint {checkpoint.path} does not fit {trainer.name}: {problem}")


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


def _change(trainer: Trainer, old: BehaviorSpec) -> Change:
    parts = trainer.learner.actor.body.encoder.parts
    return Change(old, trainer.setup.spec, [i for i, part in enumerate(parts) if isinstance(part, CustomEncoder)])


def _for_the_game(
    trainer: Trainer, checkpoint: Checkpoint, saved: dict[str, Tensor], change: Change, *, resume: bool
) -> dict[str, Tensor]:
    """Returns the saved weights, moved to where the changed sensors and actions need them."""
    if resume:
        old, new = shape_of(change.old), shape_of(change.new)
        if old == new:
            old, new = (f"the sensors {[s.name for s in one.observation_specs]}" for one in (change.old, change.new))
        problem = (
            f"it has {old}, and the game has {new}. Undo the change, or keep what it has learned: use "
            "--initialize-from with this run's id in place of --resume, and a new --run-id."
        )
        raise _misfit(trainer, checkpoint, problem)
    network = checkpoint.state.get("network_settings", trainer.settings.network_settings.model_dump())
    try:
        return transplant(saved, NetworkSettings(**network), change, trainer.learner)
    except (LookupError, TypeError, RuntimeError) as error:
        raise _misfit(trainer, checkpoint, f"its network is another. {_advice(checkpoint)}") from error


def _for_the_signals(
    trainer: Trainer, checkpoint: Checkpoint, saved: dict[str, Tensor], *, resume: bool
) -> dict[str, Tensor]:
    signals = list(trainer.learner.rewards.settings)
    former = checkpoint.state.get("signals", signals)  # ML-Agents' heads have been picked by name already.
    if former == signals or trainer.inference:
        return saved
    if resume:
        problem = (
            f"it has the reward signals {former}, and the settings have {signals}. Undo the change, or "
            "start a new run from its policy with --initialize-from."
        )
        raise _misfit(trainer, checkpoint, problem)
    return _by_name(saved, trainer.learner.state_dict(), former, signals)


def _load_weights(trainer: Trainer, checkpoint: Checkpoint, saved: dict[str, Tensor], *, resume: bool) -> None:
    """The actor must always fit. The other parts must in a resumed run, and otherwise start afresh."""
    own = trainer.learner.state_dict()
    fitting = {key for key in own.keys() & saved.keys() if own[key].shape == saved[key].shape}
    differing = sorted((own.keys() | saved.keys()) - fitting)
    if key := next((key for key in differing if _part(key) == "actor"), None):
        raise _misfit(trainer, checkpoint, f"{_difference(key, saved, own)}. {_advice(checkpoint)}")
    added = [key for key in differing if key in own and _part(key) not in OPTIONAL_PARTS and "optimizer" not in key]
    if added and not trainer.inference:
        if resume:
            problem = (
                f"{_difference(added[0], saved, own)}. Use the trainer_type and reward_signals that it was "
                "trained with, or start a new run from its policy with --initialize-from."
            )
            raise _misfit(trainer, checkpoint, problem)
        logger.warning("%s starts afresh in parts of: %s.", trainer.name, ", ".join(sorted(set(map(_part, added)))))
    stale = {key.rpartition(".")[0] for key in differing if "optimizer" in key}
    trainer.learner.load_state_dict({k: saved[k] for k in fitting if k.rpartition(".")[0] not in stale}, strict=False)
    # With shared_critic the critic's body is the actor's, so the actor's weights must be the last to arrive.
    trainer.learner.load_state_dict({key: saved[key] for key in fitting if _part(key) == "actor"}, strict=False)
    trainer.adopt_loaded_weights()


def _load_progress(trainer: Trainer, checkpoint: Checkpoint) -> None:
    trainer.step = checkpoint.state["step"]
    if not checkpoint.from_mlagents:
        trainer.recent_returns = np.array([] if trainer.inference else checkpoint.state["returns"])
        trainer.rng.bit_generator.state, trainer.setup.rng.bit_generator.state = checkpoint.state["random"]
        trainer.standing.load_state_dict(checkpoint.state["standing"])


def restore(trainer: Trainer, checkpoint: Checkpoint, *, resume: bool) -> None:
    """A resumed run must fit exactly. A new one may have other sensors and actions, and start its critics afresh."""
    if checkpoint.from_mlagents:
        saved, spec = imported_weights(checkpoint, trainer.learner)
    else:
        saved, spec = checkpoint.state["learner"], saved_spec(checkpoint.state["spec"])
    if change := _change(trainer, spec):
        saved = _for_the_game(trainer, checkpoint, saved, change, resume=resume)
    saved = _for_the_signals(trainer, checkpoint, saved, resume=resume)
    _load_weights(trainer, checkpoint, saved, resume=resume)
    if resume:
        _load_progress(trainer, checkpoint)
    how = f"goes on at step {trainer.step}" if resume else "starts"
    logger.info("%s %s from %s.", trainer.name, how, checkpoint.path)
    if change:  # As a warning, it also reaches a Python caller who has not set up logging.
        logger.warning("%s", "\n  ".join([f"{trainer.name} has changed since then:", *change.describe()]))
