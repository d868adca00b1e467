"""Soft actor-critic (Haarnoja et al. 2018), in ML-Agents' form: twin Qs, a V and a target V, and discrete branches."""

import copy
import math
from functools import partial

import torch
from torch import Tensor, nn

from drillyard.config import SacHyperparameters
from drillyard.experience.chunk import Chunk, Sequences
from drillyard.experience.replay import Replay
from drillyard.experience.tape import Columns, sensor_columns, sensors
from drillyard.experience.transitions import minibatch, next_observations, outcomes, pick
from drillyard.graphs.program import Tensors
from drillyard.learners.cloning import Cloning
from drillyard.learners.learner import Learner, Setup, learning_rate
from drillyard.learners.resident import Mirror
from drillyard.learners.values import Appraiser
from drillyard.nets.critics import ActionCritic, ValueCritic
from drillyard.nets.distributions import Choices, log_tanh_slope
from drillyard.nets.gradients import Losses
from drillyard.nets.layers import total
from drillyard.nets.optimizer import Weights, row_mean
from drillyard.steps import Array

BRANCH_ENTROPY_SHARE = 0.2  # A branch aims for this share of the most entropy that it could have.


def half_squared_error(estimate: Tensor, target: Tensor, batch: Tensors) -> Tensor:
    error = estimate - target.detach()
    return 0.5 * row_mean(error * error, batch)


class Sac(Learner):
    TRAINER_TYPES = ("sac",)
    branch_entropy: Tensor

    def __init__(self, setup: Setup) -> None:
        super().__init__(setup, squashed=True)
        assert isinstance(setup.settings.hyperparameters, SacHyperparameters)
        self.hyperparameters = chosen = setup.settings.hyperparameters
        self.actions, network, signals = setup.spec.action_spec, setup.settings.network_settings, len(self.rewards)
        self.q1, self.q2 = ActionCritic(setup.spec, network, signals), ActionCritic(setup.spec, network, signals)
        self.value = ValueCritic(setup.spec, network, signals)
        self.target = copy.deepcopy(self.value).requires_grad_(False)
        # One entropy coefficient for all the continuous actions, and then one for each branch.
        log_alpha = math.log(chosen.init_entcoef) if chosen.init_entcoef else -1e9  # No step of Adam's moves that.
        self.log_alpha = nn.Parameter(torch.full((1 + self.actions.discrete_size,), log_alpha))
        entropy = BRANCH_ENTROPY_SHARE * torch.tensor(self.actions.discrete_branches, dtype=torch.float32).log()
        self.register_buffer("branch_entropy", entropy, persistent=False)
        for part in self.q1, self.q2, self.value, self.target:
            part.to(setup.device)
        self.log_alpha.data, self.branch_entropy = self.log_alpha.data.to(setup.device), entropy.to(setup.device)

        critics = Weights([*self.value.parameters(), *self.q1.parameters(), *self.q2.parameters(), self.log_alpha])
        self.target_weights = Weights(self.target.parameters()).flat
        self.value_weights = critics.flat[: len(self.target_weights)]
        networks = nn.ModuleList([self.actor, self.q1, self.q2, self.value, self.target])
        networks.log_alpha = self.log_alpha
        self.optimizer = self.make_optimizer(self.loss, [self.actor_weights, critics], networks, alone=True)
        self.appraise = Appraiser(self.value, setup.device, self.cores)
        self.cloning = Cloning.of(self)
        self.replay = Replay(chosen.buffer_size, self.sequence_length, setup.settings.time_horizon)
        self.mirror = Mirror(self.replay.tape, setup.device)
        self.memories = ["memory", "critic_memory"] * self.recurrent
        self.updates_owed = self.reward_updates_owed = 0.0

    def replay_bytes(self) -> int:
        """The memory that a full replay takes, when episodes are no shorter than `time_horizon`."""
        floats = self.actions.continuous_size + self.actions.mask_size + 2 * self.actor.memory_size + 2
        observed = sum(math.prod(s.shape) * s.dtype().itemsize for s in self.setup.spec.observation_specs)
        return self.replay.tape.capacity * (observed + 4 * floats + self.actions.mask_size + 16 // self.sequence_length)

    def loss(self, raw: Tensors) -> Losses:
        """Returns the actor's loss, and the sum of those of the critics and the entropy coefficients."""
        batch = {**raw, **sensor_columns(self.actor.normalizer(sensors(raw)))}
        ahead = {**raw, **sensor_columns(self.actor.normalizer(sensors(raw, "next_obs_")))}
        if self.recurrent:
            ahead["critic_memory"] = raw["next_critic_memory"]
        mean, branches = partial(row_mean, batch=batch), max(self.actions.discrete_size, 1)
        features, alpha = self.actor(batch), self.log_alpha.detach().exp()
        gaussian, choices = self.actor.gaussian(features), self.actor.choices(features, batch["allowed"])
        sample = gaussian.sample(batch["noise"]) if gaussian else None
        (q1, fresh1), (q2, fresh2) = (self._judge(q, batch, sample, choices) for q in (self.q1, self.q2))

        # As in ML-Agents, the actor follows Q1 alone, sums it over branches, and counts it once per kind of action.
        actor = -(bool(gaussian) + bool(choices)) * branches * mean(fresh1)
        soft_value, coefficients, entropies, statistics = torch.minimum(fresh1, fresh2), [], [], {}
        if gaussian and sample is not None:
            log_pi = (gaussian.log_density_of_noise(batch["noise"]) - log_tanh_slope(sample)).sum(1, keepdim=True)
            actor, soft_value = actor + mean(alpha[:1] * log_pi), soft_value - alpha[:1] * log_pi
            coefficients.append(-mean(self.log_alpha[:1] * (log_pi.detach() - self.actions.continuous_size)))
            entropies.append(mean(gaussian.entropies()))
            statistics["Policy/Continuous Entropy Coeff"] = alpha[0]
        if choices:
            entropy = choices.entropies()
            bonus = (alpha[1:] * entropy).sum(1, keepdim=True)
            actor, soft_value = actor - mean(bonus), soft_value + bonus / branches
            coefficients.append(mean(self.log_alpha[1:] * (entropy.detach() - self.branch_entropy)))
            entropies.append(mean(entropy.sum(1)))
            statistics["Policy/Discrete Entropy Coeff"] = alpha[1:].mean()

        value = self.value(batch).squeeze(1)
        backup = batch["reward"] + batch["discount"] * self.target(ahead).squeeze(1)
        errors = {
            "Losses/Value Loss": half_squared_error(value, soft_value, batch),
            "Losses/Q1 Loss": half_squared_error(q1, backup, batch),
            "Losses/Q2 Loss": half_squared_error(q2, backup, batch),
        }
        statistics |= {f"Policy/{title} Value": mean(value[:, i]) for i, title in enumerate(self.rewards.titles)}
        statistics |= {"Losses/Policy Loss": actor, "Policy/Entropy": total(entropies), **errors}
        return [actor, total([*errors.values(), *coefficients])], statistics

    def _judge(self, q: ActionCritic, batch: Tensors, sample: Tensor | None, choices: Choices | None) -> list[Tensor]:
        """Returns [rows, signals] for the action that was taken, and for the one that the actor would take now."""
        taken, fresh = q(batch) * 2 if sample is None else q(batch, batch["sent"], sample.tanh())
        if not choices:
            return [taken.squeeze(2), fresh.squeeze(2)]
        # Over discrete choices the expectation is exact. A row's Q is the mean over its branches.
        weighed = taken * batch["one_hot"].unsqueeze(1), fresh * choices.log_chance.exp().unsqueeze(1)
        return [values.sum(2) / self.actions.discrete_size for values in weighed]

    def batch(self, sequences: Sequences, noise: Array) -> Columns:
        """Rewards are worked out now, so that old steps are judged by the present reward networks."""
        columns, rows = self.replay.columns, sequences.rows
        near = self.mirror.columns
        batch = minibatch(near, sequences, *self.memories) | next_observations(near, rows)
        batch["reward"] = self.rewards.evaluate(self._for_rewards(columns), rows)
        batch["discount"] = self.rewards.discount(batch["done"])
        batch["noise"] = noise
        if self.recurrent:
            batch["next_critic_memory"] = columns["critic_memory"][sequences.start + 1]
        return batch

    def _update(self, rate: float) -> None:
        sequences = self.shaped(self.replay.sample(self.batch_sequences, self.setup.rng), self.optimizer)
        noise = sequences.noise(self.actions.continuous_size, self.setup.rng)
        self.optimizer.step(lambda part: self.batch(sequences[part], noise(part)), sequences.length, rate)
        self.target_weights.lerp_(self.value_weights, self.hyperparameters.tau)

    @staticmethod
    def _for_rewards(columns: Columns) -> Columns:
        return columns | {"continuous": columns["sent"]}

    def store(self, chunk: Chunk) -> None:
        columns = outcomes(chunk, self.actions.discrete_branches)
        self.rewards.receive(chunk, columns)
        if self.recurrent:
            columns |= self.appraise(chunk, self.actor.normalizer.apply_to(columns))[1]
        self.replay.add(
            pick(columns, "allowed", "sent", "one_hot", "extrinsic", "done", *self.memories), chunk.segments
        )
        self.mirror.follow(int(chunk.final[-1]))

    def learn(self, chunk: Chunk, step: int) -> None:
        setup, chosen = self.setup, self.hyperparameters
        self.store(chunk)
        counted = max(0, min(len(chunk.steps), step - chosen.buffer_init_steps))
        self.updates_owed += counted / chosen.steps_per_update
        self.reward_updates_owed += counted / chosen.reward_signal_steps_per_update * bool(self.rewards.learned)
        if self.replay.steps < min(chosen.batch_size, chosen.buffer_size // 2):
            return
        rate = learning_rate(setup.settings, step)
        while self.updates_owed >= 1 and not setup.stopping.is_set():
            self.updates_owed -= 1
            self._update(rate)
            if self.cloning:
                self.cloning.update(step)
        while self.reward_updates_owed >= 1 and not setup.stopping.is_set():
            self.reward_updates_owed -= 1
            rows = self.replay.sample(self.batch_sequences, setup.rng).rows
            for statistics in self.rewards.update(self._for_rewards(self.replay.columns), rows, setup.rng):
                setup.report(statistics)
        setup.report({"Policy/Learning Rate": rate, **self.optimizer.statistics()})
