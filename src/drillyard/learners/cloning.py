"""Behavioral cloning: supervised learning of the demonstrated actions."""

from collections import defaultdict
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from drillyard.config import CloningSettings
from drillyard.experience.chunk import Chunk, Sequences
from drillyard.experience.tape import Columns, sensor_columns, sensors
from drillyard.experience.transitions import minibatch, outcomes, pick
from drillyard.graphs.program import Tensors, as_tensors
from drillyard.learners.learner import Learner, scheduled
from drillyard.nets.actor import ACTION_RANGE, Actor
from drillyard.nets.gradients import Losses
from drillyard.nets.layers import total

EPOCHS = 3
LOSS = "Losses/Pretraining Loss"


class Cloning(nn.Module):
    """Its only state is its optimiser's."""

    def __init__(self, learner: Learner, settings: CloningSettings, demos: Chunk) -> None:
        super().__init__()
        setup, actor = learner.setup, learner.actor
        self.setup, self.settings = setup, settings
        self._student = (actor,)  # In a tuple, so that it stays out of this module's state.
        self.columns = pick(outcomes(demos, setup.spec.action_spec.discrete_branches), "allowed", "sent", "one_hot")
        sequence_length = learner.sequence_length
        self.sequences = demos.segments.cut(sequence_length)
        self.batch_size = settings.batch_size or setup.settings.hyperparameters.batch_size
        self.batch_sequences = max(1, min(self.batch_size // sequence_length, len(self.sequences)))
        rows, fixed = self.batch_sequences * sequence_length, not learner.recurrent
        self.optimizer = learner.make_optimizer(
            self.loss, [learner.actor_weights], actor, rows=rows, fixed_shapes=fixed, alone=True
        )

    @staticmethod
    def of(learner: Learner) -> "Cloning | None":
        settings = learner.setup.settings.behavioral_cloning
        return Cloning(learner, settings, learner.setup.demonstrations[settings.demo_path]) if settings else None

    @property
    def actor(self) -> Actor:
        return self._student[0]

    def _batch(self, sequences: Sequences) -> Columns:
        if not self.actor.memory:
            return minibatch(self.columns, sequences)
        # As in ML-Agents, each sequence starts from nothing.
        blank = np.broadcast_to(np.float32(0), (len(self.columns["sent"]), self.actor.memory_size))
        return minibatch(self.columns | {"memory": blank}, sequences, "memory")

    def _features(self, batch: Tensors) -> Tensor:
        features: Tensor = self.actor({**batch, **sensor_columns(self.actor.normalizer(sensors(batch)))})
        return features

    def loss(self, batch: Tensors) -> Losses:
        """The squared error of a sampled action, plus the cross-entropy, each a mean over its columns."""
        features, terms = self._features(batch), []
        if gaussian := self.actor.gaussian(features):
            # Compared on the game's scale. PPO's clamp is left out, since beyond it there would be no gradient.
            sample = gaussian.sample(batch["noise"])
            error = (sample.tanh() if self.actor.squashed else sample / ACTION_RANGE) - batch["sent"]
            terms.append((error * error).mean())
        if choices := self.actor.choices(features, torch.ones_like(batch["allowed"])):  # A player can ignore masks.
            terms.append(-choices.log_probability(batch["one_hot"]).mean())
        loss = total(terms)
        return [loss], {LOSS: loss}

    def epoch(self, learning_rate: float) -> None:
        """One pass over the shuffled demonstrations, or over `samples_per_update` rows of them."""
        rng, most_batches = self.setup.rng, self.settings.samples_per_update // self.batch_size or None
        for sequences in self.setup.until_stopped(
            islice(self.sequences.shuffled(self.batch_sequences, rng), most_batches)
        ):
            self._step(sequences, learning_rate)

    def _step(self, sequences: Sequences, rate: float) -> None:
        noise = sequences.noise(self.columns["sent"].shape[1], self.setup.rng)
        self.optimizer.step(lambda part: self._batch(sequences[part]) | {"noise": noise(part)}, sequences.length, rate)

    def update(self, step: int) -> None:
        """Follows an update of the learner's own."""
        settings = self.settings
        if not settings.strength or 0 < settings.steps <= step:
            return
        start = self.setup.settings.hyperparameters.learning_rate * settings.strength
        rate = scheduled(start, 1e-10, "linear", step / settings.steps) if settings.steps else start
        for _ in range(settings.num_epoch or EPOCHS):
            self.epoch(rate)
        self.setup.report(self.optimizer.statistics())

    @torch.no_grad()
    def grade(self, episodes: Sequences) -> dict[str, Tensor]:
        """Compares the actor's noiseless actions with the demonstrated ones, over whole episodes.

        `agrees` is [steps, branches] of bool and `error` is [steps, continuous size], if there are such actions.
        """
        actor, results = self.actor, defaultdict[str, list[Tensor]](list)
        pieces, size = (episodes, 1) if actor.memory else (episodes.cut(1), self.batch_size)
        for start in range(0, len(pieces), size):
            batch = as_tensors(self._batch(pieces[start : start + size]), self.setup.device)
            features = self._features(batch)
            if gaussian := actor.gaussian(features):
                results["error"].append(actor.to_game(gaussian.mean) - batch["sent"])
            if choices := actor.choices(features, batch["allowed"]):
                chosen, shown = (
                    torch.stack([part.argmax(1) for part in both.split(actor.spec.action_spec.discrete_branches, 1)], 1)
                    for both in (choices.log_chance, batch["one_hot"])
                )
                results["agrees"].append(chosen == shown)
        return {name: torch.cat(parts) for name, parts in results.items()}
