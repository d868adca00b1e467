"""Environment parameters. After loading, each is a curriculum, and each lesson's value is a sampler."""

from typing import Annotated, ClassVar

from pydantic import Field

from drillyard.config.fields import Bool, Int32, Natural, Real, Section, Text

MEASURES = ("reward", "progress", "elo")
Float32 = Annotated[Real, Field(ge=-3.4e38, le=3.4e38)]  # The side channel carries single precision.


class SamplerSettings(Section):
    """What every sampler's `sampler_parameters` has."""

    sampler_type: ClassVar[str]

    seed: Int32 = -1
    """-1 derives one from the run's seed."""


class ConstantSampler(SamplerSettings):
    """`sampler_parameters` for `constant`. A plain number means the same."""

    sampler_type = "constant"

    value: Float32 = 0.0
    """The value."""


class UniformSampler(SamplerSettings):
    """`sampler_parameters` for `uniform`."""

    sampler_type = "uniform"

    min_value: Float32 = 0.0
    """The lowest value."""
    max_value: Float32 = 1.0
    """The highest value."""


class GaussianSampler(SamplerSettings):
    """`sampler_parameters` for `gaussian`."""

    sampler_type = "gaussian"

    mean: Float32 = 1.0
    """The mean."""
    st_dev: Annotated[Real, Field(ge=0, le=3.4e38)] = 1.0
    """The standard deviation."""


class MultiRangeUniformSampler(SamplerSettings):
    """`sampler_parameters` for `multirangeuniform`."""

    sampler_type = "multirangeuniform"

    intervals: Annotated[tuple[tuple[Float32, Float32], ...], Field(min_length=1)] = ((0.0, 1.0),)
    """Pairs of lowest and highest value."""


Sampler = ConstantSampler | UniformSampler | GaussianSampler | MultiRangeUniformSampler


class CompletionCriteria(Section):
    """`completion_criteria`: when a lesson ends."""

    behavior: Text
    """The behavior that is measured."""
    measure: Text = "reward"
    """`reward` or `progress`; or, beyond ML-Agents, `elo` or the key of a statistic that the game records."""
    min_lesson_length: Natural = 0
    """Episodes that the lesson lasts at least, and that the reward is averaged over."""
    signal_smoothing: Bool = True
    """Blends the measure with its earlier values."""
    threshold: Real = 0.0
    """The value to exceed. For `progress`, a share of `max_steps`."""
    require_reset: Bool = False
    """Resets the game when this lesson ends."""


class Lesson(Section):
    """Each entry of a `curriculum`."""

    value: Sampler
    """A number, or `sampler_type` with `sampler_parameters`."""
    name: Text
    """The name shown when the lesson starts."""
    completion_criteria: CompletionCriteria | None = None
    """Required in every lesson but the last."""


class ParameterSettings(Section):
    """Each entry of `environment_parameters`. A number or a sampler in its place is a curriculum of one lesson."""

    curriculum: Annotated[tuple[Lesson, ...], Field(min_length=1)]
    """The lessons, in order."""
