"""Ratings and intervals from a table of results."""

import math

import numpy as np

from drillyard.steps import Array

MEAN_RATING = 1200
ELO_PER_LOGIT = 400 / math.log(10)
Z = 1.959964  # A normal variable stays within this many deviations 95% of the time.


def bradley_terry(wins: Array, draws: Array) -> tuple[Array, Array]:
    """Fits expected score[i, j] = 1 / (1 + 10^((rating[j] - rating[i]) / 400)) (Bradley and Terry, 1952).

    `wins[i, j]` counts i's wins over j, and a draw scores a half. Each pair is given half a win and half a loss on
    top, which keeps an unbeaten player finite. Returns the ratings, and the half-width of each one's 95% interval.
    """
    wins = wins + (1 - np.eye(len(wins))) / 2
    games, points = wins + wins.T + draws, wins + draws / 2
    strength = np.zeros(len(wins))
    for _ in range(1000):  # Newton's method. A whole step can overshoot when the results are one-sided.
        expected = 1 / (1 + np.exp(strength - strength[:, None]))
        inverse = _invert(_laplacian(games * expected * (1 - expected)))
        step = inverse @ (points - games * expected).sum(1)
        strength += step / max(1, np.abs(step).max())
        if np.abs(step).max() < 1e-9:
            break
    # The sandwich estimate (White, 1982), since draws scatter less than the wins and losses that the model assumes.
    scatter = wins * (1 - expected) ** 2 + draws * (0.5 - expected) ** 2 + wins.T * expected**2
    variance = np.diag(inverse @ _laplacian(scatter) @ inverse)
    return MEAN_RATING + ELO_PER_LOGIT * strength, Z * ELO_PER_LOGIT * np.sqrt(variance)


def wilson(count: int, total: int) -> tuple[float, float]:
    """The 95% interval of a proportion (Wilson, 1927)."""
    middle, margin = count + Z**2 / 2, Z * math.sqrt(count * (total - count) / total + Z**2 / 4)
    return max((middle - margin) / (total + Z**2), 0.0), min((middle + margin) / (total + Z**2), 1.0)


def _laplacian(weights: Array) -> Array:
    matrix: Array = np.diag(weights.sum(1)) - weights
    return matrix


def _invert(laplacian: Array) -> Array:
    """The inverse among ratings that sum to zero, since only their differences are known."""
    inverse: Array = np.linalg.inv(laplacian + 1 / len(laplacian)) - 1 / len(laplacian)
    return inverse
