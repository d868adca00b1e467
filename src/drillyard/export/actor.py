"""Exports the trainer's own actor."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from drillyard.export.contract import Proposal, export_model, verify_model
from drillyard.nets.actor import Actor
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


def export_actor(actor: Actor, seen: Sequence[Array]) -> bytes:
    """Returns the `.onnx` file, after checking it against the actor on observations that agents have sent."""
    network, obs = partial(propose, actor), [sensor[:VERIFIED_ROWS] for sensor in seen]
    model, rng = export_model(network, actor.spec, actor.memory_size), np.random.default_rng(0)
    allowed = rng.random((len(obs[0]), actor.spec.action_spec.mask_size)) < 0.8
    verify_model(model, network, actor.spec, obs, allowed, rng.uniform(-1, 1, (len(obs[0]), actor.memory_size)))
    return model
