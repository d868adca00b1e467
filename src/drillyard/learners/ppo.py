"""Proximal policy optimisation (Schulman et al. 2017).

Unless the critic shares the actor's body, the two have no weights in common, and Adam treats each weight by itself.
So they can learn apart with the same result, and the critic does so in the background: nothing reads it until the
next chunk.
"""

from collections.abc import Callable
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from drillyard.config import OnPolicyHyperparameters
from drillyard.experience.chunk import Chunk, Sequences
from drillyard.experience.returns import lambda_returns
from drillyard.experience.tape import Columns
from drillyard.experience.transitions import minibatch, outcomes, pick
from drillyard.graphs.program import Tensors
from drillyard.learners.cloning import Cloning
from drillyard.learners.learner import Learner, Setup, fork, learning_rate, scheduled
from drillyard.learners.resident import resident
from drillyard.learners.tuning import KL, Growth, Pace, ValueScale, divergence
from drillyard.learners.values import Appraiser
from drillyard.nets.critics import Critic, ValueCritic
from drillyard.nets.gradients import Losses
from drillyard.nets.layers import join, total
from drillyard.nets.optimizer import Optimizer, Weights, row_mean
from drillyard.steps import Array

POLICY_LOSS = "Losses/Policy Loss"


def clipped_objective(log_ratio: Tensor, advantage: Tensor, epsilon: Tensor) -> Tensor:
    """min(r A, clamp(r, 1 - epsilon, 1 + epsilon) A), which is min(r A, A + epsilon |A|)."""
    gain, cap = log_ratio.exp() * advantage, advantage + epsilon * advantage.abs()
    return torch.where(gain < cap, gain, cap)


class Ppo(Learner):
    TRAINER_TYPES: ClassVar[tuple[str, ...]] = ("ppo", "auto")
    # For each of the critic's estimates: the weight and tag of its loss, and the tag of its mean.
    ESTIMATES: ClassVar = [(0.5, "Losses/Value Loss", "Policy/{} Value Estimate")]
    CRITIC_READS: ClassVar = ["target"]  # besides the critic's own inputs

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup)
        assert isinstance(setup.settings.hyperparameters, OnPolicyHyperparameters)
        self.hyperparameters = setup.settings.hyperparameters
        self.critic = self.make_critic().to(setup.device)
        self.appraise = Appraiser(self.critic, setup.device, self.cores)
        self.shared = self.hyperparameters.shared_critic and isinstance(self.critic, ValueCritic)
        if self.shared:
            self.actor_weights = Weights([*self.actor.parameters(), *self.critic.parameters()])
        else:
            weights, fixed = Weights(self.critic.parameters()), isinstance(self.critic, ValueCritic)
            self.critic_optimizer = self.make_optimizer(self.critic_loss, [weights], self.critic, fixed_shapes=fixed)
        network = nn.ModuleList([self.actor, *[self.critic] * self.shared])
        self.actor_optimizer = self.make_optimizer(self.actor_loss, [self.actor_weights], network)
        self.value_scale = ValueScale(self.critic.head) if self.hyperparameters.normalize_values else None
        share = self.hyperparameters.buffer_growth
        self.growth = Growth(self.hyperparameters.buffer_size, share) if share else None
        self.pace = Pace(target_kl) if (target_kl := self.hyperparameters.target_kl) else None
        self.cloning = Cloning.of(self)

    def chunk_rows(self, step: int) -> int:
        return self.growth.rows(step) if self.growth else self.hyperparameters.buffer_size

    def make_critic(self) -> Critic:
        shared = (self.actor.body, self.actor.memory) if self.hyperparameters.shared_critic else None
        return ValueCritic(self.setup.spec, self.setup.settings.network_settings, len(self.rewards), shared)

    def actor_loss(self, batch: Tensors) -> Losses:
        features = self.actor(batch)
        log_ratios, entropies = [], []
        if gaussian := self.actor.gaussian(features):
            log_ratios.append(gaussian.log_density(batch["continuous"]) - batch["log_density"])
            entropies.append(row_mean(gaussian.entropies(), batch))
        if choices := self.actor.choices(features, batch.get("allowed")):
            log_ratios.append(choices.log_probability(batch["one_hot"]) - batch["log_probability"])
            entropies.append(row_mean(choices.entropies().sum(1), batch))
        # ML-Agents clips each action dimension separately, and existing configs are tuned to that.
        policy = -row_mean(clipped_objective(join(log_ratios), batch["advantage"], batch["epsilon"]), batch)
        entropy = total(entropies)
        loss = policy - batch["beta"] * entropy
        statistics = {POLICY_LOSS: policy, "Policy/Entropy": entropy}
        if self.pace:
            statistics[KL] = row_mean(divergence(join(log_ratios)), batch)
        if self.shared:
            (value,), errors = self._regress(self.critic.read(features.unsqueeze(1), batch), batch)
            return [loss + value], {**statistics, **errors}
        return [loss], statistics

    def critic_loss(self, batch: Tensors) -> Losses:
        return self._regress(self.critic(batch), batch)

    def _regress(self, estimates: Tensor, batch: Tensors) -> Losses:
        # ML-Agents means to clip this error but does not, and existing configs are tuned to that.
        error = estimates - batch["target"].unsqueeze(1)
        squares = (error * error).split(1, 1) if len(self.ESTIMATES) > 1 else [error * error]
        errors = {tag: row_mean(square, batch) for (_, tag, _), square in zip(self.ESTIMATES, squares, strict=True)}
        return [total([weight * errors[tag] for weight, tag, _ in self.ESTIMATES])], errors

    def outcomes(self, chunk: Chunk) -> Columns:
        return outcomes(chunk, self.setup.spec.action_spec.discrete_branches)

    def targets(self, chunk: Chunk, raw: Columns) -> Columns:
        """Returns the columns that the losses read, with the observations normalised once for all epochs."""
        columns = self.actor.normalizer.apply_to(raw)
        steps = chunk.steps
        reward, discount = self.rewards.receive(chunk, raw), self.rewards.discount(raw["done"][steps])
        endings = chunk.final[~self.rewards.discount(raw["done"][chunk.final - 1]).any(1)]
        estimates, memories = self.appraise(chunk, columns, unneeded=endings)
        estimates = self.value_scale.to_returns(estimates) if self.value_scale else estimates
        if self.pace:
            self.pace.observe(reward, discount)
        if self.growth:
            self.growth.observe(reward, discount)
        target = np.zeros_like(estimates[:, 0])
        target[steps] = lambda_returns(chunk, reward, estimates[:, 0], discount, self.hyperparameters.lambd)
        advantage = (target - estimates[:, -1]).mean(1, keepdims=True)
        advantage = (advantage - advantage[steps].mean()) / (advantage[steps].std() + np.float32(1e-10))
        if "log_chance" in raw:
            columns["log_probability"] = np.einsum("ij,jk", raw["log_chance"] * raw["one_hot"], self.actor.branch.cpu())
        for (_, _, tag), means in zip(self.ESTIMATES, estimates[steps].mean(0), strict=True):
            self.setup.report({tag.format(title): mean for title, mean in zip(self.rewards.titles, means, strict=True)})
        returns = {"target": target, "baseline": estimates[:, -1].copy()}
        if self.value_scale:
            self.value_scale.update(target[steps])
            returns = {name: self.value_scale.to_units(column) for name, column in returns.items()}
        return columns | memories | returns | {"advantage": advantage}

    def learn(self, chunk: Chunk, step: int) -> None:
        self.finish()
        setup, chosen, progress = self.setup, self.hyperparameters, step / self.setup.settings.max_steps
        rate = learning_rate(setup.settings, step)
        beta = scheduled(chosen.beta, 1e-5, chosen.beta_schedule, progress)
        epsilon = scheduled(chosen.epsilon, 0.1, chosen.epsilon_schedule, progress)
        constants = {"beta": np.array(beta, np.float32), "epsilon": np.array(epsilon, np.float32)}

        raw = self.outcomes(chunk)
        columns = self.targets(chunk, raw)
        columns |= resident(pick(columns), setup.device)
        sequences = chunk.segments.cut(self.sequence_length)
        batches = self.epochs(sequences)
        critic_batches = self.critic_batches(chunk, sequences, batches)
        rest = partial(self._train_the_rest, columns, raw, critic_batches, rate, constants, fork(setup.rng))
        # The game waits only for the actor, which goes first if both it and the critic can use two lanes. A crew must
        # keep to one order.
        in_halves = self.actor_optimizer.parts > 1 and (self.shared or self.critic_optimizer.parts > 1)
        if not in_halves and not self.crew:
            self.cores.start(rest)
        actor_rate = rate * float(self.pace.factor) if self.pace else rate
        self._train_actor(columns, batches, actor_rate, constants)
        statistics = self.actor_optimizer.statistics(absolute=[POLICY_LOSS])
        setup.report({"Policy/Learning Rate": actor_rate, "Policy/Beta": beta, "Policy/Epsilon": epsilon, **statistics})
        if self.pace and statistics:
            self.pace.update(statistics[KL], rate / chosen.learning_rate)
        if self.cloning:
            self.cloning.update(step)
        if not self.cores.job:
            self.cores.start(rest)

    def epochs(self, sequences: Sequences, cluster: Array | None = None) -> list[Sequences]:
        shuffled = partial(sequences.shuffled, self.batch_sequences, self.setup.rng, cluster)
        return [batch for _ in range(self.hyperparameters.num_epoch) for batch in shuffled()]

    def critic_batches(self, chunk: Chunk, sequences: Sequences, actors: list[Sequences]) -> list[Sequences]:
        return actors

    def _train_actor(self, columns: Columns, batches: list[Sequences], rate: float, constants: Columns) -> None:
        memories = ["memory"] * self.recurrent
        actions = ["continuous", "log_density"] if self.actor.mean else []
        actions += ["allowed", "one_hot", "log_probability"] if self.actor.logits else []
        used = resident(pick(columns, "advantage", *actions, *["target"] * self.shared, *memories), self.setup.device)
        for sequences in self.setup.until_stopped(batches):
            self._step(self.actor_optimizer, lambda part: minibatch(used, part, *memories) | constants, sequences, rate)

    def _step(
        self, optimizer: Optimizer, gather: Callable[[Sequences], Columns], sequences: Sequences, rate: float
    ) -> None:
        shaped = self.shaped(sequences, optimizer)
        optimizer.step(lambda part: gather(shaped[part]), sequences.length, rate)

    def _train_the_rest(
        self,
        columns: Columns,
        raw: Columns,
        batches: list[Sequences],
        rate: float,
        constants: Columns,
        rng: np.random.Generator,
    ) -> list[dict[str, float]]:
        """Trains the critic and the reward signals, and returns their statistics."""
        memories, statistics = ["critic_memory"] * self.recurrent, []
        own = resident({name: columns[name] for name in (*self.CRITIC_READS, *memories)}, self.setup.device)

        def gather(part: Sequences) -> Columns:
            return self.critic.inputs(columns, part.rows) | minibatch(own, part, *memories) | constants

        for sequences in self.setup.until_stopped(batches):
            if not self.shared:
                self._step(self.critic_optimizer, gather, sequences, rate)
            statistics += self.rewards.update(raw, sequences.rows, rng)
        return statistics if self.shared else [*statistics, self.critic_optimizer.statistics()]

    def finish(self) -> None:
        """The background's statistics are reported only now, and not whenever it happens to be done."""
        for statistics in self.cores.wait() or ():
            self.setup.report(statistics)
