"""Finished segments: all that passes from acting to learning."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from drillyard.experience.tape import Columns, ranges
from drillyard.steps import Array


@dataclass(frozen=True)
class Sequences:
    """Runs of consecutive steps: what a recurrent network sees at once. Without memory each is one step long."""

    start: Array  # [sequences] first row
    length: Array  # [sequences]
    padded_to: int = 0  # If set, all are this long, which tracing needs. Padding repeats the last step.

    def __len__(self) -> int:
        return len(self.start)

    def __getitem__(self, which: Array | slice) -> "Sequences":
        return Sequences(self.start[which], self.length[which], self.padded_to)

    @property
    def rows(self) -> Array:
        """The sequences end to end or, if they are padded, all their first steps, then all their second, and so on."""
        if not self.padded_to:
            return ranges(self.start, self.length) if self.length.sum() > len(self) else self.start
        rows: Array = self.start + np.minimum(np.arange(self.padded_to)[:, None], self.length - 1)
        return rows.ravel()

    @property
    def layout(self) -> Columns:
        """What a network needs to tell real steps in `rows` from padding: `inside`, or for padded ones a `weight`."""
        inside = np.arange(self.padded_to or self.length.max()) < self.length[:, None]
        return {"weight": inside.T.ravel() / inside.mean(dtype=np.float32)} if self.padded_to else {"inside": inside}

    def noise(self, size: int, rng: np.random.Generator) -> Callable[[slice], Array]:
        """Draws [size] normal values for each step, and returns the function that picks them for a slice's `rows`.

        A step's noise then does not depend on how its minibatch is cut up, or on which part is gathered first.
        """
        values = rng.standard_normal((self.length.sum(), size), np.float32)
        if len(values) == len(self) and not self.padded_to:
            return values.__getitem__
        own = Sequences(self.length.cumsum() - self.length, self.length, self.padded_to)
        return lambda part: values[own[part].rows]

    def padded(self, width: int) -> "Sequences":
        return Sequences(self.start, self.length, width)

    def cut(self, width: int) -> "Sequences":
        """Cuts each into pieces of `width` steps; the last piece may be shorter."""
        pieces = -(-self.length // width)
        offset = width * ranges(np.zeros_like(pieces), pieces)
        return Sequences(self.start.repeat(pieces) + offset, np.minimum(self.length.repeat(pieces) - offset, width))

    def shuffled(self, per_batch: int, rng: np.random.Generator, cluster: Array | None = None) -> Iterator["Sequences"]:
        """Yields one epoch of whole batches. As in ML-Agents, the remainder is skipped.

        Sequences with the same `cluster`, a number below their count, stay next to each other.
        """
        order = rng.permutation(len(self))
        shuffled = self[order if cluster is None else np.argsort(order[cluster], kind="stable")]
        for end in range(per_batch, len(self) + 1, per_batch):
            yield shuffled[end - per_batch : end]


@dataclass(frozen=True)
class Chunk:
    """Segments laid end to end after the null row, those of one episode together and in order.

    A segment is its steps and then one more row, for what its last action led to. So a transition is always a row
    and the one after it. Rows that are only here as somebody's group mate come last.

    | Column | Meaning |
    |---|---|
    | `obs_0`, ..., `allowed`, `reward`, `group_reward`, `ended`, `interrupted` | as reported, in `Steps` |
    | `sent`, `discrete` | the answer to this row, on the game's scale |
    | `memory`, and the policy's notes | what the policy was given, and what it noted for its learner |
    | `episode`, `age` | an id that is never reused, and the number of earlier steps in the episode |
    | `mates`, `mates_reward`, `outlived` | only for groups: see `groups.py` |
    """

    columns: Columns
    segments: Sequences
    living: Array = field(default_factory=lambda: np.zeros(0, np.int64))  # episodes that go on in a later chunk

    def __getitem__(self, name: str) -> Array:
        return self.columns[name]

    @cached_property
    def steps(self) -> Array:
        return self.segments.rows

    @cached_property
    def final(self) -> Array:
        """[segments] the row after each segment's last step."""
        final: Array = self.segments.start + self.segments.length
        return final
