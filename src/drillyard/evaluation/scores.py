"""A model's mean return."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from drillyard.config.document import merge
from drillyard.errors import RunError
from drillyard.evaluation.episodes import PATIENCE, Episodes, Scoreboard
from drillyard.evaluation.playback import Models, play_models


@dataclass(frozen=True)
class Score:
    mean_return: float  # own plus group reward, undiscounted
    interval: tuple[float, float] | None  # 95% confidence for the mean; None after a single episode
    episodes: int
    mean_length: float  # decisions


@dataclass(frozen=True)
class Evaluation(Score):
    """The score of all episodes together, and of each behavior's."""

    behaviors: dict[str, Score]
    seed: int


def evaluate(
    model: str | Path,
    env: str | Path | None = None,
    episodes: int = 100,
    *,
    seed: int | None = None,
    deterministic: bool = False,
    patience: int = PATIENCE,
    overrides: Mapping[str, Any] | None = None,
) -> Evaluation:
    """Scores an `.onnx` file or a run's folder on the first `episodes` episodes that each behavior starts.

    `env` is what `--env` takes, and `overrides` holds other `env_settings` and `engine_settings`. It gives up after
    `patience` exchanges in which no counted episode starts or ends.
    """
    models = Models(model)
    settings = models.settings(with_game(overrides, env, seed))
    counted = Episodes(episodes, patience, models.trained)
    for turn, episode in counted.follow(play_models(models, settings, deterministic)):
        if not np.isfinite((turn.steps.reward + turn.steps.group_reward)[episode >= 0]).all():
            raise RunError(f"An agent of {turn.key} got a reward of NaN or infinity. Look for a division by zero.")
    behaviors = {name: _score([board]) for name, board in counted.boards.items()}
    return Evaluation(
        **vars(_score(list(counted.boards.values()))), behaviors=behaviors, seed=settings.env_settings.seed
    )


def with_game(overrides: Mapping[str, Any] | None, env: str | Path | None, seed: int | None) -> dict[str, Any]:
    given = {key: value for key, value in (("env_path", env), ("seed", seed)) if value is not None}
    return merge(overrides or {}, {"env_settings": given})


def _score(boards: Sequence[Scoreboard]) -> Score:
    returns = np.concatenate([board.returns for board in boards])
    n, mean, interval = len(returns), float(returns.mean()), None
    if n > 1:
        margin = student_t(n - 1) * float(returns.std(ddof=1)) / math.sqrt(n)
        interval = mean - margin, mean + margin
    return Score(mean, interval, n, float(np.mean([board.lengths for board in boards])))


def student_t(freedom: int, confidence: float = 0.95) -> float:
    """Solves P(|T| < t) = confidence. With t = sqrt(freedom) tan(a), the density of a goes as cos(a)^(freedom - 1)."""
    edges = np.linspace(0, min(math.pi / 2, 10 / math.sqrt(freedom)), 4001)
    mass = np.cumsum(np.cos((edges[1:] + edges[:-1]) / 2) ** (freedom - 1))
    return math.sqrt(freedom) * math.tan(np.interp(confidence, mass / mass[-1], edges[1:]))
