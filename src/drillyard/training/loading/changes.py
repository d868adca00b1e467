"""How a behavior's sensors and actions have changed since a checkpoint was saved."""

import re
from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from drillyard.specs import BehaviorSpec, ObservationSpec
from drillyard.steps import Array

NEW = -1  # In an array of old places: there was none.


def places(old: int, new: int) -> Array:
    """Where each of `new` entries was, if entries come and go at the end."""
    return np.where(np.arange(new) < old, np.arange(new), NEW)


def shifted(where: Array, offset: int | Array) -> Array:
    return np.where(where == NEW, NEW, where + offset)


def _unstacked(sensor: ObservationSpec) -> tuple[str, int]:
    """The name without the sizes that Unity writes into it, and the number of frames."""
    stack = re.match(r"StackingSensor_size([1-9]\d{0,8})_", sensor.name)
    name = re.sub(r"^VectorSensor_size\d+", "VectorSensor", sensor.name[stack.end() if stack else 0 :])
    return name, int(stack[1]) if stack and sensor.shape[0] % int(stack[1]) == 0 else 1


def _frame(sensor: ObservationSpec) -> tuple[int, ...]:
    """What two sensors must share for weights to carry over: the rank, and an image's height and width."""
    return sensor.shape[1:] if len(sensor.shape) == 3 else (len(sensor.shape),)


def entry_places(old: ObservationSpec, new: ObservationSpec) -> Array:
    """Where each entry of a vector or an entity, or each channel of an image, was. Stacks end with the newest frame."""
    if len(new.shape) == 2:
        return places(old.shape[1], new.shape[1])
    if old.shape == new.shape and not (old.name and new.name):
        return np.arange(new.shape[0])
    before, now = _unstacked(old)[1], _unstacked(new)[1]
    width, frame = old.shape[0] // before, np.arange(before - now, before)[:, None]
    return np.where(frame < 0, NEW, shifted(places(width, new.shape[0] // now), frame * width)).ravel()


def _alike(old: ObservationSpec, new: ObservationSpec) -> bool:
    return old.shape == new.shape and np.array_equal(where := entry_places(old, new), np.arange(len(where)))


def _title(sensor: ObservationSpec, index: int) -> str:
    return f"{sensor.name or f'sensor {index}'} {list(sensor.shape)}"


@dataclass(frozen=True)
class Change:
    old: BehaviorSpec
    new: BehaviorSpec
    rigid: Collection[int] = ()  # new sensors with plug-in encoders, whose weights cannot be traced to their inputs

    @cached_property
    def sources(self) -> dict[int, int]:
        """For each sensor that was there before, its old index. Unity sorts by name, so the order says little."""
        found: dict[int, int] = {}
        likenesses: list[Callable[[ObservationSpec], Hashable]] = [
            lambda sensor: (sensor.name, sensor.shape),
            lambda sensor: (_unstacked(sensor)[0], _frame(sensor)),
            lambda sensor: sensor.shape,  # It was renamed.
        ]
        for likeness in likenesses:
            for index, sensor in enumerate(self.new.observation_specs):
                for source, old in enumerate(self.old.observation_specs):
                    free = index not in found and source not in found.values()
                    if free and likeness(old) == likeness(sensor) and (index not in self.rigid or _alike(old, sensor)):
                        found[index] = source
        return found

    def entries(self, index: int) -> Array:
        return entry_places(self.old.observation_specs[self.sources[index]], self.new.observation_specs[index])

    @property
    def continuous(self) -> Array:
        return places(self.old.action_spec.continuous_size, self.new.action_spec.continuous_size)

    @property
    def choices(self) -> Array:
        """Where each discrete choice was, with the branches side by side."""
        old, new = self.old.action_spec.discrete_branches, self.new.action_spec.discrete_branches
        parts = [shifted(places(sum(old[i : i + 1]), size), sum(old[:i])) for i, size in enumerate(new)]
        return np.concatenate([np.zeros(0, int), *parts])

    def __bool__(self) -> bool:
        """Whether any weight would have to move. A new name alone moves none."""
        old, new = ([(s.shape, s.observation_type) for s in spec.observation_specs] for spec in (self.old, self.new))
        if old != new or self.old.action_spec != self.new.action_spec:
            return True
        if any(self.sources.get(index) != index for index in range(len(new))):
            return True
        return not all(map(_alike, self.old.observation_specs, self.new.observation_specs))

    def describe(self) -> list[str]:
        lines, old = [], self.old.observation_specs
        for index, sensor in enumerate(self.new.observation_specs):
            if (source := self.sources.get(index)) is None:
                joins = len(sensor.shape) == 2 and any(len(old[kept].shape) == 2 for kept in self.sources.values())
                effect = "and its entities join the others' at once" if joins else "and has no effect yet"
                lines.append(f"{_title(sensor, index)}: new, {effect}.")
                continue
            same = (old[source].name, old[source].shape) == (sensor.name, sensor.shape)
            was = "" if same else f", from {_title(old[source], source)}"
            count = old[source].shape[len(sensor.shape) == 2]
            lines.append(f"{_title(sensor, index)}: {_tally(self.entries(index), count)}{was}.")
        gone = [_title(sensor, index) for index, sensor in enumerate(old) if index not in self.sources.values()]
        lines += [f"{title}: dropped, so the policy may act differently." for title in gone]
        before, now = self.old.action_spec, self.new.action_spec
        if before.continuous_size or now.continuous_size:
            lines.append(f"Continuous actions: {_tally(self.continuous, before.continuous_size)}.")
        if before.mask_size or now.mask_size:
            lines.append(f"Branches {list(now.discrete_branches)}: {_tally(self.choices, before.mask_size)}.")
        return lines


def _tally(where: Array, before: int) -> str:
    kept = int((where != NEW).sum())
    changes = {"new": len(where) - kept, "dropped": before - kept}
    return ", ".join([f"{kept} kept", *(f"{count} {word}" for word, count in changes.items() if count)])
