"""The slot table: turns agents that come, go and report at any time into rows of fixed arrays.

An agent takes a slot with its first decision and holds it until its episode ends. If it starts another, it has first
claim on the same slot; otherwise the slot passes to a newcomer.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from drillyard.specs import BehaviorSpec
from drillyard.steps import Array, Steps

NOBODY = -1  # As an index it finds the table's last row, a blank one.
_UNUSED = np.iinfo(np.int64).max


@dataclass(slots=True)
class Frame:
    """What has happened in each slot since the previous frame. A slot can hold an ending and a first decision."""

    obs: list[Array]  # [slots, *shape] per sensor; zeros unless active
    reward: Array  # [slots] float32, own plus group, for the slot's previous action
    terminated: Array  # [slots] bool
    truncated: Array  # [slots] bool
    active: Array  # [slots] bool; the slot's agent is asking for a decision
    first: Array  # [slots] bool; ... and it is the first of an episode
    allowed: Array  # [slots, sum of branch sizes] bool; all true unless active
    group: Array  # [slots] int64; 0 unless active
    final_obs: dict[int, list[Array]]  # by slot, for the episodes that ended


class _Decisions(NamedTuple):
    slots: Array
    steps: Steps
    rows: slice
    reward: Array
    first: Array | None


class _Endings(NamedTuple):
    slots: Array
    steps: Steps
    rows: Array
    reward: Array


class Slots:
    """The slots of one behavior. A source is one team of one player, within which ids are unique.

    Between two frames, a source may be seated any number of times, but only the last of them may hold decisions.
    """

    def __init__(self, spec: BehaviorSpec, size: int = 0) -> None:
        self.spec = spec
        self.size = 0
        self.live = np.zeros(1, bool)  # [slots + 1]; the holder's episode is under way
        self.agent = np.full(1, NOBODY)  # [slots + 1]; the id of the latest holder
        self.source = np.full(1, NOBODY)
        self._key = np.full(1, _UNUSED)
        self._grow(size)
        self._settled: dict[int, tuple[bytes, Array]] = {}  # by source: the ids that decided last, and their slots
        self._decisions: list[_Decisions] = []
        self._endings: list[_Endings] = []

    @property
    def has_endings(self) -> bool:
        return bool(self._endings)

    def seat(self, source: int, steps: Steps) -> Array:
        """Takes in one exchange. Returns each deciding row's slot, or NOBODY if its episode has ended since."""
        reward = steps.reward + steps.group_reward
        ended = int(np.count_nonzero(steps.ended))
        ids, slots = self._settled.get(source, (None, reward))
        if not ended and ids == steps.agent.tobytes():
            self._decisions.append(_Decisions(slots, steps, slice(None), reward, None))
            return slots
        if np.count_nonzero(steps.ended[:ended]) == ended:
            return self._seat(source, steps, reward, ended)
        order, current = _endings_first(steps, reward)
        slots = np.full(len(current), NOBODY)
        slots[current] = self._seat(source, steps[order], reward[order], ended)
        return slots

    def _seat(self, source: int, steps: Steps, reward: Array, ended: int) -> Array:
        key = steps.agent + (source << 32)
        place = self._sorted.searchsorted(key)
        slots = np.where(self._sorted[place] == key, self._order[place], NOBODY)
        # An ending that no action came before is no transition. Reversed, an id's first ending is the one that counts.
        if ended and len(over := self.live[slots[:ended]].nonzero()[0][::-1]):
            self.live[slots[over]] = False
            self._endings.append(_Endings(slots[over], steps, over, reward[over]))
        slots, rows = slots[ended:], slice(ended, None)
        self._settled[source] = steps.agent[rows].tobytes(), slots
        if len(slots):
            first = ~self.live[slots]
            self.live[slots] = True
            if self.live[NOBODY]:
                self.live[NOBODY], new = False, slots == NOBODY
                slots[new] = self._admit(source, steps.agent[rows][new])
            self._decisions.append(_Decisions(slots, steps, rows, reward[rows], first))
        return slots

    def _admit(self, source: int, agents: Array) -> Array:
        self._grow(len(agents) - (self.size - int(np.count_nonzero(self.live))))
        free = np.flatnonzero(~self.live[:-1])
        # The source's own old slots go first, then unused ones, so that a slot stays with one team of one player.
        rank = np.select([self.source[free] == source, self.source[free] == NOBODY], [0, 1], 2)
        slots: Array = free[rank.argsort(kind="stable")[: len(agents)]]
        self.live[slots], self.agent[slots], self.source[slots] = True, agents, source
        self._key[slots] = agents + (source << 32)
        self._index()
        return slots

    def _grow(self, more: int) -> None:
        if more > 0:
            self.size += more
            self.live, self.agent, self.source, self._key = (
                np.pad(column, (0, more), "edge") for column in (self.live, self.agent, self.source, self._key)
            )
        if more > 0 or not self.size:
            self._index()

    def _index(self) -> None:
        self._order = self._key.argsort()
        self._sorted = self._key[self._order]

    def frame(self) -> Frame:
        """Hands over all that has been seated since the last call, in arrays that are the caller's to keep."""
        n = self.size
        allowed = np.empty((n, self.spec.action_spec.mask_size), bool)
        allowed.fill(True)
        frame = Frame(
            [np.zeros((n, *sensor.shape), sensor.dtype) for sensor in self.spec.observation_specs],
            np.zeros(n, np.float32),
            np.zeros(n, bool),
            np.zeros(n, bool),
            np.zeros(n, bool),
            np.zeros(n, bool),
            allowed,
            np.zeros(n, np.int64),
            {},
        )
        for slots, steps, rows, reward, first in self._decisions:
            for column, sensor in zip(frame.obs, steps.obs, strict=True):
                column[slots] = sensor[rows]
            frame.active[slots], frame.group[slots], frame.reward[slots] = True, steps.group[rows], reward
            if allowed.size:
                allowed[slots] = steps.allowed[rows]
            if first is not None:
                frame.first[slots] = first
                frame.reward[slots[first]] = 0  # No action earned it.
        for slots, steps, picked, reward in self._endings:
            cut = steps.interrupted[picked]
            frame.reward[slots], frame.terminated[slots], frame.truncated[slots] = reward, ~cut, cut
            finals = map(list, zip(*[sensor[picked] for sensor in steps.obs], strict=True))
            frame.final_obs.update(zip(slots.tolist(), finals, strict=True))
        self._decisions, self._endings = [], []
        return frame


def _endings_first(steps: Steps, reward: Array) -> tuple[Array, Array]:
    """Handles the rare exchange in which an ending follows a decision.

    If both are one agent's, no action can come between them, so the decision is left out and its reward is moved to
    the ending. Returns the rows to keep, endings first, and which of the deciding rows are among them.
    """
    row, who = np.arange(len(steps)), np.unique(steps.agent, return_inverse=True)[1]
    first_end, last_end = np.full(len(steps), len(steps)), np.full(len(steps), -1)
    np.minimum.at(first_end, who[steps.ended], row[steps.ended])
    np.maximum.at(last_end, who[steps.ended], row[steps.ended])
    current = ~steps.ended & (row > last_end[who])
    early = ~current & (row < first_end[who])
    np.add.at(reward, first_end[who[early]], reward[early])
    return np.concatenate([row[steps.ended], row[current]]), current[~steps.ended]
