"""Environment parameters' distributions. Given a seed, they draw the very numbers that a Unity player draws."""

import math
from collections.abc import Iterator
from itertools import repeat

import numpy as np

from drillyard.envs.side_channels.formats import Parameter, ParameterKind

MODULUS = 2**31 - 1


def dotnet_integers(seed: int) -> Iterator[int]:
    """Yields what .NET's `System.Random(seed).Next()` does: Knuth's subtractive generator, with a lag of 21."""
    table = [0] * 55  # .NET's entry i is at i % 55.
    table[0] = previous = 161803398 - min(abs(seed), MODULUS)
    current = 1
    for i in range(1, 55):
        table[21 * i % 55] = current
        previous, current = current, _subtract(previous, current)
    for i in [*range(1, 56)] * 4:
        table[i % 55] = _subtract(table[i % 55], table[(i + 31) % 55])
    i = 0
    while True:
        i = (i + 1) % 55
        table[i] = min(_subtract(table[i], table[(i + 21) % 55]), MODULUS - 1)
        yield table[i]


def _subtract(a: int, b: int) -> int:
    difference = (a - b + 2**31) % 2**32 - 2**31  # It wraps around as a C# int does.
    return difference + MODULUS if difference < 0 else difference


def _units(seed: int) -> Iterator[float]:
    return (integer * (1 / MODULUS) for integer in dotnet_integers(seed))


def _gaussian(seed: int, mean: float, deviation: float) -> Iterator[float]:
    """Marsaglia's polar method."""
    units = _units(seed)
    while True:
        u, v = 2 * next(units) - 1, 2 * next(units) - 1
        if 0 < (square := u * u + v * v) < 1:
            scale = math.sqrt(-2 * math.log(square) / square)
            yield float(np.float32(mean + deviation * v * scale))
            yield float(np.float32(mean + deviation * u * scale))


def _ranges(seed: int, bounds: tuple[float, ...]) -> Iterator[float]:
    """Picks an interval with a chance in proportion to its width, and then a point in it. All is in float32."""
    lows, highs = np.array(bounds, np.float32).reshape(-1, 2).T
    widths = highs - lows
    shares = np.cumsum(widths / (widths.sum() or np.float32(1)))
    for point, choice in zip(_units(seed), _units(seed + 1), strict=True):
        interval = (shares >= np.float32(choice) * shares[-1]).argmax()
        yield float(lows[interval] + np.float32(point) * widths[interval])


def draws(parameter: Parameter) -> Iterator[float]:
    """Yields the parameter's values without end."""
    if parameter.kind == ParameterKind.CONSTANT:
        return repeat(parameter.values[0])
    if parameter.kind == ParameterKind.GAUSSIAN:
        return _gaussian(parameter.seed, *parameter.values)
    return _ranges(parameter.seed, parameter.values)  # A uniform sampler is one of a single interval.
