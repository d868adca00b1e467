"""Agents' records (serialised `AgentInfo` messages) to and from `Steps`.

Decoding does no Python work for each field of each record. Protobuf parses messages that are written back to back as
one, and appends to the fields that it is told are lists, so one parse of the joined records gathers every column.
A player leaves out fields that are zero, which would lose track of whose value is whose. So we put a fence around
every record, with an explicit zero in each column: a record's value is whatever comes just before its closing fence.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from drillyard.errors import WireError
from drillyard.specs import ActionSpec, BehaviorSpec
from drillyard.steps import Array, Steps
from drillyard.wire import limits
from drillyard.wire.observations import ImageLayout, SensorDecoder, encode_observations
from drillyard.wire.schema import AgentInfo, Columns, Proto, nested, parse, varint

_MASK_FENCE = 2  # Zero is a real value in a mask.
_FENCE = bytes.fromhex(  # Written by hand, since protobuf would pack these values, and they then parse more slowly.
    "3d00000000"  # reward
    "4000 4800 5000"  # done, max_step_reached, id
    "5802"  # action_mask
    "6a020a00"  # an observation with an empty shape
    "7000 7d00000000"  # group_id, group_reward
)
_FEW = 24  # Up to this many records, a list is quicker than the three NumPy calls that would replace it.
_BATCH_BYTES = 256 << 10  # Decoding makes several copies, which are quick while they reuse the same memory.


class _IrregularError(Exception):
    """The columns do not line up with the records."""


class RecordDecoder:
    """Decodes the records of one behavior. Its first record says which sensors all of them must have."""

    def __init__(self, first_record: bytes, action_spec: ActionSpec, layout: ImageLayout) -> None:
        observations = parse(AgentInfo, first_record).observations
        if len(observations) > limits.SENSORS:
            raise WireError(f"An agent has {len(observations):,} sensors; the limit is {limits.SENSORS:,}.")
        self._sensors = sensors = [SensorDecoder(observation, layout) for observation in observations]
        self.spec = BehaviorSpec(tuple(sensor.spec for sensor in sensors), action_spec)
        mask_bytes = 16 * action_spec.mask_size  # while decoding
        self.row_bytes = sum(sensor.row_bytes for sensor in sensors) + mask_bytes
        self._batch = max(_BATCH_BYTES // (len(first_record) + mask_bytes + len(_FENCE)), 1)

        # What one record adds to the columns of shapes, floats and PNGs. An empty vector adds no floats.
        self._shapes = [*(b"".join(map(varint, sensor.wire_shape)) for sensor in sensors), b""]
        self._float_sizes = [sensor.row_bytes for sensor in sensors if sensor.row_bytes and not sensor.spec.compressed]
        self._png_count = sum(sensor.spec.compressed for sensor in sensors)

        branches = np.array(action_spec.discrete_branches, np.intp)
        self._mask_size = action_spec.mask_size
        self._branch_starts = branches.cumsum() - branches
        self._branch_of_choice = np.arange(len(branches)).repeat(branches)

    def decode(self, records: Sequence[bytes]) -> Steps:
        if len(records) > (batch := self._batch):
            return Steps.join([self.decode(records[at : at + batch]) for at in range(0, len(records), batch)])
        try:
            return self._gather(records)
        except _IrregularError:  # Either a record is wrong, or it is valid protobuf of a form that Unity never writes.
            return self._gather([self._regular(record) for record in records])

    def _gather(self, records: Sequence[bytes]) -> Steps:
        n = len(records)
        columns = parse(Columns, _FENCE.join([b"", *records, b""]))
        ended = _column(columns.done, n, np.bool_)
        return Steps(
            _column(columns.id, n, np.int64),
            self._observations(columns.observations, n),
            _column(columns.reward, n, np.uint32).view(np.float32),  # As bits, where -0.0 is not the fence's 0.
            ended,
            _column(columns.max_step_reached, n, np.bool_) & ended,
            self._allowed(columns.action_mask, n),
            _column(columns.group_id, n, np.int64),
            _column(columns.group_reward, n, np.uint32).view(np.float32),
        )

    def _observations(self, columns: Proto, n: int) -> tuple[Array, ...]:
        floats, pngs = columns.floats.data[:], columns.png[:] if self._png_count else []
        if (
            columns.shape[1:] != self._shapes * n
            or list(map(len, floats)) != self._float_sizes * n
            or len(pngs) != self._png_count * n
        ):
            raise _IrregularError
        obs, next_float, next_png = [], 0, 0
        for sensor in self._sensors:
            if sensor.spec.compressed:
                obs.append(sensor.decode(pngs[next_png :: self._png_count]))
                next_png += 1
            elif sensor.row_bytes:
                obs.append(sensor.decode(floats[next_float :: len(self._float_sizes)]))
                next_float += 1
            else:
                obs.append(sensor.decode([b""] * n))
        return tuple(obs)

    def _allowed(self, column: Any, n: int) -> Array:
        size = self._mask_size
        if not size:
            return np.empty((n, 0), np.bool_)
        if len(column) == n + 1:
            return np.ones((n, size), np.bool_)
        values = np.array(column, np.int32)
        fences = (values == _MASK_FENCE).nonzero()[0]
        if len(fences) != n + 1:
            raise _IrregularError
        ends = fences[1:]
        allowed: Array = values.take(ends[:, None] + np.arange(-size, 0), mode="clip") == 0
        allowed[ends - fences[:-1] != size + 1] = True  # An agent sends no mask until it first forbids something.
        usable = np.logical_or.reduceat(allowed, self._branch_starts, axis=1)
        if np.count_nonzero(usable) != usable.size:  # Something must be chosen even where everything is forbidden.
            allowed |= ~usable[:, self._branch_of_choice]
        return allowed

    def _regular(self, record: bytes) -> bytes:
        """Returns the record as Unity would write it, or says what is wrong with it."""
        info = parse(AgentInfo, record)
        if len(info.observations) != len(self._sensors):
            raise WireError(
                f"Agent {info.id} has {len(info.observations)} sensors, but the first agent had {len(self._sensors)}. "
                "Agents that share a behavior name need the same sensors."
            )
        for sensor, observation in zip(self._sensors, info.observations, strict=True):
            shape, count = tuple(observation.shape), len(observation.floats.data)
            if shape != sensor.wire_shape:
                raise sensor.error(
                    f"agent {info.id} gives it the shape {shape[:8]}, but the first agent gave {sensor.wire_shape}. "
                    "Agents that share a behavior name need the same sensors"
                )
            if bool(observation.png) != sensor.spec.compressed:
                raise sensor.error(f"agent {info.id} does not use the compression type that was first declared")
            if count != (0 if sensor.spec.compressed else sensor.row_bytes // 4):
                raise sensor.error(f"agent {info.id} sent {count} floats for the shape {shape}")
        info.DiscardUnknownFields()
        return bytes(info.SerializeToString())


def _column(column: Any, n: int, dtype: type[np.generic]) -> Array:
    if len(column) == n + 1:
        return np.zeros(n, dtype)
    if n <= _FEW:
        values = column[:]
        before_fences = np.array([value for value, after in pairwise(values) if not after], dtype)
    else:
        values = np.array(column, dtype)
        before_fences = values[:-1][np.logical_not(values[1:])]
    if len(before_fences) != n:
        raise _IrregularError
    return before_fences


def encode_records(steps: Steps, spec: BehaviorSpec) -> list[bytes]:
    """Returns a record for each row. Its observations must be of their specs' shapes and dtypes."""
    sensors = [encode_observations(*sensor) for sensor in zip(steps.obs, spec.observation_specs, strict=True)]
    scalars = (steps.agent, steps.reward, steps.ended, steps.interrupted, steps.group, steps.group_reward)
    return [
        AgentInfo(
            id=agent, reward=reward, done=ended, max_step_reached=cut, group_id=group, group_reward=shared
        ).SerializeToString()
        + (nested(11, forbidden.tobytes()) if forbidden.size else b"")
        + b"".join([nested(13, observation) for observation in obs])
        for agent, reward, ended, cut, group, shared, forbidden, *obs in zip(
            *(column.tolist() for column in scalars), ~steps.allowed, *sensors, strict=True
        )
    ]
