"""Proximal policy optimisation (Schulman et al. 2017).

Unless the critic shares the actor's body, the two have no weights in common, and Adam treats each weight by itself.
So they can learn apart with the same result, and the critic does so in the background: nothing reads it until the
next chunk.
"""

from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from drillyard.config import OnPolicyHyperparameters
from drillyard.experience.chunk import Chunk, Sequences
from drillyard.experience.returns import lambda_returns
from drillyard.experience.tape import Columns
from drillyard.experience.transitions import minibatch, outcomes, pick
from drillyard.graphs.program import Tensors
from drillyard.learners.cloning import Cloning
from drillyard.learners.cores import plan, use_threads, useful_threads
from drillyard.learners.learner import Learner, Setup, fork, learning_rate, scheduled
from drillyard.learners.resident import resident
from drillyard.learners.tuning import KL, Growth, Pace, ValueScale, divergence
from drillyard.learners.values import Appraiser
from drillyard.nets.critics import Critic, ValueCritic
from drillyard.nets.layers import join, total
from drillyard.nets.optimizer import Losses, Optimizer, Weights, row_mean
from drillyard.steps import Array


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
        self.appraise = Appraiser(self.critic, setup.device)
        self.shared = self.hyperparameters.shared_critic and isinstance(self.critic, ValueCritic)
        fixed = self.traceable
        if self.shared:
            self.actor_weights = Weights([*self.actor.parameters(), *self.critic.parameters()])
            self.actor_optimizer = Optimizer(self.actor_loss, [self.actor_weights], self, fixed_shapes=fixed)
        else:
            self.actor_optimizer = Optimizer(self.actor_loss, [self.actor_weights], self.actor, fixed_shapes=fixed)
            fixed &= isinstance(self.critic, ValueCritic)
            weights = Weights(self.critic.parameters())
            self.critic_optimizer = Optimizer(self.critic_loss, [weights], self.critic, fixed_shapes=fixed)
        self.value_scale = ValueScale(self.critic.head) if self.hyperparameters.normalize_values else None
        share = self.hyperparameters.buffer_growth
        self.growth = Growth(self.hyperparameters.buffer_size, share) if share else None
        self.pace = Pace(target_kl) if (target_kl := self.hyperparameters.target_kl) else None
        self.cloning = Cloning.of(setup, self.actor, self.actor_weights)
        self.background = ThreadPoolExecutor(1, "critic")
        self.job: Future[None] | None = None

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
        statistics = {"Losses/Policy Loss": policy.abs(), "Policy/Entropy": entropy}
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
        estimates, memories = self.appraise(chunk, columns)
        estimates, steps = self.value_scale.to_returns(estimates) if self.value_scale else estimates, chunk.steps
        reward, discount = self.rewards.receive(chunk, raw), self.rewards.discount(raw["done"][steps])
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

        work = chosen.batch_size * self.actor_optimizer.row_work
        use_threads(useful_threads(work, setup.threads))
        raw = self.outcomes(chunk)
        columns = self.targets(chunk, raw)
        actor_rate = rate * float(self.pace.factor) if self.pace else rate
        setup.report({"Policy/Learning Rate": actor_rate, "Policy/Beta": beta, "Policy/Epsilon": epsilon})
        columns["epsilon"] = np.full_like(columns["target"], epsilon)
        columns |= resident(pick(columns), setup.device)
        sequences = chunk.segments.cut(self.sequence_length)
        batches, cores = self.epochs(sequences), plan(work, setup.threads, shared=self.shared)
        critic_batches = self.critic_batches(chunk, sequences, batches)
        rest = partial(self._train_the_rest, columns, raw, critic_batches, rate, fork(setup.rng), cores.critic)
        # A crew must take its steps in one order.
        self.job = self.background.submit(rest) if cores.side_by_side and not self.crew else None
        use_threads(cores.actor)
        constants = {"beta": np.array(beta, np.float32), "epsilon": np.array(epsilon, np.float32)}
        self._train_actor(columns, batches, actor_rate, constants)
        setup.report(statistics := self.actor_optimizer.statistics())
        if self.pace and statistics:
            self.pace.update(statistics[KL], rate / chosen.learning_rate)
        if self.cloning:
            self.cloning.update(step)
        self.job = self.job or self.background.submit(rest)

    def epochs(self, sequences: Sequences, cluster: Array | None = None) -> list[Sequences]:
        shuffled = partial(sequences.shuffled, self.batch_sequences, self.setup.rng, cluster)
        return [batch for _ in range(self.hyperparameters.num_epoch) for batch in shuffled()]

    def critic_batches(self, chunk: Chunk, sequences: Sequences, actors: list[Sequences]) -> list[Sequences]:
        return actors

    def _train_actor(
        self, columns: Columns, batches: list[Sequences], rate: float, constants: dict[str, Array]
    ) -> None:
        memories = ["memory"] * self.recurrent
        actions = ["continuous", "log_density"] if self.actor.mean else []
        actions += ["allowed", "one_hot", "log_probability"] if self.actor.logits else []
        used = resident(pick(columns, "advantage", *actions, *["target"] * self.shared, *memories), self.setup.device)
        for sequences in batches:
            if self.setup.stopping.is_set():
                break
            self.actor_optimizer.step(
                minibatch(used, self.shaped(sequences, self.actor_optimizer), *memories) | constants, rate
            )

    def _train_the_rest(
        self,
        columns: Columns,
        raw: Columns,
        batches: list[Sequences],
        rate: float,
        rng: np.random.Generator,
        threads: int,
    ) -> None:
        use_threads(threads)
        memories = ["critic_memory"] * self.recurrent
        own = resident({name: columns[name] for name in (*self.CRITIC_READS, *memories)}, self.setup.device)
        for sequences in batches:
            if self.setup.stopping.is_set():
                break
            if not self.shared:
                shaped = self.shaped(sequences, self.critic_optimizer)
                self.critic_optimizer.step(
                    self.critic.inputs(columns, shaped.rows) | minibatch(own, shaped, *memories), rate
                )
            self.rewards.update(raw, sequences.rows, rng)
        if not self.shared:
            self.setup.report(self.critic_optimizer.statistics())

    def finish(self) -> None:
        if job := self.job:
            self.job = None  # A failure is raised once, so that the save which follows can succeed.
            job.result()

    def close(self) -> None:
        self.background.shutdown()
