"""Exports a Stable-Baselines3 model, with its observation normaliser inside the graph."""

import copy
import os
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from drillyard.errors import ModelError
from drillyard.export.contract import Proposal
from drillyard.export.module import write_model
from drillyard.specs import ActionSpec, BehaviorSpec, ObservationSpec

CERTAINTY = 1e4  # Turns a hybrid behavior's scores into logits under which the highest score is the one drawn.


def export_sb3(
    model: Any, path: str | os.PathLike[str], *, vec_normalize: Any = None, spec: BehaviorSpec | None = None
) -> Path:
    """Writes a PPO, MaskablePPO, A2C or SAC model that was trained through an adapter as an `.onnx` file.

    The model's environment supplies `vec_normalize` and `spec`. A model loaded without one needs `vec_normalize`,
    which is False if none was used; it needs `spec` only for hybrid actions.
    """
    policy = getattr(model, "policy", None)
    on_policy = hasattr(policy, "mlp_extractor") and not hasattr(policy, "lstm_actor")
    if not on_policy and not hasattr(getattr(policy, "actor", None), "get_action_dist_params"):
        raise ModelError(
            f"export_sb3 takes a PPO, MaskablePPO, A2C or SAC model, not {type(model).__name__}. "
            "For any other, wrap its network in a torch module and use export_module."
        )
    env = model.get_env()
    if vec_normalize is None:
        if env is None:
            raise ModelError(
                "This model was loaded without its environment, so it does not say how its observations were "
                "normalised. Pass vec_normalize= the VecNormalize that it was trained with, or False if there was none."
            )
        vec_normalize = model.get_vec_normalize_env()
    elif vec_normalize is not False and not hasattr(vec_normalize, "norm_obs"):
        raise ModelError(f"vec_normalize must be a VecNormalize object or False, not {vec_normalize!r}.")
    if spec is None:
        known = env is not None and env.has_attr("behavior_spec")
        spec = env.get_attr("behavior_spec")[0] if known else _spec_of(model)
    return write_model(_Network(_on_cpu(policy), vec_normalize, spec), path, spec)


def _on_cpu(policy: Any) -> Any:
    """Returns a copy. `deepcopy` alone refuses a policy that still holds its last batch's distribution."""
    held = [vars(part).get("action_dist") for part in policy.modules()]
    attached = [t for each in held if each for t in _tensors(each) if not t.is_leaf]
    return copy.deepcopy(policy, {id(tensor): tensor.detach() for tensor in attached}).cpu().eval()


def _tensors(holder: Any) -> list[Tensor]:
    if isinstance(holder, Tensor):
        return [holder]
    parts = holder if isinstance(holder, list) else getattr(holder, "__dict__", {}).values()
    return [tensor for part in parts for tensor in _tensors(part)]


def _boxes(space: Any) -> dict[str | None, Any]:
    """An observation space's parts, in sensor order."""
    parts = getattr(space, "spaces", None)
    if parts is None:
        return {None: space}
    if not isinstance(parts, dict) or set(parts) != {f"obs_{index}" for index in range(len(parts))}:
        raise ModelError(f"The model observes {space}, which no Unity agent does. Train it through an adapter.")
    return {f"obs_{index}": parts[f"obs_{index}"] for index in range(len(parts))}


def _spec_of(model: Any) -> BehaviorSpec:
    boxes, space = _boxes(model.observation_space).values(), model.action_space
    sensors = tuple(ObservationSpec(box.shape, compressed=box.dtype == np.uint8) for box in boxes)
    return BehaviorSpec(sensors, _actions_of(space))


def _actions_of(space: Any) -> ActionSpec:
    kind = type(space).__name__
    if kind == "Box" and len(space.shape) == 1 and (space.low == -1).all() and (space.high == 1).all():
        return ActionSpec(space.shape[0])
    if kind in ("Discrete", "MultiDiscrete"):
        return ActionSpec(0, tuple(np.ravel(space.n if kind == "Discrete" else space.nvec).tolist()))
    raise ModelError(f"The model acts in {space}, which no Unity agent does. Train it through an adapter.")


class _Network:
    """Does what the adapter, `VecNormalize` and `model.predict` do between an observation and an action."""

    def __init__(self, policy: Any, vec_normalize: Any, spec: BehaviorSpec) -> None:
        self.policy, self.spec, self.boxes = policy, spec, _boxes(policy.observation_space)
        self.normalizer = vec_normalize if vec_normalize and vec_normalize.norm_obs else None
        shapes, sensors = [box.shape for box in self.boxes.values()], spec.observation_specs
        # The library takes an image with more channels than rows or columns to be channels last, and turns it.
        turned = [(s.shape[2], *s.shape[:2]) if s.compressed and len(s.shape) == 3 else s.shape for s in sensors]
        if len(shapes) != len(sensors) or any(
            shape not in (sensor.shape, other) for shape, sensor, other in zip(shapes, sensors, turned, strict=True)
        ):
            raise ModelError(
                f"The model observes {shapes}, and the behavior {[sensor.shape for sensor in sensors]}. Unity cannot "
                "run wrappers that change observations: to stack frames, use the agent's Stacked Vectors setting."
            )
        wanted = spec.action_spec
        if _actions_of(policy.action_space) != (
            ActionSpec(wanted.continuous_size + wanted.mask_size) if wanted.continuous_size else wanted
        ):
            raise ModelError(f"The model acts in {policy.action_space}, which does not fit the behavior's {wanted}.")

    def __call__(self, obs: list[Tensor], memory: Tensor) -> Proposal:
        parts = dict(zip(self.boxes, map(self._prepare, self.boxes, obs, self.spec.observation_specs), strict=True))
        mean, deviation = self._head(parts.get(None, parts))
        if deviation is None:
            return Proposal(logits=mean)
        sample = mean + deviation * torch.randn_like(mean)
        sample, mean = (x.tanh() if self.policy.squash_output else x.clamp(-1, 1) for x in (sample, mean))
        size = self.spec.action_spec.continuous_size
        scores = mean[:, size:] * CERTAINTY if self.spec.action_spec.discrete_branches else None
        return Proposal(sample[:, :size], mean[:, :size], scores)

    def _prepare(self, key: str | None, x: Tensor, sensor: ObservationSpec) -> Tensor:
        x = x * 255 if sensor.compressed else x
        if normalizer := self.normalizer:
            statistics = normalizer.obs_rms if key is None else normalizer.obs_rms.get(key)
            if statistics is not None:
                mean, deviation = statistics.mean, np.sqrt(statistics.var + normalizer.epsilon)
                if mean.shape != sensor.shape:
                    raise ModelError(f"The VecNormalize is for shape {mean.shape}, and the sensor has {sensor.shape}.")
                x = (x - torch.tensor(mean).float()) / torch.tensor(deviation).float()
                x = x.clamp(-normalizer.clip_obs, normalizer.clip_obs)
        return x if self.boxes[key].shape == sensor.shape else x.permute(0, 3, 1, 2)

    def _head(self, obs: Any) -> tuple[Tensor, Tensor | None]:
        """Returns the Gaussian's mean and deviation, or the logits and None."""
        from stable_baselines3.common.policies import BaseModel

        policy = self.policy
        if hasattr(policy, "mlp_extractor"):
            latent = policy.mlp_extractor.forward_actor(
                BaseModel.extract_features(policy, obs, policy.pi_features_extractor)
            )
            mean, log_std, distribution = (
                policy.action_net(latent),
                getattr(policy, "log_std", None),
                policy.action_dist,
            )
        else:
            mean, log_std, extras = policy.actor.get_action_dist_params(obs)
            latent, distribution = extras.get("latent_sde"), policy.actor.action_dist
        if log_std is None:
            return mean, None
        if not hasattr(distribution, "get_std"):
            return mean, log_std.exp()
        # State-dependent exploration has this spread at any one step. Unity draws its noise afresh at each.
        return mean, ((latent * latent) @ distribution.get_std(log_std) ** 2 + distribution.epsilon).sqrt()
