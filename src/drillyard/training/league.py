"""Self-play: which team learns, whom the others field, and how everyone is rated."""

import logging
import math
from collections import deque
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from torch import Tensor

from drillyard.config import SelfPlaySettings
from drillyard.envs.side_channels import StatsAggregationMethod
from drillyard.experience.recorder import Episodes
from drillyard.inference import OnnxPolicy
from drillyard.policy import ActorPolicy
from drillyard.training.reporting.stats import ELO
from drillyard.training.side import Side
from drillyard.training.trainer import Trainer

logger = logging.getLogger(__name__)


def rating_change(own: float, opponent: float, score: float) -> float:
    """Elo with K = 1, for a game scored 1, 0.5 or 0."""
    return score - 1 / (1 + math.pow(10, (opponent - own) / 400))


@dataclass(eq=False)
class Rated:
    """A snapshot's weights, a fixed model, or with neither the policy that is learning."""

    elo: float
    weights: dict[str, Tensor] | None = None
    model: OnnxPolicy | None = None


class Roster:
    """One behavior's pool of opponents, and its counters."""

    def __init__(self, trainer: Trainer, settings: SelfPlaySettings) -> None:
        self.trainer, self.settings = trainer, settings
        self.latest = Rated(settings.initial_elo)
        self.fixed = {
            path: Rated(settings.initial_elo, model=OnnxPolicy(path, trainer.setup.spec)) for path in settings.opponents
        }
        self.snapshots = deque[Rated](maxlen=settings.window)
        self.saved_at = self.changed_at = trainer.step

    def weights(self) -> dict[str, Tensor]:
        return {name: tensor.clone() for name, tensor in self.trainer.policy.actor.state_dict().items()}

    def save_snapshot(self) -> None:
        self.snapshots.append(Rated(self.latest.elo, self.weights()))
        self.saved_at = self.trainer.step

    def draw(self) -> Rated:
        pool, rng = [*self.snapshots, *self.fixed.values()], self.trainer.rng
        return (
            self.latest
            if rng.random() < self.settings.play_against_latest_model_ratio
            else pool[rng.integers(len(pool))]
        )

    def state_dict(self) -> dict[str, Any]:
        return {
            "elo": self.latest.elo,
            "snapshots": [{"elo": rated.elo, "weights": rated.weights} for rated in self.snapshots],
            "fixed": {path: rated.elo for path, rated in self.fixed.items()},
            "saved_at": self.saved_at,
            "changed_at": self.changed_at,
        }

    def load_state_dict(self, state: dict[str, Any]) -> None:
        self.latest.elo = state["elo"]
        self.snapshots.extend(Rated(**snapshot) for snapshot in state["snapshots"])
        for path in self.fixed.keys() & state["fixed"].keys():
            self.fixed[path].elo = state["fixed"][path]
        self.saved_at, self.changed_at = state["saved_at"], state["changed_at"]


@dataclass(eq=False)
class Seat:
    """One team of one behavior."""

    team: int
    roster: Roster
    side: Side
    fielded: Rated
    frozen: ActorPolicy = field(init=False)

    def __post_init__(self) -> None:
        self.frozen = self.roster.trainer.new_policy()


class League:
    def __init__(self, team: int | None) -> None:
        self.team = team  # the one that learns
        self.rosters: dict[str, Roster] = {}
        self.seats: list[Seat] = []
        self.warned = False

    def enrol(self, trainer: Trainer, settings: SelfPlaySettings, state: dict[str, Any] | None) -> None:
        roster = Roster(trainer, settings)
        if state:
            roster.load_state_dict(state)
        if not roster.snapshots:
            roster.save_snapshot()
        self.rosters[trainer.name] = roster

    def elo(self, behavior: str) -> float | None:
        return roster.latest.elo if (roster := self.rosters.get(behavior)) else None

    def seat(self, trainer: Trainer, team: int) -> Side:
        roster = self.rosters[trainer.name]
        seat = Seat(team, roster, Side(trainer), roster.latest)
        self.seats.append(seat)
        self.team = team if self.team is None else self.team
        self._field(seat)
        return seat.side

    def _field(self, seat: Seat) -> None:
        roster, learning = seat.roster, seat.team == self.team
        if learning or roster.trainer.inference:
            seat.fielded = roster.latest
            seat.side.assign(roster.trainer.policy, learning=learning)
            return
        seat.fielded = roster.draw()
        if seat.fielded.model is None:
            seat.frozen.load_state(seat.fielded.weights or roster.weights())
        seat.side.assign(seat.fielded.model or seat.frozen, learning=False)

    def advance(self, trainer: Trainer, episodes: Episodes) -> bool:
        """Follows a learner's progress. Returns whether another team now learns, for which the game must be reset."""
        if (roster := self.rosters.get(trainer.name)) is None:
            return False
        self._rate(roster, episodes)
        if trainer.inference:
            return False
        if trainer.step - roster.saved_at > roster.settings.save_steps:
            roster.save_snapshot()
            self._warn_if_alone()
        unfinished = {seat.team for seat in self.seats if seat.roster.trainer.training}
        due = trainer.step - roster.changed_at > roster.settings.team_change
        if unfinished and (due or self.team not in unfinished):
            return self.change_team()
        for seat in self.seats:
            if seat.side.ghost_steps > seat.roster.settings.swap_steps:
                self._field(seat)
        return False

    def _warn_if_alone(self) -> None:
        if not self.warned and all(seat.team == self.team for seat in self.seats):
            self.warned = True
            logger.warning(
                "Self-play has no opponents: every agent is in team %d. Give each side a Team Id.", self.team
            )

    def change_team(self) -> bool:
        """Passes the turn to the next team that is not past `max_steps`. Returns whether that is another team."""
        old, teams = self.team, list(dict.fromkeys(seat.team for seat in self.seats))
        after = teams.index(old) + 1 if old is not None and old in teams else 0
        unfinished = {seat.team for seat in self.seats if seat.roster.trainer.training} or teams
        self.team = next(team for team in teams[after:] + teams[:after] if team in unfinished)
        for roster in self.rosters.values():
            roster.changed_at = roster.trainer.step
        for seat in self.seats:
            self._field(seat)
        logger.debug("Team %d is learning.", self.team)
        return self.team != old

    @property
    def leaderless(self) -> bool:
        """Whether the team that was learning when the run was saved has long been missing from the game."""
        stale = any(seat.side.ghost_steps > seat.roster.settings.team_change for seat in self.seats)
        return stale and all(seat.team != self.team for seat in self.seats)

    def _rate(self, roster: Roster, episodes: Episodes) -> None:
        scores = (np.sign(episodes.last_reward[episodes.decided], dtype=np.float64) + 1) / 2
        opponents = [seat.fielded for seat in self.seats if seat.team != self.team]
        if opponents:
            for score in scores.tolist():  # Each game moves the ratings that the next is judged by.
                change = rating_change(roster.latest.elo, sum(rated.elo for rated in opponents) / len(opponents), score)
                roster.latest.elo += change
                for rated in opponents:  # Against the latest policy, this takes the change back.
                    rated.elo -= change / len(opponents)
            outcomes = {"Win": scores == 1, "Draw": scores == 0.5, "Loss": scores == 0}
            roster.trainer.stats.add({f"Self-play/{name} Rate": games for name, games in outcomes.items()})
        roster.trainer.stats.add({ELO: roster.latest.elo}, StatsAggregationMethod.MOST_RECENT)
