"""How well a behavior has done so far: its best weights, and whether it has earned an early stop."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeAlias

import numpy as np
from torch import Tensor

from drillyard.config import StoppingSettings
from drillyard.steps import Array

RECENT_EPISODES, FEWEST_EPISODES = 100, 20
CLEAR_CHANGE = 5  # standard errors. Every place in the window is tried, again and again, so the bar is high.
ROUNDS = 2  # With many agents, the score covers this many episodes for each.

Verdict: TypeAlias = Literal["target", "plateau"]
Reason: TypeAlias = Literal["max_steps", "target", "plateau", "time", "callback", "interrupt", "editor"]


@dataclass(frozen=True)
class Situation:
    """What a run knows that makes returns comparable, or not."""

    lessons: Mapping[str, int] = field(default_factory=dict)
    last_lessons: bool = True
    elo: float | None = None  # Under self-play it is the score, since returns stay level while both sides improve.


@dataclass(frozen=True)
class Best:
    step: int
    score: float
    weights: dict[str, Tensor]  # under the learner's keys


def since_change(returns: Array, fewest: int) -> Array:
    """Drops the returns before the clearest change in their mean, if it is clear, but keeps the `fewest` latest.

    With the first k of n on one side, the two means are z standard errors apart:
    z^2 = (sum of the first k deviations)^2 n / (k (n - k) variance).
    """
    n = len(returns)
    if n <= fewest:
        return returns
    k, deviations = np.arange(1, n - fewest + 1), returns - returns.mean()
    gaps = deviations.cumsum()[: len(k)] ** 2 * n / (k * (n - k))
    return returns[k[gaps.argmax()] :] if gaps.max() > CLEAR_CHANGE**2 * np.mean(deviations**2) else returns


class Standing:
    """Scores count only among the same lessons, and only once a whole window of episodes has ended in them.

    When a crowd starts together, the short episodes end first. So the window grows with the number of agents, and one
    more episode for each must have ended, to push those out of it.
    """

    def __init__(self, rules: StoppingSettings | None, snapshot: Callable[[], dict[str, Tensor]]) -> None:
        self.rules, self.snapshot = rules or StoppingSettings(), snapshot
        self.verdict: Verdict | None = None
        self.agents = 0  # the most that have been alive at once
        self._begin({"lessons": {}, "rated": False})

    def _begin(self, terms: dict[str, Any]) -> None:
        self.terms, self.episodes = terms, 0
        self.best: Best | None = None
        self.gain: tuple[int, float] | None = None  # the step and score of the last rise by more than `min_gain`

    def window(self, returns: Array) -> Array:
        """The latest returns, of which the score is the mean. Where episodes are long, 100 span many policies."""
        rounds = ROUNDS * self.agents
        return since_change(returns[-max(RECENT_EPISODES, rounds) :], max(FEWEST_EPISODES, rounds))

    def note(self, step: int, episodes: int, recent_return: float | None, situation: Situation) -> None:
        """Call it before an update, while the weights are those that earned the score."""
        if (terms := {"lessons": dict(situation.lessons), "rated": situation.elo is not None}) != self.terms:
            self._begin(terms)
        self.episodes += episodes
        score, rules = recent_return if situation.elo is None else situation.elo, self.rules
        if score is None or self.episodes < max(RECENT_EPISODES, (ROUNDS + 1) * self.agents):
            return
        if self.best is None or score > self.best.score:
            self.best = Best(step, score, self.snapshot())
        if self.gain is None or score > self.gain[1] + rules.min_gain:
            self.gain = step, score
        if situation.last_lessons:
            target = rules.target_reward if situation.elo is None else rules.target_elo
            if target is not None and score >= target:
                self.verdict = "target"
            elif rules.plateau_steps and step - self.gain[0] >= rules.plateau_steps:
                self.verdict = "plateau"

    @property
    def measure(self) -> str:
        return "Elo" if self.terms["rated"] else "mean return"

    def explain(self) -> str:
        if self.verdict == "target":
            return f"its {self.measure} has reached the target."
        return f"its {self.measure} has not risen for {self.rules.plateau_steps} steps."

    def state_dict(self) -> dict[str, Any]:
        """The verdict is left out: a resumed run reaches its own, by the rules that it is given.

        So is the count of episodes, since its agents all start together again.
        """
        best = vars(self.best) if self.best else None
        return {"terms": self.terms, "best": best, "gain": self.gain}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        self.terms, self.gain = state["terms"], state["gain"]
        self.best = Best(**state["best"]) if state["best"] else None
