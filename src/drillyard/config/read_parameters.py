"""Reads `environment_parameters`, giving numbers, samplers and curricula one shape."""

from collections.abc import Mapping
from typing import Any, get_args

from drillyard.config.parameters import (
    MEASURES,
    CompletionCriteria,
    ConstantSampler,
    Lesson,
    MultiRangeUniformSampler,
    ParameterSettings,
    Sampler,
    UniformSampler,
)
from drillyard.config.report import Place, Report
from drillyard.config.sections import ABSENT, as_mapping, build, report_unknown
from drillyard.names import nearest, suggestion

SAMPLERS: dict[str, type[Sampler]] = {sampler.sampler_type: sampler for sampler in get_args(Sampler)}
SAMPLER_KEYS = ("sampler_type", "sampler_parameters")


def read_parameter(name: str, content: Any, place: Place, report: Report) -> ParameterSettings | None:
    if not name.isascii():
        report.error(place, "needs a name in ASCII, which is all that Unity's side channels carry.")
    if not (isinstance(content, Mapping) and "curriculum" in content):
        sampler = _read_sampler(content, place, report, (*SAMPLER_KEYS, "curriculum"))
        lesson = sampler and build(Lesson, {"name": name}, place, report, value=sampler)
        return ParameterSettings(curriculum=(lesson,)) if lesson else None
    entries = content["curriculum"]
    if not isinstance(entries, list | tuple) or not entries:
        report.error((*place, "curriculum"), "must be a list of lessons, each starting with '- name: ...'.")
        return None
    lessons = [
        _read_lesson(entry, (*place, "curriculum", index), report, last=index == len(entries) - 1)
        for index, entry in enumerate(entries)
    ]
    return build(ParameterSettings, content, place, report, curriculum=lessons if all(lessons) else ABSENT)


def _read_lesson(content: Any, place: Place, report: Report, last: bool) -> Lesson | None:
    content = as_mapping(content, place, report)
    if not report.is_sound(place):
        return None
    value = _read_sampler(content["value"], (*place, "value"), report, SAMPLER_KEYS) if "value" in content else None
    lesson = build(Lesson, {"name": f"Lesson{place[-1]}", **content}, place, report, value=value or ABSENT)
    place = (*place, "completion_criteria")
    if content.get("completion_criteria") is None:
        if not last:
            report.error(place, "is required in every lesson but the last.")
    elif last:
        report.warn(place, "is ignored: the last lesson never ends.")
    if lesson and lesson.completion_criteria:
        _check_criteria(lesson.completion_criteria, place, report)
    return lesson


def _check_criteria(criteria: CompletionCriteria, place: Place, report: Report) -> None:
    measure = criteria.measure
    if measure == "progress" and not 0 <= criteria.threshold <= 1:
        report.error((*place, "threshold"), f"must be from 0 to 1 for progress, but is {criteria.threshold:g}.")
    if measure in MEASURES or "/" in measure:  # A slash is how statistics are usually named, and is no slip.
        return
    shuffled = next((known for known in MEASURES if sorted(known) == sorted(measure.lower())), None)
    if meant := shuffled or nearest(measure, MEASURES, cutoff=0.8):
        advice = f"If it is a statistic, record it under a key with a slash, such as 'Game/{measure}'."
        report.error((*place, "measure"), f"is {measure!r}. Did you mean {meant!r}? {advice}")
    else:
        message = f"{measure!r} is not reward, progress or elo, so the game must record a statistic with that key."
        report.warn((*place, "measure"), message)


def _read_sampler(content: Any, place: Place, report: Report, keys: tuple[str, ...]) -> Sampler | None:
    if not isinstance(content, Mapping):
        return build(ConstantSampler, {"value": content}, place, report)
    unknown = [key for key in content if key not in keys]
    for key in unknown:
        report_unknown(key, keys, place, report)
    if missing := [key for key in SAMPLER_KEYS if content.get(key) is None]:
        if not unknown:
            report.error((*place, missing[0]), "is required.")
        return None
    kind = str(content["sampler_type"])
    if kind not in SAMPLERS:
        message = f"must be one of {', '.join(SAMPLERS)}, but is {kind[:80]!r}.{suggestion(kind, SAMPLERS)}"
        report.error((*place, "sampler_type"), message)
        return None
    place = (*place, "sampler_parameters")
    sampler = build(SAMPLERS[kind], content["sampler_parameters"], place, report)
    if isinstance(sampler, UniformSampler) and sampler.min_value > sampler.max_value and report.is_sound(place):
        report.error((*place, "min_value"), f"({sampler.min_value:g}) is more than max_value ({sampler.max_value:g}).")
    if isinstance(sampler, MultiRangeUniformSampler) and any(low > high for low, high in sampler.intervals):
        report.error((*place, "intervals"), "must each have the lower value first.")
    return sampler
