"""The agents that one policy acts for."""

import numpy as np

from drillyard.inference import Memories, Policy
from drillyard.steps import Array
from drillyard.training.trainer import Trainer


class Side:
    """All the teams of a behavior or, in self-play, one of them."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer
        self.policy: Policy = trainer.policy
        self.memories = Memories(self.policy.memory_size)
        self.learning = True  # Otherwise its steps are only counted.
        self.ghost_steps = 0

    def assign(self, policy: Policy, *, learning: bool) -> None:
        if policy.memory_size != self.policy.memory_size:
            self.memories = Memories(policy.memory_size)
        self.policy, self.learning, self.ghost_steps = policy, learning, 0

    def abandon(self, slot: int) -> None:
        """Forgets the agents whose ids carry this slot, which is never used again."""

        def gone(agent: Array) -> Array:
            chosen: Array = np.maximum(agent >> 32, 0) == slot  # Slot 0 leaves ids as they came, perhaps negative.
            return chosen

        self.memories.forget(self.memories.agent[gone(self.memories.agent)])
        self.trainer.recorder.abandon(gone)
