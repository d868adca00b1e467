"""From a behavior's observations to one vector of features."""

from collections.abc import Sequence
from typing import NamedTuple

from torch import Tensor, nn

from drillyard.config import NetworkSettings
from drillyard.nets.attention import ENTITY_WIDTH, Attention, EntityEmbedding, small_linear
from drillyard.nets.custom import custom_encoders
from drillyard.nets.images import ImageEncoder
from drillyard.nets.layers import HyperLayer, join, reused, swish_layers
from drillyard.nets.precision import hidden
from drillyard.specs import ObservationSpec, ObservationType

VECTOR, ENTITIES, IMAGE = 1, 2, 3  # A sensor's kind is its rank.


class Encoding(NamedTuple):
    features: Tensor
    goals: list[Tensor]  # These are among the features too.


class Encoder(nn.Module):
    """Joins the vectors and the encoded images, in sensor order, and then attention over all the entity lists.

    A sensor of any kind that has a plug-in encoder is joined as an image is.
    """

    def __init__(self, sensors: Sequence[ObservationSpec], settings: NetworkSettings) -> None:
        super().__init__()
        self.sensors = sensors
        custom = custom_encoders(sensors, settings)
        fixed = {i: sensor for i, sensor in enumerate(sensors) if len(sensor.shape) != ENTITIES or i in custom}
        sizes = {i: s.shape[0] if len(s.shape) == VECTOR else settings.hidden_units for i, s in fixed.items()}
        self.sizes = sizes = sizes | {index: encoder.size for index, encoder in custom.items()}
        self.goals = [
            index for index, sensor in fixed.items() if sensor.observation_type == ObservationType.GOAL_SIGNAL
        ]
        self.goal_size = sum(sizes[index] for index in self.goals)
        self.size = sum(sizes.values())

        lists = len(fixed) < len(sensors)
        self.own = small_linear(self.size, ENTITY_WIDTH, ENTITY_WIDTH) if lists and fixed else None
        entities = sum(sensor.shape[0] for index, sensor in enumerate(sensors) if index not in fixed)
        self.attention = reused(Attention(ENTITY_WIDTH), entities) if lists else None
        self.size += ENTITY_WIDTH * lists
        self.parts = nn.ModuleList(custom.get(i) or self._part(sensor, settings) for i, sensor in enumerate(sensors))

    def _part(self, sensor: ObservationSpec, settings: NetworkSettings) -> nn.Module:
        if len(sensor.shape) == IMAGE:
            return ImageEncoder(sensor, settings.vis_encode_type, settings.hidden_units)
        if len(sensor.shape) == ENTITIES:
            return EntityEmbedding(ENTITY_WIDTH if self.own else 0, sensor.shape[1])
        return nn.Identity()

    def forward(self, obs: Sequence[Tensor]) -> Encoding:
        lists = [index for index in range(len(self.sensors)) if index not in self.sizes]
        encoded = {index: part(obs[index]) for index, part in enumerate(self.parts) if index not in lists}
        features = list(encoded.values())
        if self.attention:
            own = nn.functional.silu(self.own(join(features))) if self.own else None
            entities = join([self.parts[index](own, obs[index]) for index in lists])
            absent = join([(obs[index] * obs[index]).sum(2) < 0.01 for index in lists])  # Unused rows are zero.
            features.append(self.attention(entities, 1 - absent.float()))
        return Encoding(join(features), [encoded[index] for index in self.goals])


class Body(nn.Module):
    """An encoder and the dense layers after it, which can take `extra` inputs such as an action."""

    def __init__(self, sensors: Sequence[ObservationSpec], settings: NetworkSettings, extra: int = 0) -> None:
        super().__init__()
        self.encoder = Encoder(sensors, settings)
        self.size = width = settings.hidden_units
        inputs, depth = self.encoder.size + extra, max(settings.num_layers, 1)
        hyper = bool(self.encoder.goals) and settings.goal_conditioning_type == "hyper"
        self.layers = swish_layers(inputs, width, depth - hyper)
        self.hyper = HyperLayer(width if depth > 1 else inputs, width, self.encoder.goal_size) if hyper else None

    def forward(self, obs: Sequence[Tensor], *extra: Tensor) -> Tensor:
        return self.think(self.encoder(obs), *extra)

    def think(self, encoding: Encoding, *extra: Tensor) -> Tensor:
        features = hidden(self.layers, join([encoding.features, *extra]))
        return self.hyper(features, join(encoding.goals)) if self.hyper else features
