"""Networks that estimate returns.

A critic has three stages: `features`, then its `memory` if it has one, then `read`. They are apart so that the memory
can also be run through whole episodes. Results are [n, estimates, signals]; the first estimate is the state's value.
"""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from drillyard.config import NetworkSettings
from drillyard.errors import ConfigError
from drillyard.experience.tape import NULL_ROW, Columns, gather, sensor_columns, sensors
from drillyard.nets.attention import HEADS, Attention, small_linear
from drillyard.nets.body import Body, Encoder
from drillyard.nets.layers import reused, swish_layers, xavier
from drillyard.nets.memory import Memory
from drillyard.specs import BehaviorSpec
from drillyard.steps import Array


class Critic(nn.Module):
    estimates = 1
    memory: Memory | None
    head: nn.Linear

    def inputs(self, columns: Columns, rows: Array) -> Columns:
        """Gathers what `features` and `read` need."""
        return gather(sensor_columns(sensors(columns)), rows)

    def features(self, batch: Mapping[str, Tensor]) -> Tensor:
        raise NotImplementedError

    def read(self, features: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        raise NotImplementedError

    def forward(self, batch: Mapping[str, Tensor]) -> Tensor:
        features = self.features(batch)
        if self.memory:
            features = self.memory(features, batch["critic_memory"], batch.get("inside"))
        return self.read(features, batch)


def _memory(settings: NetworkSettings) -> tuple[Memory | None, int]:
    memory = Memory(settings.hidden_units, settings.memory.memory_size) if settings.memory else None
    return memory, memory.units if memory else settings.hidden_units


class ValueCritic(Critic):
    """V(observation). With `shared`, it is only a head on that body and memory."""

    def __init__(
        self,
        spec: BehaviorSpec,
        settings: NetworkSettings,
        signals: int,
        shared: tuple[Body, Memory | None] | None = None,
    ) -> None:
        super().__init__()
        self.body, self.memory = shared or (Body(spec.observation_specs, settings), _memory(settings)[0])
        self.head = xavier(self.memory.units if self.memory else self.body.size, 1, signals)

    def features(self, batch: Mapping[str, Tensor]) -> Tensor:
        features: Tensor = self.body(sensors(batch))
        return features.unsqueeze(1)

    def read(self, features: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        values: Tensor = self.head(features)
        return values


class ActionCritic(nn.Module):
    """Q(observation, continuous action), with one output for each discrete choice."""

    def __init__(self, spec: BehaviorSpec, settings: NetworkSettings, signals: int) -> None:
        super().__init__()
        self.outputs = spec.action_spec.mask_size or 1
        self.body = Body(spec.observation_specs, settings, extra=spec.action_spec.continuous_size)
        self.memory, size = _memory(settings)
        self.head = xavier(size, self.outputs, signals)

    def forward(self, batch: Mapping[str, Tensor], *actions: Tensor) -> list[Tensor]:
        """Returns [n, signals, outputs] for each action, or just once if there are no continuous actions."""
        encoding, results = self.body.encoder(sensors(batch)), []
        for extra in [[action] for action in actions] or [[]]:
            features = self.body.think(encoding, *extra)
            if self.memory:  # As in ML-Agents, each sequence starts from nothing.
                features = self.memory(features, torch.zeros_like(batch["memory"]), batch.get("inside"))
            results.append(self.head(features).view(len(features), -1, self.outputs))
        return results


class GroupCritic(Critic):
    """MA-POCA's two estimates (Cohen et al. 2022), from one network that attends over a group's members.

    The value sees everyone's observation. The baseline sees the mates' actions too, but not the agent's own.
    """

    estimates = 2
    most_agents: Tensor

    def __init__(self, spec: BehaviorSpec, settings: NetworkSettings, signals: int) -> None:
        super().__init__()
        width = settings.hidden_units
        if width % HEADS:
            raise ConfigError(f"MA-POCA needs hidden_units to be a multiple of {HEADS}, and it is {width}.")
        self.encoder = Encoder(spec.observation_specs, settings)
        action_size = spec.action_spec.continuous_size + spec.action_spec.mask_size
        self.observing = small_linear(self.encoder.size, width, width)
        self.acting = small_linear(self.encoder.size + action_size, width, width)
        self.attention = reused(Attention(width), self.estimates * 2)  # The smallest group has two members.
        self.layers = swish_layers(width, width, max(settings.num_layers, 1), gain=math.sqrt(0.125 / width))
        reused(self.layers, self.estimates)
        self.memory, size = _memory(settings)
        self.head = xavier(size + 1, 1, signals)
        self.register_buffer("most_agents", torch.tensor(1.0))

    def inputs(self, columns: Columns, rows: Array) -> Columns:
        """Gathers each member once, however many rows it is a mate of, and nobody who is absent."""
        members = np.concatenate([rows[:, None], columns["mates"][rows]], 1)
        present = members != NULL_ROW
        distinct, place = np.unique(np.where(present, members, rows[:, None]), return_inverse=True)
        batch = super().inputs(columns, distinct)
        batch["action"] = np.concatenate([columns["continuous"][distinct], columns["one_hot"][distinct]], 1)
        # The embeddings are stacked, first without actions and then with. The baseline takes its mates from the second.
        place = place.reshape(members.shape)
        batch["members"] = np.stack([place, place + len(distinct) * (np.arange(members.shape[1]) > 0)], 1)
        batch["present"] = present.astype(np.float32)
        return batch

    def features(self, batch: Mapping[str, Tensor]) -> Tensor:
        encoded = self.encoder(sensors(batch)).features
        both = torch.cat([self.observing(encoded), self.acting(torch.cat([encoded, batch["action"]], 1))])
        members = functional.embedding(batch["members"].flatten(0, 1), functional.silu(both))
        features: Tensor = self.layers(self.attention(members, batch["present"].repeat_interleave(2, 0)))
        return features.view(-1, 2, features.shape[1])

    def read(self, features: Tensor, batch: Mapping[str, Tensor]) -> Tensor:
        crowding = 2 * batch["present"].sum(1) / self.most_agents - 1
        values: Tensor = self.head(torch.cat([features, crowding.view(-1, 1, 1).expand(-1, 2, 1)], 2))
        return values
