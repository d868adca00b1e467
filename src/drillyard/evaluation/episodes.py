"""Picks which episodes count: the first N to start. The first N to end would favour the short ones."""

import logging
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing

import numpy as np

from drillyard.errors import ConfigError, RunError
from drillyard.evaluation.playback import Play, Turn
from drillyard.names import folder_name
from drillyard.specs import split_team
from drillyard.steps import Array, Steps

logger = logging.getLogger(__name__)

PATIENCE = 20_000
MAX_EPISODES = 10_000_000
REPORT_SECONDS = 10


class Scoreboard:
    """One behavior's first `wanted` episodes, numbered as they start."""

    def __init__(self, wanted: int) -> None:
        self.wanted = wanted
        self.started = self.finished = 0
        self.returns = np.zeros(wanted)  # own and group rewards
        self.lengths = np.zeros(wanted, np.int64)  # decisions
        self.agent = np.array([np.iinfo(np.int64).max])  # The counted agents now living, sorted, and a blank.
        self.episode = np.array([-1])

    def add(self, teams: Sequence[Steps]) -> list[Array]:
        """Takes one exchange. Returns each row's episode, or -1 if it does not count, for each team."""
        if len(teams) == 1 and np.diff(np.sort((steps := teams[0]).agent)).all():  # as in most exchanges
            return [self._add_distinct(steps.agent, steps.ended, steps.reward.astype(float) + steps.group_reward)]
        # Teams take turns, so that one cannot fill all the places merely by being listed first.
        order = np.concatenate([np.arange(len(steps)) for steps in teams]).argsort(kind="stable")
        agent = np.concatenate([steps.agent for steps in teams])
        ended = np.concatenate([steps.ended for steps in teams])
        reward = np.concatenate([steps.reward.astype(float) + steps.group_reward for steps in teams])
        episode = np.empty(len(agent), np.int64)
        while len(order):  # An id with several rows takes a round for each.
            firsts = np.sort(np.unique(agent[order], return_index=True)[1])
            rows, order = order[firsts], np.delete(order, firsts)
            episode[rows] = self._add_distinct(agent[rows], ended[rows], reward[rows])
        return np.split(episode, np.cumsum([len(steps) for steps in teams[:-1]], dtype=int))

    def _add_distinct(self, agent: Array, ended: Array, reward: Array) -> Array:
        place = np.searchsorted(self.agent, agent)
        known = self.agent[place] == agent
        episode: Array = np.where(known, self.episode[place], -1)
        self.returns[episode[known]] += reward[known]  # As in training, a reward before any decision is left out.
        born = np.flatnonzero(~known & ~ended)[: self.wanted - self.started]
        episode[born] = self.started + np.arange(len(born))
        self.lengths[episode[(episode >= 0) & ~ended]] += 1
        gone = place[known & ended]
        if len(born) or len(gone):
            self.started, self.finished = self.started + len(born), self.finished + len(gone)
            living = np.concatenate([np.delete(self.agent, gone), agent[born]])
            order = living.argsort()
            self.agent = living[order]
            self.episode = np.concatenate([np.delete(self.episode, gone), episode[born]])[order]
        return episode


class Episodes:
    """Follows a game until each behavior has finished its first `wanted` episodes."""

    def __init__(self, wanted: int, patience: int, expected: Collection[str] = (), only: str | None = None) -> None:
        """`expected` has the folder names of behaviors that are waited for even if they appear late."""
        if not 1 <= wanted <= MAX_EPISODES or patience < 1:
            raise ConfigError(f"--episodes must be from 1 to {MAX_EPISODES:,}, and --patience at least 1.")
        self.wanted, self.patience, self.only = wanted, patience, only
        self.absent = {folder_name(only)} if only else set(expected)
        self.boards: dict[str, Scoreboard] = {}

    def follow(self, play: Play) -> Iterator[tuple[Turn, Array]]:
        """Yields each turn, with the episode of each of its rows."""
        idle, events, report_at = 0, 0, time.monotonic() + REPORT_SECONDS
        with closing(play):
            for turns in play:
                for name, teams in self._by_behavior(turns).items():
                    yield from zip(teams, self.boards[name].add([turn.steps for turn in teams]), strict=True)
                finished = sum(board.finished for board in self.boards.values())
                if self.boards and not self.absent and finished == self.wanted * len(self.boards):
                    return
                before, events = events, finished + sum(board.started for board in self.boards.values())
                idle = idle + 1 if events == before else 0
                if idle >= self.patience:
                    self._give_up()
                    return
                if time.monotonic() > report_at:
                    report_at = time.monotonic() + REPORT_SECONDS
                    logger.info("%d of %d episodes have ended.", finished, self.wanted * max(len(self.boards), 1))

    def _by_behavior(self, turns: list[Turn]) -> dict[str, list[Turn]]:
        grouped: dict[str, list[Turn]] = {}
        for turn in turns:
            name = split_team(turn.key)[0]
            if self.only in (None, name) and (name in self.boards or not turn.steps.ended.all()):
                if name not in self.boards:
                    self.boards[name] = Scoreboard(self.wanted)
                    self.absent.discard(folder_name(name))
                grouped.setdefault(name, []).append(turn)
        return grouped

    def _give_up(self) -> None:
        for name, board in self.boards.items():
            if board.finished < self.wanted:
                cause = (
                    "Give the agents a Max Step, or call EndEpisode"
                    if board.finished < board.started
                    else "The game starts no more of them, so ask for fewer with --episodes"
                )
                raise RunError(
                    f"Only {board.finished} of {self.wanted} episodes of {name!r} have ended, and none has for "
                    f"{self.patience:,} steps. {cause}. If it only takes longer, raise --patience."
                )
        who = f"No agent of {', '.join(sorted(self.absent))}" if self.absent else "No agent"
        if not self.boards:
            raise RunError(f"{who} asked for a decision in {self.patience:,} steps. Check the behavior's name.")
        logger.warning("%s asked for a decision in %d steps, so that model has no score.", who, self.patience)
