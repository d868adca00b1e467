"""What the training loop knows of an algorithm."""

import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile
from typing import ClassVar, TypeVar

import numpy as np
import torch
from torch import nn

from drillyard.config import BehaviorSettings
from drillyard.experience.chunk import Chunk, Sequences
from drillyard.graphs.program import Tensors
from drillyard.nets.actor import Actor
from drillyard.nets.cores import Cores
from drillyard.nets.crew import Crew
from drillyard.nets.gradients import Losses
from drillyard.nets.layers import row_work
from drillyard.nets.optimizer import Optimizer, Weights
from drillyard.rewards.mix import Report, Rewards
from drillyard.specs import BehaviorSpec

Item = TypeVar("Item")

LONGEST_TRACED = 32  # steps in a sequence. Beyond this, torch's own LSTM beats one that is unrolled.
PADDED_LENGTHS = 8  # Each is compiled when it first comes up.


@dataclass(frozen=True)
class Setup:
    """Everything that a learner is built from."""

    spec: BehaviorSpec
    settings: BehaviorSettings
    rng: np.random.Generator
    report: Report
    demonstrations: Mapping[str, Chunk] = field(default_factory=dict)  # by `demo_path`
    device: torch.device = field(default_factory=lambda: torch.device("cpu"))
    threads: int = 1  # the most that an update may use
    stopping: threading.Event = field(default_factory=threading.Event)  # Once it is set, updates end early.
    other_devices: tuple[torch.device, ...] = ()  # Each has a replica, which takes a share of every minibatch.
    bfloat16: bool = False

    def until_stopped(self, items: Iterable[Item]) -> Iterator[Item]:
        return takewhile(lambda _: not self.stopping.is_set(), items)


class Learner(nn.Module):
    """Its `state_dict` is all that it needs to go on, once `finish` has returned."""

    TRAINER_TYPES: ClassVar[tuple[str, ...]] = ("ppo", "poca", "sac")  # those with which a subclass can be `learner`

    def __init__(self, setup: Setup, *, squashed: bool = False) -> None:
        super().__init__()
        self.setup = setup
        network = setup.settings.network_settings
        self.recurrent = network.memory is not None
        self.sequence_length = network.memory.sequence_length if network.memory else 1
        self.batch_sequences = max(1, setup.settings.hyperparameters.batch_size // self.sequence_length)
        self.batch_rows = self.batch_sequences * self.sequence_length
        self.crew: Crew | None = None
        self.actor = Actor(setup.spec, network, squashed=squashed).to(setup.device)
        self.actor_weights = Weights(self.actor.parameters())
        self.cores = Cores(setup.threads, self.batch_rows * row_work(self.actor))
        make_optimizer = partial(self.make_optimizer, fixed_shapes=not self.recurrent)
        self.rewards = Rewards(
            setup.spec, setup.settings.reward_signals, setup.demonstrations, setup.report, setup.device, make_optimizer
        )

    def join(self, crew: Crew) -> None:
        """From now on, every optimizer learns together with its likes in the crew."""
        self.crew = crew
        for part in self.modules():
            if isinstance(part, Optimizer):
                part.crew = crew

    def chunk_rows(self, step: int) -> int:
        """It wants a chunk when more rows than this are finished. 0 takes each segment as soon as it can."""
        return 0

    def make_optimizer(
        self,
        loss: Callable[[Tensors], Losses],
        groups: Sequence[Weights],
        network: nn.Module,
        *,
        rows: int = 0,
        fixed_shapes: bool = True,
        pure: bool = True,
        alone: bool = False,
    ) -> Optimizer:
        """For minibatches of the learner's own size, unless it is given their `rows`."""
        return Optimizer(
            loss,
            groups,
            network,
            self.cores,
            rows or self.batch_rows,
            fixed_shapes=fixed_shapes and self.sequence_length <= LONGEST_TRACED,
            pure=pure and loss.__module__.startswith("drillyard."),  # A plug-in's may do anything.
            alone=alone,
            lowered=self.setup.bfloat16,
        )

    def shaped(self, sequences: Sequences, optimizer: Optimizer) -> Sequences:
        """Pads them for an optimizer that compiles, to one of a few lengths. Torch itself does better without."""
        if not (self.recurrent and optimizer.gradients.compiles):
            return sequences
        grain = -(-self.sequence_length // PADDED_LENGTHS)
        return sequences.padded(min(grain * -(-int(sequences.length.max()) // grain), self.sequence_length))

    def learn(self, chunk: Chunk, step: int) -> None:
        """Returns when the actor has learned from the chunk. Work that acting does not wait for may go on."""
        raise NotImplementedError

    def finish(self) -> None:
        """Waits for the work that `learn` left running."""

    def close(self) -> None:
        """Ends its threads."""
        self.cores.close()


def scheduled(start: float, floor: float, schedule: str, progress: float) -> float:
    """A linear schedule falls from `start` to `floor`. One that starts below its floor stays where it is."""
    return start if schedule == "constant" or start < floor else floor + (start - floor) * max(1 - progress, 0)


def learning_rate(settings: BehaviorSettings, step: int) -> float:
    chosen = settings.hyperparameters
    return scheduled(chosen.learning_rate, 1e-10, chosen.learning_rate_schedule, step / settings.max_steps)


def fork(rng: np.random.Generator) -> np.random.Generator:
    """A generator for another thread. Unlike `spawn`, it follows from the state that checkpoints save."""
    return np.random.default_rng(rng.integers(2**63))
