"""GAIL (Ho and Ermon 2016), with VAIL (Peng et al. 2019): a reward for being mistaken for the demonstrations."""

import numpy as np
import torch
from torch import Tensor, nn

from drillyard.config import GailSettings
from drillyard.experience.chunk import Chunk
from drillyard.experience.tape import Columns, sensors
from drillyard.experience.transitions import outcomes
from drillyard.graphs.program import Tensors
from drillyard.nets.body import Body
from drillyard.nets.gradients import Losses
from drillyard.nets.layers import join, linear, xavier
from drillyard.rewards.signal import RewardSignal
from drillyard.specs import BehaviorSpec
from drillyard.steps import Array

EPSILON = 1e-7
PENALTY_WEIGHT = 10
CODE_SIZE, KL_TARGET, BETA_RATE = 128, 0.5, 0.0005  # VAIL's


class Gail(RewardSignal):
    reads = ("sent", "one_hot", "done")  # Actions are compared on the game's scale, which is the demonstrations'.
    outlives_episode = False
    beta: Tensor

    def __init__(self, spec: BehaviorSpec, settings: GailSettings, demonstrations: Chunk) -> None:
        super().__init__(spec, settings)
        self.expert, self.expert_steps = (
            outcomes(demonstrations, spec.action_spec.discrete_branches),
            demonstrations.steps,
        )
        self.normalizer.update(sensors(self.expert), self.expert_steps)
        self.use_actions = settings.use_actions
        extra = spec.action_spec.continuous_size + spec.action_spec.mask_size + 1
        self.body = Body(spec.observation_specs, settings.network_settings, extra * self.use_actions)
        self.code = linear(self.body.size, CODE_SIZE, gain=0.1) if settings.use_vail else None
        self.code_scale = nn.Parameter(torch.ones(CODE_SIZE)) if settings.use_vail else None
        self.head = xavier(CODE_SIZE if settings.use_vail else self.body.size, 1, gain=0.2)
        self.register_buffer("beta", torch.tensor(0.0))

    def observe(self, columns: Columns, rows: Array) -> None:
        """Does nothing: the demonstrations alone set this normaliser."""

    def training_inputs(self, columns: Columns, rows: Array, rng: np.random.Generator) -> Columns:
        batch, expert = self.inputs(columns, rows), self.inputs(self.expert, rng.choice(self.expert_steps, len(rows)))
        shapes = [sensor.shape for sensor in sensors(batch)]
        if self.use_actions:
            shapes.append((len(rows), batch["sent"].shape[1] + batch["one_hot"].shape[1] + 1))
        batch |= {f"expert_{name}": column for name, column in expert.items()}
        batch |= {f"blend_{index}": rng.random(shape, np.float32) for index, shape in enumerate(shapes)}
        if self.code:
            batch |= {f"noise_{index}": rng.standard_normal((len(rows), CODE_SIZE), np.float32) for index in range(3)}
        return batch

    def _evidence(self, batch: Tensors, prefix: str = "") -> list[Tensor]:
        """The discriminator's inputs: each observation as floats, and then the action if it is used."""
        evidence = [obs / 255 if obs.dtype == torch.uint8 else obs for obs in sensors(batch, f"{prefix}obs_")]
        if self.use_actions:
            action = [batch[prefix + name] for name in ("sent", "one_hot") if batch[prefix + name].shape[1]]
            evidence.append(join([*action, batch[f"{prefix}done"].unsqueeze(1)]))
        return evidence

    def _judge(self, evidence: list[Tensor], noise: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """Returns the chance that each row is the expert's, and the features or VAIL's mean code."""
        count = len(evidence) - self.use_actions
        features = self.body(self.normalizer(evidence[:count]), *evidence[count:])
        features = self.code(features) if self.code else features
        sample = features if noise is None or self.code_scale is None else features + self.code_scale * noise
        return self.head(sample).sigmoid().squeeze(1), features

    def reward(self, batch: Tensors) -> Tensor:
        return -(1 - self._judge(self._evidence(batch))[0] * (1 - EPSILON)).log()

    def loss(self, batch: Tensors) -> Losses:
        ours, theirs = self._evidence(batch), self._evidence(batch, "expert_")
        policy, policy_code = self._judge(ours, batch.get("noise_0"))
        expert, expert_code = self._judge(theirs, batch.get("noise_1"))
        confusion = -((expert + EPSILON).log() + (1 - policy + EPSILON).log()).mean()

        # The slope is measured over every input together (Gulrajani et al. 2017).
        blends = zip(ours, theirs, sensors(batch, "blend_"), strict=True)
        between = [(a + blend * (b - a)).requires_grad_() for a, b, blend in blends]
        slopes = torch.autograd.grad(self._judge(between, batch.get("noise_2"))[0].sum(), between, create_graph=True)
        slope = join([part.flatten(1) for part in slopes])
        excess = ((slope * slope).sum(1) + EPSILON).sqrt() - 1
        penalty = PENALTY_WEIGHT * (excess * excess).mean()

        loss = confusion + penalty
        statistics = {
            "Losses/GAIL Loss": confusion,
            "Policy/GAIL Policy Estimate": policy.mean(),
            "Policy/GAIL Expert Estimate": expert.mean(),
            "Policy/GAIL Grad Mag Loss": penalty,
        }
        if self.code_scale is not None:
            variance = self.code_scale * self.code_scale
            spread = 0.5 * (expert_code * expert_code + policy_code * policy_code)
            divergence = (spread + variance - variance.log() - 1).sum(1).mean()
            loss = loss + self.beta * (divergence - KL_TARGET)
            statistics |= {"Losses/GAIL KL Loss": divergence, "Policy/GAIL Beta": self.beta}
        return [loss], statistics

    def updated(self, statistics: dict[str, float]) -> None:
        if self.code:
            self.beta.add_(BETA_RATE * (statistics["Losses/GAIL KL Loss"] - KL_TARGET)).clamp_(min=0)
