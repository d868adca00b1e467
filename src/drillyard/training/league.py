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
from drillyard.steps import Array
from drillyard.training.side import Side
from drillyard.training.stats import ELO
from drillyard.training.trainer import Trainer

logger = logging.getLogger(__name__)


def rating_change(own: float, opponent: float, scores: Array) -> float:
    """Elo with K = 1, for games scored 1, 0.5 or 0.

    Games that end together are rated together. The divisor stands for how the ratings would have moved between
    them, and keeps a large batch from overshooting.
    """
    expected = 1 / (1 + 10 ** ((opponent - own) / 400))
    return float((scores - expected).sum()) / (1 + (len(scores) - 1) * expected * (1 - expected) * math.log(10) / 400)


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

    def enrol(self, trainer: Trainer, settings: SelfPlaySettings, state: dict[str, Any] | None) -> None:
        roster = Roster(trainer, settings)
        if state:
            roster.load_state_dict(state)
        if not roster.snapshots:
            roster.save_snapshot()
        self.rosters[trainer.name] = roster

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
            seat.frozen.actor.load_state_dict(seat.fielded.weights or roster.weights())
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
        waiting = any(seat.roster.trainer.training for seat in self.seats)
        finished = not any(seat.roster.trainer.training for seat in self.seats if seat.team == self.team)
        if trainer.step - roster.changed_at > roster.settings.team_change or (waiting and finished):
            return self.change_team()
        for seat in self.seats:
            if seat.side.ghost_steps > seat.roster.settings.swap_steps:
                self._field(seat)
        return False

    def change_team(self) -> bool:
        teams = list(dict.fromkeys(seat.team for seat in self.seats))
        old, self.team = self.team, teams[(teams.index(self.team) + 1) % len(teams) if self.team in teams else 0]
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
        if len(scores) and opponents:
            change = rating_change(roster.latest.elo, sum(rated.elo for rated in opponents) / len(opponents), scores)
            roster.latest.elo += change
            for rated in opponents:
                rated.elo -= change / len(opponents)
            outcomes = {"Win": scores == 1, "Draw": scores == 0.5, "Loss": scores == 0}
            roster.trainer.stats.add({f"Self-play/{name} Rate": games for name, games in outcomes.items()})
        roster.trainer.stats.add({ELO: roster.latest.elo}, StatsAggregationMethod.MOST_RECENT)
