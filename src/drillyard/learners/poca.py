"""MA-POCA (Cohen et al. 2022): PPO with a critic that sees the whole group, and a counterfactual baseline."""

from typing import ClassVar

import numpy as np
import torch

from drillyard.experience.chunk import Chunk, Sequences
from drillyard.experience.tape import NULL_ROW, Columns
from drillyard.graphs.program import Tensors
from drillyard.learners.ppo import Ppo
from drillyard.nets.critics import GroupCritic
from drillyard.nets.gradients import Losses

FEWEST_MOMENTS = 64  # in a batch of the critic's, so that its gradient stays an average over many situations


class Poca(Ppo):
    TRAINER_TYPES = ("poca",)
    ESTIMATES: ClassVar = [*Ppo.ESTIMATES, (0.25, "Losses/Baseline Loss", "Policy/{} Baseline Estimate")]
    CRITIC_READS: ClassVar = ["target", "baseline"]
    critic: GroupCritic

    def make_critic(self) -> GroupCritic:
        return GroupCritic(self.setup.spec, self.setup.settings.network_settings, len(self.rewards))

    def critic_loss(self, batch: Tensors) -> Losses:
        """The baseline gains nothing by moving more than epsilon from its old estimate, as in ML-Agents."""
        (value, baseline), target, old = self.critic(batch).unbind(1), batch["target"], batch["baseline"]
        clipped = baseline.clamp(old - batch["epsilon"], old + batch["epsilon"])
        worse = torch.where((clipped - target).abs() > (baseline - target).abs(), clipped, baseline)
        return self._regress(torch.stack([value, worse], 1), batch)

    def outcomes(self, chunk: Chunk) -> Columns:
        columns = super().outcomes(chunk)
        columns["extrinsic"] += chunk["mates_reward"]
        # An agent that leaves early is bootstrapped from its mates' prospects, and so shares in what they earn later.
        columns["done"] *= ~np.roll(chunk["outlived"], -1)
        return columns

    def targets(self, chunk: Chunk, raw: Columns) -> Columns:
        self.critic.most_agents.clamp_(min=1 + int((chunk["mates"] != NULL_ROW).sum(1).max()))
        return super().targets(chunk, raw)

    def critic_batches(self, chunk: Chunk, sequences: Sequences, actors: list[Sequences]) -> list[Sequences]:
        """Deals mates' steps of one moment into the same batch, where the critic encodes each member only once.

        ML-Agents shuffles them apart, and so encodes a whole group for every row.
        """
        mates = chunk["mates"][sequences.start]
        moment = np.where(mates == NULL_ROW, len(chunk["mates"]), mates).min(1, initial=len(chunk["mates"]))
        order = np.argsort(moment := np.minimum(moment, sequences.start), kind="stable")
        place = np.arange(len(order))
        rank = place - np.searchsorted(moment[order], moment[order])
        cluster = np.empty_like(place)
        cluster[order] = place - rank % max(1, self.batch_sequences // FEWEST_MOMENTS)
        return self.epochs(sequences, cluster)
