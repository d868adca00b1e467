"""The `.demo` format, as it is stored: a header, the brain, and pairs of a record and the action in force before it."""

import itertools
from dataclasses import dataclass

import numpy as np

from drillyard.errors import WireError
from drillyard.specs import ActionSpec, BehaviorSpec
from drillyard.steps import Actions, Array, Steps
from drillyard.wire import limits
from drillyard.wire.actions import decode_actions, decode_brain
from drillyard.wire.observations import ImageLayout
from drillyard.wire.records import RecordDecoder
from drillyard.wire.schema import AgentInfo, Brain, DemoMeta, DemoPair, Proto, parse

HEADER_BYTES = 33
MAX_FILE_BYTES = 2 << 30
MAX_DECODED_BYTES = 4 << 30
MAX_PAIRS = 5_000_000
_EMPTY = "It holds no steps. Was the agent asked for any decision while recording?"


@dataclass(frozen=True, slots=True)
class Recording:
    """One file's content, with nothing shifted or added."""

    header: Proto  # DemoMeta
    behavior: str  # `Name?team=N`, or a bare name in old files
    spec: BehaviorSpec
    stored_shapes: tuple[tuple[int, ...], ...]  # per sensor; old packages put an image's channels last
    steps: Steps
    actions: Actions  # zeros where a pair has none
    has_action: Array  # [n] bool
    cut_short: bool
    guessed_branches: bool  # The file does not give the branches' sizes, so they are the least that fit its actions.


def decode_demo(data: bytes, floats_hwc: bool = False, branches: tuple[int, ...] = ()) -> Recording:
    """Raises `WireError`. `branches` are the sizes to assume if the file leaves them out."""
    if len(data) < HEADER_BYTES or data[0] >= HEADER_BYTES:
        raise WireError("It does not start with a demonstration's header.")
    header = parse(DemoMeta, data[1 : 1 + data[0]])
    if header.api_version not in (0, 1) or header.steps < 0:
        raise WireError(
            f"Its header gives format {header.api_version} and {header.steps} steps; format 1 is the latest."
        )
    start, end = _delimited(data, HEADER_BYTES)
    if end > len(data) or start == end:
        raise WireError(_EMPTY)
    if data[start] == 1 << 3 and not _is_pair(data, end):  # Only old brains have field 1, the observation's size.
        raise WireError("Its format is too old: it is from an early beta of ML-Agents. Record it again.")
    brain = parse(Brain, data[start:end])
    pairs, cut_short = _split_pairs(data, end, header.steps)
    records = [pair.agent_info for pair in pairs]
    declared = decode_brain(brain)
    actions, has_action = _decode_actions([pair.action for pair in pairs], declared)

    # The brain leaves out the actions of actuator components, while the pairs have them all.
    width = actions.discrete.shape[1]
    known = next((sizes for sizes in (declared.discrete_branches, branches) if len(sizes) == width), None)
    sizes = known or tuple(max(int(most), 0) + 1 for most in actions.discrete.max(0))
    if sum(sizes) > limits.ACTIONS:
        raise WireError(f"Its discrete actions pass the limit of {limits.ACTIONS:,} choices.")
    decoder = RecordDecoder(records[0], ActionSpec(actions.continuous.shape[1], sizes), ImageLayout(False, floats_hwc))
    _check_size(len(records) * decoder.row_bytes)
    steps = decoder.decode(records)
    shapes = tuple(tuple(sensor.shape) for sensor in parse(AgentInfo, records[0]).observations)
    guessed = bool(width) and known is None
    return Recording(header, brain.name, decoder.spec, shapes, steps, actions, has_action, cut_short, guessed)


def _check_size(decoded_bytes: int) -> None:
    if decoded_bytes > MAX_DECODED_BYTES:
        raise WireError(
            f"It would unpack to {decoded_bytes / 2**30:,.1f} GiB, and the limit is {MAX_DECODED_BYTES >> 30} GiB. "
            "Record several shorter files."
        )


def _delimited(data: bytes, at: int) -> tuple[int, int]:
    """Returns where the message after a varint length starts and ends. If it is cut off, that is past the data."""
    length = 0
    for place, byte in enumerate(data[at : at + 5]):
        length |= (byte & 127) << 7 * place
        if byte < 128:
            return at + place + 1, at + place + 1 + length
    if at + 5 <= len(data):
        raise WireError(f"It is damaged at byte {at:,}.")
    return len(data), len(data) + 1


def _is_pair(data: bytes, at: int) -> bool:
    """The first format stored bare records, with the observations as floats in field 1."""
    try:
        return bool(parse(AgentInfo, parse(DemoPair, data[slice(*_delimited(data, at))]).agent_info).observations)
    except WireError:
        return False


def _split_pairs(data: bytes, at: int, count: int) -> tuple[list[Proto], bool]:
    """Returns the pairs, and whether the file was cut short. A recording that crashed has a count of 0."""
    closed = bool(count) and data.endswith(data[1 : 1 + data[0]])  # Unity repeats the header when it closes a file.
    filled = len(data) if count else len(data.rstrip(b"\0"))  # A power cut can leave zeros for the last blocks.
    pairs: list[Proto] = []
    while at < len(data) and len(pairs) != (count or -1):
        start, end = _delimited(data, at)
        if end > len(data) or filled <= end < len(data):
            if closed or data[start : start + 1] not in (b"", b"\n", b"\0"):  # Every pair starts with field 1.
                raise WireError(f"It is damaged at byte {at:,}.")
            break
        pair = parse(DemoPair, data[start:end])
        if not pair.agent_info:
            raise WireError(f"It is damaged at byte {at:,}.")
        pairs.append(pair)
        if max(count, len(pairs)) > MAX_PAIRS:
            raise WireError(f"It has more than {MAX_PAIRS:,} steps, which is the limit. Record several shorter files.")
        at = end
    if not pairs:
        raise WireError(_EMPTY)
    if len(pairs) == count and len(data) - at > 2 * HEADER_BYTES:
        raise WireError(f"It is damaged: {len(data) - at:,} bytes follow the {count:,} steps that its header counts.")
    return pairs, len(pairs) != count


def _decode_actions(messages: list[Proto], declared: ActionSpec) -> tuple[Actions, Array]:
    present = np.array([bool(each.continuous or each.discrete or each.old_values) for each in messages])
    stored = list(itertools.compress(messages, present))
    spec = declared
    if stored and not (stored[0].continuous or stored[0].discrete):  # Before package 1.7, one field held either kind.
        field = "continuous" if declared.continuous_size else "discrete"
        for each in stored:
            values = each.old_values[:]
            if field == "discrete" and not all(value.is_integer() and abs(value) < 2**31 for value in values):
                raise WireError(f"Its discrete action {values[:8]} is not made of whole numbers.")
            getattr(each, field).extend(values if field == "continuous" else map(int, values))
    if stored:
        spec = ActionSpec(len(stored[0].continuous), (1,) * len(stored[0].discrete))
    _check_size(4 * len(messages) * (spec.continuous_size + spec.discrete_size))
    actions, found = spec.empty_action(len(messages)), decode_actions(stored, spec)
    actions.continuous[present], actions.discrete[present] = found.continuous, found.discrete
    return actions, present
