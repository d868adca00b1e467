"""Whole messages: the handshake, exchanges and replies, for the trainer's end and for a player's.

player                          trainer
encode_player_hello()      ->   decode_player_hello
decode_trainer_hello       <-   encode_trainer_hello(seed, num_areas)
READY                      ->
decode_reply               <-   encode_reply(Reply(reset=True))
ExchangeEncoder.encode     ->   ExchangeDecoder.decode
decode_reply               <-   encode_reply, and so on until either end sends CLOSE
"""

from collections.abc import Mapping
from typing import NamedTuple

from drillyard.errors import WireError
from drillyard.specs import ActionSpec, BehaviorSpec
from drillyard.steps import Exchange, Reply
from drillyard.wire import limits
from drillyard.wire.actions import decode_actions, decode_brain, encode_actions, encode_brain
from drillyard.wire.observations import ImageLayout, version_numbers
from drillyard.wire.records import RecordDecoder, encode_records
from drillyard.wire.schema import AgentAction, Capabilities, Message, Proto, nested, parse

SERVICE = "communicator_objects.UnityToExternalProto"
METHOD = f"/{SERVICE}/Exchange"
EDITOR_PORT, BUILD_PORT = 5004, 5005

_PROTOCOL = "1.5.0"
_TRAINER_PACKAGE, _PLAYER_PACKAGE = "1.1.0", "4.0.1"  # the releases of ML-Agents whose conventions we follow
_CAPABILITIES = Capabilities(**dict.fromkeys(Capabilities.DESCRIPTOR.fields_by_name, True))
_OK = 200
_STEP, _RESET, _QUIT = range(3)

READY: bytes = Message(header={"status": _OK}).SerializeToString()
CLOSE: bytes = Message(header={"status": 400}).SerializeToString()
_RESET_COMMAND = bytes((4 << 3, _RESET))


class TrainerHello(NamedTuple):
    seed: int
    num_areas: int


def encode_player_hello() -> bytes:
    hello = _hello(name="AcademySingleton", package_version=_PLAYER_PACKAGE)
    return READY + bytes(Message(output={"hello": hello}).SerializeToString())


def decode_player_hello(data: bytes) -> str:
    """Returns the version of the player's ML-Agents package, if we can work with it."""
    hello = parse(Message, data).output.hello
    _check_protocol(hello, "player")
    if version_numbers(hello.package_version) < (2,):
        raise WireError(
            f"The game uses version {hello.package_version[:40]!r} of Unity's ML-Agents package, and drillyard needs "
            "2.0 or later. Upgrade com.unity.ml-agents in Unity's Package Manager."
        )
    return str(hello.package_version)


def encode_trainer_hello(seed: int, num_areas: int) -> bytes:
    hello = _hello(seed=(seed + 2**31) % 2**32 - 2**31, num_areas=num_areas, package_version=_TRAINER_PACKAGE)
    return READY + bytes(Message(input={"hello": hello}).SerializeToString())


def decode_trainer_hello(data: bytes) -> TrainerHello | None:
    """Returns None if the trainer has turned the player away."""
    message = parse(Message, data)
    if message.header.status != _OK:
        return None
    _check_protocol(message.input.hello, "trainer")
    return TrainerHello(message.input.hello.seed, max(message.input.hello.num_areas, 1))


def _hello(**fields: object) -> dict[str, object]:
    return {"communication_version": _PROTOCOL, "capabilities": _CAPABILITIES, **fields}


def _check_protocol(hello: Proto, sender: str) -> None:
    version = hello.communication_version
    if not version:
        raise WireError(f"The {sender} did not begin with ML-Agents' greeting. Is another program using its port?")
    if version_numbers(version)[:1] != (1,):
        raise WireError(
            f"The {sender} speaks version {version[:40]!r} of ML-Agents' protocol, and drillyard speaks 1.x, "
            "as Unity's packages 2.0 to 4.x do."
        )


class ExchangeDecoder:
    """Decodes one player's exchanges, and keeps the specs that they announce."""

    def __init__(self, layout: ImageLayout) -> None:
        self.specs: dict[str, BehaviorSpec] = {}
        self.layout = layout
        self._announced: dict[str, ActionSpec] = {}
        self._decoders: dict[str, RecordDecoder] = {}

    def decode(self, data: bytes) -> Exchange | None:
        """Returns None if the player is closing."""
        message = parse(Message, data)
        if message.header.status != _OK:
            return None
        output = message.output
        if output.HasField("hello"):
            self._announce(output.hello)
        step, steps, count, size = output.step, {}, 0, 0
        for entry in step.behaviors[:]:  # Slicing a protobuf list is quicker than iterating over it.
            key, records = entry.key, entry.value.records
            if not records:
                continue
            try:
                decoder = self._decoders.get(key) or self._meet(key, records[0])
                count, size = count + len(records), size + len(records) * decoder.row_bytes
                if count > limits.RECORDS or size > limits.DECODED_BYTES:
                    raise WireError(
                        f"One exchange holds {count:,} agents and {size >> 20:,} MiB of observations; the limits are "
                        f"{limits.RECORDS:,} and {limits.DECODED_BYTES >> 20:,} MiB. Spread them over more players."
                    )
                steps[key] = decoder.decode(records[:])
            except WireError as error:
                raise WireError(f"Behavior {key!r}: {error}") from None
        return Exchange(steps, step.side_channel)

    def _announce(self, hello: Proto) -> None:
        if hello.communication_version:
            raise WireError("The player sent a second greeting where an exchange was due.")
        if len(self._announced) + len(hello.brains) > limits.BEHAVIORS:
            raise WireError(f"The player announced more than {limits.BEHAVIORS:,} behaviors, which is the limit.")
        self._announced.update((brain.name, decode_brain(brain)) for brain in hello.brains)

    def _meet(self, key: str, first_record: bytes) -> RecordDecoder:
        if key not in self._announced:
            raise WireError("The player sent its agents without announcing its actions.")
        decoder = self._decoders[key] = RecordDecoder(first_record, self._announced[key], self.layout)
        self.specs[key] = decoder.spec
        return decoder


class ExchangeEncoder:
    """Encodes one player's exchanges, announcing each behavior along with its first record."""

    def __init__(self) -> None:
        self._announced: set[str] = set()

    def encode(self, exchange: Exchange, specs: Mapping[str, BehaviorSpec]) -> bytes:
        message = Message(header={"status": _OK}, output={"step": {"side_channel": exchange.side_channel}})
        for key, steps in exchange.steps.items():
            if len(steps) and key not in self._announced:
                self._announced.add(key)
                message.output.hello.brains.append(encode_brain(key, specs[key].action_spec))
            message.output.step.behaviors.add(key=key, value={"records": encode_records(steps, specs[key])})
        return bytes(message.SerializeToString())


def encode_reply(reply: Reply) -> bytes:
    step = _RESET_COMMAND if reply.reset else b""
    if not reply.reset:
        for key, actions in reply.actions.items():
            if len(actions):
                step += nested(1, nested(1, key.encode()) + nested(2, encode_actions(actions)))
    if reply.side_channel:
        step += nested(5, reply.side_channel)
    return READY + nested(3, nested(1, step))  # Without a step, even an empty one, Unity's actions fall out of line.


def decode_reply(data: bytes, specs: Mapping[str, BehaviorSpec]) -> Reply | None:
    """Returns None if the trainer is closing. Whether each deciding agent got an action is left to the caller."""
    message = parse(Message, data)
    step = message.input.step
    if message.header.status != _OK or step.command == _QUIT:
        return None
    actions = {}
    for entry in step.behaviors:
        if entry.key not in specs:
            raise WireError(f"The trainer sent actions for {entry.key!r}, which is not a behavior of this player.")
        rows = [parse(AgentAction, record) for record in entry.value.records]
        actions[entry.key] = decode_actions(rows, specs[entry.key].action_spec)
    return Reply(actions, step.command == _RESET, step.side_channel)
