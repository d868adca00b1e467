"""SAC's replay buffer: the newest chunks, on one tape."""

from collections.abc import Mapping

import numpy as np

from drillyard.experience.chunk import Sequences
from drillyard.experience.tape import Columns, Tape
from drillyard.steps import Array

KEPT_SHARE = 0.8  # ML-Agents' rule. It also spreads the cost of moving rows over many steps.


class Replay:
    """Holds up to `capacity` steps. A step's next observation is the row after it, so it is not stored again."""

    def __init__(self, capacity: int, sequence_length: int, time_horizon: int) -> None:
        self.capacity = capacity
        self.sequence_length = sequence_length
        self.tape = Tape(capacity + capacity // time_horizon + 1)
        self.sequences = Tape()
        self.steps = 0

    @property
    def columns(self) -> Columns:
        return self.tape.storage

    def add(self, columns: Mapping[str, Array], segments: Sequences) -> None:
        """Appends a chunk's segments, keeping the given columns of it."""
        end = segments.start[-1] + segments.length[-1] + 1
        pieces, steps = segments.cut(self.sequence_length), int(segments.length.sum())
        if self.steps and self.steps + steps > self.capacity:
            self._keep_newest(max(int(KEPT_SHARE * self.capacity) - steps, 0))
        first = self.tape.append({name: column[1:end] for name, column in columns.items()})
        self.sequences.append({"start": pieces.start + first - 1, "length": pieces.length})
        self.steps += steps

    def _keep_newest(self, steps: int) -> None:
        oldest = 1 + int(np.searchsorted(self.sequences["length"].cumsum(), self.steps - steps))
        row = int(self.sequences["start"][oldest]) if oldest < self.sequences.size else self.tape.size
        self.tape.drop_before(row)
        self.sequences.drop_before(oldest)
        self.sequences["start"][1:] -= row - 1
        self.steps = int(self.sequences["length"].sum())

    def sample(self, count: int, rng: np.random.Generator) -> Sequences:
        """Draws sequences uniformly, with replacement."""
        which = rng.integers(1, self.sequences.size, count)
        return Sequences(self.sequences["start"][which], self.sequences["length"][which])

    def state_dict(self) -> Columns:
        return {name: tape[name][1:] for tape in (self.tape, self.sequences) for name in tape.storage}

    def load_state_dict(self, state: Mapping[str, Array]) -> None:
        if state:
            self.sequences.append({name: state[name] for name in ("start", "length")})
            self.tape.append({name: state[name] for name in state if name not in self.sequences.storage})
            self.steps = int(self.sequences["length"].sum())
