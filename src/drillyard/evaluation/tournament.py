"""Plays models against each other, every pair on both sides."""

import itertools
import logging
import time
from collections.abc import Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from drillyard.errors import ConfigError, ModelError, RunError
from drillyard.evaluation.episodes import MAX_EPISODES, PATIENCE, REPORT_SECONDS
from drillyard.evaluation.games import Games
from drillyard.evaluation.playback import Models, Play, play_models
from drillyard.evaluation.ratings import bradley_terry, wilson
from drillyard.evaluation.scores import with_game
from drillyard.inference import OnnxPolicy
from drillyard.specs import BehaviorSpec, split_team
from drillyard.steps import Array

logger = logging.getLogger(__name__)

MAX_MODELS = 200
LONELY_GAMES = 10  # In a game of turns, a few can end before the second team has had one.


@dataclass(frozen=True)
class Rating:
    model: str
    rating: float  # on the Elo scale
    interval: tuple[float, float]  # 95%, against the mean of all


@dataclass(frozen=True)
class Tally:
    wins: int
    draws: int
    losses: int


@dataclass(frozen=True)
class Pair(Tally):
    """How `model`, the higher rated, did against `opponent`."""

    model: str
    opponent: str
    win_interval: tuple[float, float]  # 95%, for wins / games


@dataclass(frozen=True)
class Tournament:
    ratings: list[Rating]  # best first
    pairs: list[Pair]
    games: int  # for each pair
    teams: list[int]
    first_team: Tally  # whoever played it
    seed: int


def tournament(
    models: Sequence[str | Path],
    env: str | Path | None = None,
    games: int = 100,
    *,
    seed: int | None = None,
    deterministic: bool = False,
    patience: int = PATIENCE,
    overrides: Mapping[str, Any] | None = None,
) -> Tournament:
    """Plays `games` games, rounded up to an even number, for each pair of `.onnx` files or runs' folders."""
    if not 1 <= games <= MAX_EPISODES or patience < 1:
        raise ConfigError(f"--games must be from 1 to {MAX_EPISODES:,}, and --patience at least 1.")
    entrants = _enter(models)
    settings = entrants[0].settings(with_game(overrides, env, seed))
    if settings.environment_parameters:
        logger.info("The game gets the environment parameters of %s.", entrants[0].run)
    each_side, n = (games + 1) // 2, len(entrants)
    referee = Referee(entrants, each_side, patience)
    table = np.zeros((n, n, 3), np.int64)  # the first team's wins, draws and losses, by who played each team
    with closing(play_models(entrants[0], settings, deterministic, referee.choose)) as play:
        for first, second in itertools.permutations(range(n), 2):
            table[first, second] = referee.leg(play, first, second)
    if not table[..., ::2].any():
        logger.warning("Every game was a draw. A win needs a last reward above 0, before Max Step ends the episode.")
    ratings, pairs = _rank([str(model) for model in models], table + table.transpose(1, 0, 2)[..., ::-1])
    first_team = Tally(*table.sum((0, 1)).tolist())
    return Tournament(ratings, pairs, 2 * each_side, referee.teams, first_team, settings.env_settings.seed)


class Referee:
    """Seats the models in one running game, and reads the results from the rewards of the team that appeared first."""

    def __init__(self, entrants: Sequence[Models], wanted: int, patience: int) -> None:
        self.entrants, self.wanted, self.patience = entrants, wanted, patience
        self.seated = 0, 1
        self.teams: list[int] = []
        self.seats: dict[str, int] = {}  # 0 or 1, by `Name?team=N`
        self.games = Games()
        self.counted, self.report_at = 0, time.monotonic() + REPORT_SECONDS

    def choose(self, key: str, spec: BehaviorSpec) -> Models:
        if key not in self.seats:
            self._meet(key, spec)
        return self.entrants[self.seated[self.seats[key]]]

    def _meet(self, key: str, spec: BehaviorSpec) -> None:
        name, team = split_team(key)
        self.teams += [team] * (team not in self.teams)
        if len(self.teams) > 2:
            raise RunError(f"A tournament needs two teams, but the game has the Team Ids {sorted(self.teams)}.")
        self.seats[key] = self.teams.index(team)
        for entrant in self.entrants:  # A model that does not fit is found now, and not when its turn comes.
            try:
                OnnxPolicy(entrant.file(name), spec)
            except ModelError as error:
                names = sorted({split_team(key)[0] for key in self.seats})
                if entrant.files or len(names) == 1:
                    raise
                raise ModelError(
                    f"{error} Each entrant plays both sides, so in a game with several behaviors ({', '.join(names)}) "
                    "give runs' folders, which hold a model for each."
                ) from error

    def leg(self, play: Play, first: int, second: int) -> Array:
        """Returns the wins, draws and losses of `first` in the first games to start, however long they last.

        The game is not reset, since many scenes would leave the ball where it is. The games under way are played
        out and ignored, and counting starts when one has ended, so that the last pair has made no opening move.
        """
        self.seated = first, second
        start = None if self.games.started else 0
        tally, idle = np.zeros(3, np.int64), 0
        while tally.sum() < self.wanted:
            started, turns = self.games.started, next(play)
            idle += 1
            if own := [turn.steps for turn in turns if self.seats[turn.key] == 0]:
                games, results = self.games.add(own)
                if start is None and len(games):
                    start, idle = started, 0
                if start is not None and len(results := results[(start <= games) & (games < start + self.wanted)]):
                    tally, idle = tally + self._count(results), 0
            if len(self.teams) == 1 and (tally.sum() >= min(self.wanted, LONELY_GAMES) or idle >= self.patience):
                raise RunError(
                    f"A tournament needs two teams, but every agent has Team Id {self.teams[0]}. Give the opponents "
                    "another Team Id, or compare the models one at a time with 'drillyard evaluate'."
                )
            if idle >= self.patience:
                raise RunError(
                    f"No game that counts has ended in {self.patience:,} steps. Give the agents a Max Step, or end "
                    "their episodes. If a game only takes longer, raise --patience."
                )
        return tally

    def _count(self, results: Array) -> Array:
        if np.isnan(results).any():
            raise RunError(f"A game of team {self.teams[0]} ended with a reward of NaN. Look for a division by zero.")
        self.counted += len(results)
        if time.monotonic() > self.report_at:
            self.report_at, n = time.monotonic() + REPORT_SECONDS, len(self.entrants)
            logger.info("%d of %d games have ended.", self.counted, self.wanted * n * (n - 1))
        return np.bincount((1 - results).astype(np.int64), minlength=3)


def _enter(models: Sequence[str | Path]) -> list[Models]:
    if not 2 <= len(models) <= MAX_MODELS:
        raise ConfigError(f"A tournament needs from 2 to {MAX_MODELS} models, and was given {len(models):,}.")
    entrants = [Models(model) for model in models]
    places = [entrant.path.resolve() for entrant in entrants]
    for index, place in enumerate(places):
        if place in places[:index]:
            raise ConfigError(f"{models[index]} is named twice. To play a model against itself, copy it.")
    return entrants


def _rank(names: Sequence[str], table: Array) -> tuple[list[Rating], list[Pair]]:
    """`table[i, j]` has i's wins, draws and losses against j."""
    rating, margin = (column.tolist() for column in bradley_terry(table[..., 0], table[..., 1]))
    order = sorted(range(len(names)), key=lambda i: (-round(rating[i], 6), names[i]))
    pairs = []
    for i, j in itertools.combinations(order, 2):
        wins, draws, losses = table[i, j].tolist()
        pairs.append(Pair(wins, draws, losses, names[i], names[j], wilson(wins, wins + draws + losses)))
    return [Rating(names[i], rating[i], (rating[i] - margin[i], rating[i] + margin[i])) for i in order], pairs
