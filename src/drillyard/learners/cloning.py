"""Behavioral cloning: supervised learning of the demonstrated actions."""

from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn

from drillyard.config import CloningSettings
from drillyard.experience.chunk import Chunk, Sequences
from drillyard.experience.tape import Columns, sensor_columns, sensors
from drillyard.experience.transitions import minibatch, outcomes, pick
from drillyard.graphs.program import Tensors, as_tensors
from drillyard.learners.learner import Setup, scheduled
from drillyard.nets.actor import ACTION_RANGE, Actor
from drillyard.nets.optimizer import Losses, Optimizer, Weights

EPOCHS = 3


class Cloning(nn.Module):
    def __init__(self, setup: Setup, settings: CloningSettings, actor: Actor, weights: Weights, demos: Chunk) -> None:
        super().__init__()
        self.setup, self.settings = setup, settings
        self.student = (actor,)  # In a tuple, so that it stays out of this module's state.
        self.columns = pick(outcomes(demos, setup.spec.action_spec.discrete_branches), "allowed", "sent", "one_hot")
        memory = setup.settings.network_settings.memory
        self.sequence_length = memory.sequence_length if memory else 1
        self.sequences = demos.segments.cut(self.sequence_length)
        self.batch_size = settings.batch_size or setup.settings.hyperparameters.batch_size
        self.optimizer = Optimizer(self.loss, [weights], actor, fixed_shapes=not memory)

    @staticmethod
    def of(setup: Setup, actor: Actor, weights: Weights) -> "Cloning | None":
        settings = setup.settings.behavioral_cloning
        return settings and Cloning(setup, settings, actor, weights, setup.demonstrations[settings.demo_path])

    def batch(self, sequences: Sequences) -> Columns:
        (actor,) = self.student
        batch = minibatch(self.columns, sequences) if not actor.memory else self._recurrent_batch(sequences)
        return batch | {"noise": self.setup.rng.standard_normal(batch["sent"].shape, np.float32)}

    def _recurrent_batch(self, sequences: Sequences) -> Columns:
        blank = np.broadcast_to(np.float32(0), (len(self.columns["sent"]), self.student[0].memory_size))
        return minibatch(self.columns | {"memory": blank}, sequences, "memory")

    def _features(self, batch: Tensors) -> Tensor:
        (actor,) = self.student
        features: Tensor = actor({**batch, **sensor_columns(actor.normalizer(sensors(batch)))})
        return features

    def loss(self, batch: Tensors) -> Losses:
        (actor,), features, terms = self.student, self._features(batch), []
        if gaussian := actor.gaussian(features):
            # Compared on the game's scale. PPO's clamp is left out, since beyond it there would be no gradient.
            sample = gaussian.sample(batch["noise"])
            error = (sample.tanh() if actor.squashed else sample / ACTION_RANGE) - batch["sent"]
            terms.append((error * error).mean())
        if choices := actor.choices(features, torch.ones_like(batch["allowed"])):  # A player can ignore the masks.
            terms.append(-choices.log_probability(batch["one_hot"]).mean())
        loss = sum(terms[1:], terms[0])
        return [loss], {"Losses/Pretraining Loss": loss}

    def update(self, step: int) -> None:
        settings = self.settings
        if not settings.strength or 0 < settings.steps <= step:
            return
        start = self.setup.settings.hyperparameters.learning_rate * settings.strength
        rate = scheduled(start, 1e-10, "linear", step / settings.steps) if settings.steps else start
        per_batch = max(1, min(self.batch_size // self.sequence_length, len(self.sequences)))
        most_batches = settings.samples_per_update // self.batch_size or None
        for _ in range(settings.num_epoch or EPOCHS):
            for sequences in islice(self.sequences.shuffled(per_batch, self.setup.rng), most_batches):
                if not self.setup.stopping.is_set():
                    self.optimizer.step(self.batch(sequences), rate)
        self.setup.report(self.optimizer.statistics())

    @torch.no_grad()
    def grade(self, episodes: Sequences) -> dict[str, float]:
        """Compares the actor's noiseless actions with the demonstrated ones, over whole episodes.

        `accuracy` is the share of discrete choices that agree, and `mean_error` that of the continuous actions.
        """
        (actor,), scores = self.student, dict[str, list[Tensor]]()
        pieces, size = (episodes, 1) if actor.memory else (episodes.cut(1), self.batch_size)
        for start in range(0, len(pieces), size):
            batch = as_tensors(self.batch(pieces[start : start + size]), self.setup.device)
            features = self._features(batch)
            if gaussian := actor.gaussian(features):
                scores.setdefault("mean_error", []).append((actor.to_game(gaussian.mean) - batch["sent"]).abs())
            if choices := actor.choices(features, batch["allowed"]):
                branches = choices.log_chance.split(list(actor.spec.action_spec.discrete_branches), 1)
                best = torch.stack([branch.amax(1) for branch in branches], 1)
                scores.setdefault("accuracy", []).append((choices.log_probability(batch["one_hot"]) >= best).float())
        return {name: float(torch.cat(parts).mean()) for name, parts in scores.items()}
