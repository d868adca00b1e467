"""Turns one team's reports into games and their results."""

from collections.abc import Sequence

import numpy as np

from drillyard.steps import Array, Steps


class Games:
    """Numbers a team's games as they start. A game is an agent's episode, or lasts while any of its group lives."""

    def __init__(self) -> None:
        self.started = 0
        self.agent = np.zeros(0, np.int64)  # the living, sorted
        self.party = np.zeros(0, np.int64)  # each one's group, or itself
        self.game = np.zeros(0, np.int64)

    def add(self, behaviors: Sequence[Steps]) -> tuple[Array, Array]:
        """Takes one exchange. Returns the games that ended, and for each 1 if it was won, 0 if drawn, -1 if lost."""
        agent = np.concatenate([steps.agent for steps in behaviors])
        group = np.concatenate([steps.group for steps in behaviors])
        ended = np.concatenate([steps.ended for steps in behaviors])
        interrupted = np.concatenate([steps.interrupted for steps in behaviors])
        reward = np.concatenate([steps.reward + steps.group_reward for steps in behaviors])
        # Endings go first, or a group that restarts at once would seem never to have ended.
        results = self._end(agent[ended], reward[ended], interrupted[ended])
        latest = len(agent) - 1 - np.unique(agent[::-1], return_index=True)[1]
        born = latest[~ended[latest] & ~np.isin(agent[latest], self.agent)]
        if len(born):
            self._begin(agent[born], np.where(group[born], 2 * group[born] + 1, 2 * agent[born]))
        return results

    def _end(self, agent: Array, reward: Array, interrupted: Array) -> tuple[Array, Array]:
        _, gone, rows = np.intersect1d(self.agent, agent, return_indices=True)
        games, place = np.unique(self.game[gone], return_inverse=True)
        self.agent, self.party, self.game = (np.delete(column, gone) for column in (self.agent, self.party, self.game))
        results = np.sign(np.bincount(place, reward[rows])) * (np.bincount(place, interrupted[rows]) == 0)
        over = ~np.isin(games, self.game)
        return games[over], results[over]

    def _begin(self, agent: Array, party: Array) -> None:
        parties, place = np.unique(party, return_inverse=True)
        _, joining, mate = np.intersect1d(parties, self.party, return_indices=True)
        games = np.full(len(parties), -1)
        games[joining] = self.game[mate]
        games[games < 0] = self.started + np.arange(len(parties) - len(joining))
        self.started += len(parties) - len(joining)
        order = np.concatenate([self.agent, agent]).argsort()
        self.agent, self.party, self.game = (
            np.concatenate(parts)[order]
            for parts in ((self.agent, agent), (self.party, party), (self.game, games[place]))
        )
