"""Action specs (`Brain` messages) and actions (`AgentAction` messages), to and from the wire."""

import functools
from collections.abc import Sequence

import numpy as np

from drillyard.errors import WireError
from drillyard.specs import ActionSpec
from drillyard.steps import Actions
from drillyard.wire import limits
from drillyard.wire.schema import Brain, Proto, nested


def decode_brain(brain: Proto) -> ActionSpec:
    if brain.actions.continuous or brain.actions.discrete:
        continuous, branches = brain.actions.continuous, tuple(brain.actions.branches)
    elif brain.old_is_continuous:  # Old recordings have only these fields.
        continuous, branches = sum(brain.old_sizes[:1]), ()
    else:
        continuous, branches = 0, tuple(brain.old_sizes)
    if continuous < 0 or min(branches, default=1) < 1 or continuous + sum(branches) > limits.ACTIONS:
        raise WireError(
            f"The behavior {brain.name!r} declares {continuous} continuous actions and branches of sizes "
            f"{list(branches[:24])}. Each branch needs at least 1 choice, and the limit in all is {limits.ACTIONS:,}. "
            "Check its Behavior Parameters."
        )
    return ActionSpec(continuous, branches)


def encode_brain(key: str, spec: ActionSpec, is_training: bool = True) -> Proto:
    actions = {"continuous": spec.continuous_size, "discrete": spec.discrete_size, "branches": spec.discrete_branches}
    return Brain(name=key, is_training=is_training, actions=actions)


def encode_actions(actions: Actions) -> bytes:
    """Returns a serialised `Records` message with an `AgentAction` for each row.

    A varint may be padded, so every row can have one layout, and each kind of action is a single strided copy.
    """
    continuous, discrete = actions.continuous, actions.discrete
    n, branches = discrete.shape
    width = 1
    if discrete.size:
        discrete = discrete.astype(np.uint32)
        width = (int(discrete.max()).bit_length() + 6) // 7 or 1
    blank, floats_at = _blank_row(continuous.shape[1], branches * width)
    rows, stride = blank * n, len(blank)
    if continuous.size:
        np.ndarray(continuous.shape, "<f4", rows, floats_at, (stride, 4))[...] = continuous
    if discrete.size:
        digits = np.ndarray((width, n, branches), np.uint8, rows, stride - branches * width, (1, stride, width))
        for place in range(width - 1):
            digits[place] = discrete & 127 | 128
            discrete >>= 7
        digits[-1] = discrete
    return bytes(rows)


@functools.lru_cache(256)
def _blank_row(floats: int, varint_bytes: int) -> tuple[bytearray, int]:
    """Returns one row's bytes with the values left zero, and where its floats start."""
    continuous = nested(6, bytes(4 * floats)) if floats else b""
    discrete = nested(7, bytes(varint_bytes)) if varint_bytes else b""
    row = nested(1, continuous + discrete)
    return bytearray(row), len(row) - len(discrete) - 4 * floats


def decode_actions(messages: Sequence[Proto], spec: ActionSpec) -> Actions:
    """Returns parsed `AgentAction` messages as arrays."""
    continuous, discrete = [each.continuous[:] for each in messages], [each.discrete[:] for each in messages]
    for sizes in set(zip(map(len, continuous), map(len, discrete), strict=True)):
        if sizes != (spec.continuous_size, spec.discrete_size):
            raise WireError(
                f"An action has {sizes[0]} continuous and {sizes[1]} discrete values, but its behavior takes "
                f"{spec.continuous_size} and {spec.discrete_size}."
            )
    return Actions(
        np.array(continuous, np.float32).reshape(len(messages), spec.continuous_size),
        np.array(discrete, np.int32).reshape(len(messages), spec.discrete_size),
    )
