"""Turns the stream of exchanges into episodes and segments.

Recording an exchange only appends it to a list. Rows are linked many exchanges at a time, by sorting on the agent,
so the cost per exchange is small however few agents it holds, and the order on the wire needs no special cases.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from drillyard.experience.chunk import Chunk, Sequences
from drillyard.experience.groups import link_groups
from drillyard.experience.tape import NULL_ROW, Columns, Tape, ranges, sensor_columns
from drillyard.steps import Array, Steps

OWN, GROUP, SPOILED = range(3)  # The running totals of an episode.


@dataclass(frozen=True, slots=True)
class Episodes:
    """Episodes that have just ended, oldest first."""

    reward: Array  # the agent's own return
    group_reward: Array
    length: Array  # decisions
    in_group: Array
    last_reward: Array  # own plus group; its sign tells who won
    decided: Array  # not interrupted, and no mate plays on

    def __len__(self) -> int:
        return len(self.reward)


@dataclass(frozen=True, slots=True)
class Progress:
    """What one round of linking brought."""

    steps: int  # in the segments that it finished
    episodes: Episodes
    obs: list[Array]  # of the new decisions, for the normaliser


class Recorder:
    """Records one behavior. A NaN reward spoils its episode: nothing more of that episode is handed over."""

    def __init__(self, time_horizon: int, sequence_length: int = 1, *, groups: bool = False) -> None:
        self.time_horizon = time_horizon
        self.sequence_length = sequence_length
        self.groups = groups
        self.tape = Tape()
        self.reports: list[Steps] = []
        self.answers: list[Mapping[str, Array]] = []
        self.sizes: dict[int, list[int]] = {}  # for those of `reports` that hold several exchanges
        self.unlinked = 0  # rows in `reports`
        self.finished = 0  # steps in finished segments, plus the padding that would fill their last sequences
        self.latest = np.zeros(0, np.int64)  # each living agent's newest row
        self.final: list[Array] = []  # the rows that finish a segment
        self.abandoned: list[Callable[[Array], Array]] = []
        self.rows_seen = 0
        self.exchanges_seen = 0

    def record(self, steps: Steps, answer: Mapping[str, Array]) -> None:
        """Notes one exchange. `answer` has a row for each deciding row, and the same columns every time."""
        self.reports.append(steps)
        self.answers.append(answer)
        self.unlinked += len(steps)

    def record_many(self, steps: Steps, answer: Mapping[str, Array], sizes: list[int]) -> None:
        """Notes exchanges of these sizes, which have been laid end to end."""
        self.sizes[len(self.reports)] = sizes
        self.record(steps, answer)

    def link(self) -> Progress:
        """Works through what has been recorded since the last call, which must be something."""
        tape, steps = self.tape, Steps.join(self.reports)
        first = tape.append(self._columns(steps))
        self.reports, self.answers, self.sizes, self.unlinked = [], [], {}, 0

        rows = np.concatenate([self.latest, np.arange(first, tape.size)])
        rows = rows[np.argsort(tape["agent"][rows], kind="stable")]
        agent, ended, place = tape["agent"][rows], tape["ended"][rows], np.arange(len(rows))
        continues = np.append((agent[1:] == agent[:-1]) & ~ended[:-1], False)
        head = np.maximum.accumulate(np.where(continues[place - 1], 0, place))  # The first row here of each episode.
        tape["episode"][rows] = tape["episode"][rows[head]]
        tape["age"][rows] = tape["age"][rows[head]] + place - head
        # Starting from the head's total leaves out an episode's first reward, which no action earned.
        running = tape["totals"][rows].cumsum(0)
        tape["totals"][first:][tape["age"][first:] == 0, :SPOILED] = 0
        tape["totals"][rows] = tape["totals"][rows[head]] + running - running[head]
        self.latest = rows[~continues & ~ended]
        while self.abandoned:
            self.latest = self.latest[~self.abandoned.pop()(tape["agent"][self.latest])]
        if self.groups:
            link_groups(tape, rows, np.where(continues, np.roll(rows, -1), NULL_ROW), first)

        age, clean = tape["age"][first:], tape["totals"][first:, SPOILED] == 0
        final = first + np.flatnonzero(clean & (age > 0) & (steps.ended | (age % self.time_horizon == 0)))
        length = self._segment_length(final)
        self.final.append(final)
        self.finished += int((-(-length // self.sequence_length)).sum()) * self.sequence_length
        decided = np.flatnonzero(clean & ~steps.ended)
        obs = [sensor[decided] if sensor.ndim == 2 else sensor[:0] for sensor in steps.obs]
        return Progress(int(length.sum()), self._episodes(final[tape["ended"][final]]), obs)

    @property
    def open_steps(self) -> int:
        """The linked steps of living agents whose episodes are not spoiled."""
        return int(self.tape["age"][self.latest][self.tape["totals"][self.latest, SPOILED] == 0].sum())

    def abandon(self, gone: Callable[[Array], Array]) -> None:
        """Drops the unfinished segments of the agents whose ids `gone` picks. Those ids must not report again."""
        self.abandoned.append(gone)

    def take(self) -> Chunk:
        """Hands over the finished segments. Unfinished ones stay, so that an update does not shorten the horizon."""
        tape = self.tape
        by_episode = np.argsort(tape["episode"], kind="stable")
        place = np.empty_like(by_episode)
        place[by_episode] = np.arange(tape.size)

        final = by_episode[np.sort(place[np.concatenate(self.final)])]
        length = self._segment_length(final)
        columns = tape.select(tape.with_mates(by_episode[ranges(place[final] - length, length + 1)]))
        chunk = Chunk(columns, Sequences((length + 1).cumsum() - length, length), tape["episode"][self.latest])

        spoiled = tape["totals"][self.latest, SPOILED] > 0
        unfinished = np.where(spoiled, 0, tape["age"][self.latest] % self.time_horizon)
        kept = np.sort(tape.with_mates(by_episode[ranges(place[self.latest] - unfinished, unfinished + 1)]))
        tape.keep(kept)
        self.latest, self.final, self.finished = np.searchsorted(kept, self.latest), [], 0
        return chunk

    def _segment_length(self, final: Array) -> Array:
        length: Array = (self.tape["age"][final] - 1) % self.time_horizon + 1
        return length

    def _columns(self, steps: Steps) -> Columns:
        count, spoiled = len(steps), np.isnan(steps.reward)
        reward = np.where(spoiled, np.float32(0), steps.reward)
        columns = {
            **sensor_columns(steps.obs),
            "agent": steps.agent,
            "allowed": steps.allowed,
            "reward": reward,
            "group_reward": steps.group_reward,
            "ended": steps.ended,
            "interrupted": steps.interrupted,
            "group": steps.group,
            # These three are right for a row that starts an episode. Linking corrects the others.
            "episode": self.rows_seen + 1 + np.arange(count),
            "age": np.zeros(count, np.int64),
            "totals": np.stack([reward, steps.group_reward, spoiled], 1, dtype=np.float64),
        }
        if self.groups:
            sizes = [size for i, report in enumerate(self.reports) for size in self.sizes.get(i, [len(report)])]
            time = self.exchanges_seen + np.arange(len(sizes))
            self.exchanges_seen += len(sizes)
            columns |= {
                "time": time.repeat(sizes),
                "mates": np.zeros((count, self.tape["mates"].shape[1] if self.rows_seen else 0), np.int64),
                "mates_reward": np.zeros(count, np.float32),
                "outlived": np.zeros(count, bool),
            }
        deciding = np.flatnonzero(~steps.ended)
        for name, example in self.answers[0].items():
            columns[name] = np.zeros((count, *example.shape[1:]), example.dtype)
            columns[name][deciding] = np.concatenate([answer[name] for answer in self.answers])
        self.rows_seen += count
        return columns

    def _episodes(self, rows: Array) -> Episodes:
        tape = self.tape
        return Episodes(
            reward=tape["totals"][rows, OWN],
            group_reward=tape["totals"][rows, GROUP],
            length=tape["age"][rows],
            in_group=tape["group"][rows] != 0,
            last_reward=tape["reward"][rows] + tape["group_reward"][rows],
            decided=~tape["interrupted"][rows] & ~(tape["outlived"][rows] if self.groups else np.False_),
        )
