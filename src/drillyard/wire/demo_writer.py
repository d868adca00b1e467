"""Writing `.demo` files that Unity and ML-Agents read."""

import dataclasses
import os.path
from pathlib import Path
from typing import Self

import numpy as np

from drillyard.errors import DemoError
from drillyard.specs import BehaviorSpec, DimensionProperty, split_team
from drillyard.steps import Actions, Steps
from drillyard.wire.actions import encode_brain
from drillyard.wire.demo_reader import HEADER_BYTES
from drillyard.wire.records import encode_records
from drillyard.wire.schema import DemoMeta, DemoPair, varint

# A file does not say which package wrote it, so these are all that shows that an image has its channels first.
_CHANNELS_FIRST = (DimensionProperty.NONE, *[DimensionProperty.TRANSLATIONAL_EQUIVARIANCE] * 2)


def check_destination(path: Path, overwrite: bool) -> None:
    if path.suffix.lower() != ".demo":
        raise DemoError(f"Cannot record to {path}: a demonstration's name must end in .demo.")
    if os.path.lexists(path) and not overwrite:
        raise DemoError(f"{path} exists already. Choose another name, or replace it with --force (overwrite=True).")


class DemoWriter:
    """Streams one agent's steps to a file, which can be read up to the latest `write` even if it is never closed."""

    def __init__(
        self, path: str | Path, behavior: str, spec: BehaviorSpec, *, name: str | None = None, overwrite: bool = False
    ) -> None:
        """`behavior` may end in `?team=N`. `name` is what Unity's inspector shows: by default, the file's."""
        self.path = Path(path)
        self.steps = self.episodes = 0
        self._reward = 0.0
        self._name = (name or self.path.stem).encode("ascii", "replace").decode()[:16]
        self._in_force = spec.action_spec.empty_action(1)
        sensors = [
            dataclasses.replace(sensor, dimension_property=_CHANNELS_FIRST) if len(sensor.shape) == 3 else sensor
            for sensor in spec.observation_specs
        ]
        self._spec = BehaviorSpec(tuple(sensors), spec.action_spec)
        check_destination(self.path, overwrite)
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._file = self.path.open("wb" if overwrite else "xb", buffering=0)
        except OSError as error:
            raise DemoError(f"Cannot record to {path}: {error.strerror}. Choose another name.") from None
        key = "{}?team={}".format(*split_team(behavior))  # Without a team, readers take the file for an old one.
        brain = encode_brain(key, spec.action_spec, is_training=False).SerializeToString()
        self._put(self._header() + varint(len(brain)) + brain)

    def write(self, steps: Steps, actions: Actions) -> None:
        """Appends rows. Row t of `actions` answers row t of `steps`, and is ignored where that is an ending."""
        self._check(steps, actions)
        # The file pairs each record with the action before it, and starts each episode from zeros.
        deciding = ~steps.ended[:, None]
        continuous = np.concatenate([self._in_force.continuous, np.where(deciding, actions.continuous, 0)])
        discrete = np.concatenate([self._in_force.discrete, np.where(deciding, actions.discrete, 0)]).astype(np.int32)
        records = encode_records(dataclasses.replace(steps, agent=np.ones_like(steps.agent)), self._spec)
        pairs = [
            DemoPair(agent_info=record, action={"continuous": floats, "discrete": choices}).SerializeToString()
            for record, floats, choices in zip(records, continuous[:-1].tolist(), discrete[:-1].tolist(), strict=True)
        ]
        self._put(b"".join([varint(len(pair)) + pair for pair in pairs]))
        self._in_force = Actions(continuous[-1:], discrete[-1:])
        self.steps += len(steps)
        self.episodes += int(np.count_nonzero(steps.ended))
        self._reward += float(steps.reward.sum(dtype=np.float64))

    def close(self) -> None:
        if not self._file.closed:
            with self._file:
                self._file.seek(0)
                self._put(self._header())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _header(self) -> bytes:
        episodes = self.episodes + 1  # Unity counts closing as the end of one more.
        meta = DemoMeta(api_version=1, name=self._name, steps=self.steps, episodes=episodes)
        meta.mean_reward = self._reward / episodes
        while meta.ByteSize() >= HEADER_BYTES:  # Large counts leave less room for the name.
            meta.name = meta.name[:-1]
        return bytes(varint(meta.ByteSize()) + meta.SerializeToString()).ljust(HEADER_BYTES, b"\0")

    def _put(self, data: bytes) -> None:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[self._file.write(rest) :]
        except OSError as error:
            raise DemoError(f"Cannot write to {self.path}: {error.strerror}. Earlier steps are kept.") from None

    def _check(self, steps: Steps, actions: Actions) -> None:
        n, sensors, wanted = len(steps), self._spec.observation_specs, self._spec.action_spec
        given = [f"{obs.dtype}{list(obs.shape)}" for obs in steps.obs]
        expected = [f"{np.dtype(sensor.dtype)}{[n, *sensor.shape]}" for sensor in sensors]
        given += [f"actions {actions.continuous.shape} and {actions.discrete.shape}"]
        expected += [f"actions {n, wanted.continuous_size} and {n, wanted.discrete_size}"]
        if given != expected:
            raise DemoError(f"Cannot record {', '.join(given)} to {self.path}: its spec needs {', '.join(expected)}.")
