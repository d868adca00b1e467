"""Exports the trainer's own actor."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor

from drillyard.config import NetworkSettings
from drillyard.export.contract import Proposal, export_model, verify_model
from drillyard.export.value import ValueOutput, under
from drillyard.nets.actor import Actor
from drillyard.specs import BehaviorSpec
from drillyard.steps import Array

VERIFIED_ROWS = 32


def propose(actor: Actor, obs: list[Tensor], memory: Tensor) -> Proposal:
    features, memory = actor.step(obs, memory)
    gaussian = actor.gaussian(features)
    return Proposal(
        actor.to_game(gaussian.sample(torch.randn_like(gaussian.mean))) if gaussian else None,
        actor.to_game(gaussian.mean) if gaussian else None,
        actor.logits(features) if actor.logits else None,
        memory if actor.memory else None,
    )


def export_actor(actor: Actor, seen: Sequence[Array], value: ValueOutput | None = None) -> bytes:
    """Returns the `.onnx` file, after checking it against the actor on observations that agents have sent."""

    def network(obs: list[Tensor], memory: Tensor) -> Proposal:
        return propose(actor, obs, memory)._replace(value=value(obs, memory) if value else None)

    obs = [sensor[:VERIFIED_ROWS] for sensor in seen]
    model, rng = export_model(network, actor.spec, actor.memory_size), np.random.default_rng(0)
    allowed = rng.random((len(obs[0]), actor.spec.action_spec.mask_size)) < 0.8
    verify_model(model, network, actor.spec, obs, allowed, rng.uniform(-1, 1, (len(obs[0]), actor.memory_size)))
    return model


def export_weights(
    spec: BehaviorSpec,
    settings: NetworkSettings,
    weights: Mapping[str, Tensor],
    seen: Sequence[Array],
    *,
    squashed: bool,
    strength: float | None,
) -> bytes:
    """The same from a learner's `state_dict`. With the extrinsic signal's `strength`, it has the value output."""
    with torch.random.fork_rng([]):
        actor = Actor(spec, settings, squashed=squashed).eval()
    actor.load_state_dict(under("actor.", weights))
    return export_actor(actor, seen, ValueOutput(spec, settings, weights, strength) if strength else None)
