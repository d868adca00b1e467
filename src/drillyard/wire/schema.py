"""The protobuf messages of ML-Agents' protocol and `.demo` files.

The classes are built at import from the table below, so no generated code ties us to one protobuf release. Only
field numbers and wire types travel, which leaves us free in two ways: a map is declared as the list of entries that
it is on the wire, keeping its order, and a message that is better decoded in bulk is declared as `bytes`.
"""

from collections.abc import Mapping
from typing import Any, TypeAlias

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError

from drillyard.errors import WireError

Proto: TypeAlias = Any  # an instance of one of the classes below, whose fields no type checker can see

_TABLE = {
    "Message": "1 header Header, 2 output Output, 3 input Input",
    "Header": "1 status int32",
    # From the player.
    "Output": "1 step StepOutput, 2 hello PlayerHello",
    "PlayerHello": "1 name string, 2 communication_version string, 5 brains Brain[], 7 package_version string,"
    "8 capabilities Capabilities",
    "Capabilities": "1 base bool, 2 concatenated_png bool, 3 channel_mapping bool, 4 hybrid_actions bool,"
    "5 analytics bool, 6 variable_length bool, 7 groups bool",
    "Brain": "3 old_sizes int32[], 6 old_is_continuous bool, 7 name string, 8 is_training bool, 9 actions ActionSpec",
    "ActionSpec": "1 continuous int32, 2 discrete int32, 3 branches int32[]",
    "StepOutput": "2 behaviors Entry[], 3 side_channel bytes",
    "Entry": "1 key string, 2 value Records",
    "Records": "1 records bytes[]",  # each an AgentInfo from the player, or an AgentAction from the trainer
    "AgentInfo": "7 reward float, 8 done bool, 9 max_step_reached bool, 10 id int32, 11 action_mask bool[],"
    "13 observations Observation[], 14 group_id int32, 15 group_reward float",
    "Observation": "1 shape int32[], 2 compression int32, 3 png bytes, 4 floats FloatData, 5 mapping int32[],"
    "6 properties int32[], 7 type int32, 8 name string",
    "FloatData": "1 data float[]",
    # From the trainer.
    "Input": "1 step StepInput, 2 hello TrainerHello",
    "TrainerHello": "1 seed int32, 2 communication_version string, 3 package_version string,"
    "4 capabilities Capabilities, 5 num_areas int32",
    "StepInput": "1 behaviors Entry[], 4 command int32, 5 side_channel bytes",
    "AgentAction": "1 old_values float[], 6 continuous float[], 7 discrete int32[]",
    # In a .demo file.
    "DemoMeta": "1 api_version int32, 2 name string, 3 steps int32, 4 episodes int32, 5 mean_reward float",
    "DemoPair": "1 agent_info bytes, 2 action AgentAction",
    # AgentInfo again, with each field a list: many records parsed as one message then give whole columns.
    "Columns": "7 reward fixed32[], 8 done bool[], 9 max_step_reached bool[], 10 id int32[], 11 action_mask int32[],"
    "13 observations ObservationColumns, 14 group_id int32[], 15 group_reward fixed32[]",
    "ObservationColumns": "1 shape bytes[], 3 png bytes[], 4 floats FloatColumn",
    "FloatColumn": "1 data bytes[]",
}


def message_classes(table: Mapping[str, str], syntax: str = "proto3") -> dict[str, Any]:
    """Builds a class for each entry of a table like the one above."""
    file = descriptor_pb2.FileDescriptorProto(name="drillyard.proto", syntax=syntax)
    for name, fields in table.items():
        message = file.message_type.add(name=name)
        for number, label, declared in map(str.split, fields.split(",")):
            field = message.field.add(name=label, number=int(number))
            kind = declared.removesuffix("[]")
            field.label = field.LABEL_OPTIONAL if kind == declared else field.LABEL_REPEATED
            if kind in table:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    pool = descriptor_pool.DescriptorPool()  # Our own, so that `mlagents_envs` can live in the same process.
    pool.Add(file)
    return {name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name)) for name in table}


_CLASSES = message_classes(_TABLE)
Message = _CLASSES["Message"]
Capabilities = _CLASSES["Capabilities"]
Brain = _CLASSES["Brain"]
AgentInfo = _CLASSES["AgentInfo"]
Observation = _CLASSES["Observation"]
AgentAction = _CLASSES["AgentAction"]
DemoMeta = _CLASSES["DemoMeta"]
DemoPair = _CLASSES["DemoPair"]
Columns = _CLASSES["Columns"]


def parse(kind: Any, data: bytes) -> Proto:
    """Returns `data` as an instance of one of this module's classes."""
    try:
        return kind.FromString(data)
    except (DecodeError, UnicodeDecodeError):
        raise WireError(f"{len(data):,} bytes that should hold an ML-Agents message are damaged or cut off.") from None


def varint(value: int) -> bytes:
    return bytes((value,)) if value < 128 else bytes((value & 127 | 128,)) + varint(value >> 7)


def nested(number: int, data: bytes) -> bytes:
    """Returns `data` as the length-delimited field with this number, which is below 16."""
    if len(data) < 128:
        return b"%c%c%b" % (number << 3 | 2, len(data), data)
    return b"%c%b%b" % (number << 3 | 2, varint(len(data)), data)
