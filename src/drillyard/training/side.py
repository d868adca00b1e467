"""The agents that one policy acts for."""

from collections.abc import Callable, Mapping

import numpy as np

from drillyard.inference import Memories, Policy
from drillyard.steps import Array, Steps
from drillyard.training.trainer import Trainer


class Side:
    """All the teams of a behavior or, in self-play, one of them."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer, self.name = trainer, trainer.name
        self.policy: Policy = trainer.policy
        self.memories = Memories(self.policy.memory_size)
        self.learning = True  # Otherwise its steps are only counted.
        self.ghost_steps = self.assignments = 0

    def assign(self, policy: Policy, *, learning: bool) -> None:
        if policy.memory_size != self.policy.memory_size:
            self.memories = Memories(policy.memory_size)
        self.policy, self.learning, self.ghost_steps = policy, learning, 0
        self.assignments += 1

    def keep(self, steps: Steps, notes: Mapping[str, Array]) -> None:
        self.trainer.recorder.record(steps, notes)

    def abandon(self, slot: int) -> None:
        """Forgets the agents whose ids carry this slot, which is never used again."""
        self.trainer.recorder.abandon(self.forget(range(slot, slot + 1)))

    def forget(self, slots: range) -> Callable[[Array], Array]:
        """Drops the memories of the agents in these slots, and returns the test that picks their ids."""

        def gone(agent: Array) -> Array:
            slot = np.maximum(agent >> 32, 0)  # Slot 0 leaves ids as they came, perhaps negative.
            chosen: Array = (slots.start <= slot) & (slot < slots.stop)
            return chosen

        self.memories.keep(~gone(self.memories.ids))
        return gone
