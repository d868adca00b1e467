"""A behavior's reward signals side by side, as the trailing axis of rewards and values."""

from collections.abc import Callable, Mapping
from typing import TypeAlias

import numpy as np
import torch
from torch import nn

from drillyard.carry import Carry
from drillyard.config import (
    CuriositySettings,
    GailSettings,
    LearnedSignalSettings,
    PluginSignalSettings,
    RewardSignals,
    RndSettings,
    plugins,
)
from drillyard.errors import ConfigError
from drillyard.experience.chunk import Chunk
from drillyard.experience.tape import Columns, slices
from drillyard.graphs.program import as_tensors
from drillyard.nets.optimizer import Optimizer, Weights
from drillyard.rewards.curiosity import Curiosity
from drillyard.rewards.gail import Gail
from drillyard.rewards.rnd import Rnd
from drillyard.rewards.signal import RewardSignal
from drillyard.specs import BehaviorSpec
from drillyard.steps import Array

Report: TypeAlias = Callable[[Mapping[str, float | Array]], None]  # takes statistics by tag, from any thread


def _signal(
    name: str, spec: BehaviorSpec, settings: LearnedSignalSettings, demonstrations: Mapping[str, Chunk]
) -> RewardSignal:
    if isinstance(settings, PluginSignalSettings):
        if not isinstance(
            signal := plugins.make("reward_signals", name, settings.options, spec, settings), RewardSignal
        ):
            raise ConfigError(f"The plug-in {name!r} must be a subclass of drillyard.rewards.signal.RewardSignal.")
        return signal
    if isinstance(settings, GailSettings):
        return Gail(spec, settings, demonstrations[settings.demo_path])
    if isinstance(settings, CuriositySettings):
        return Curiosity(spec, settings)
    assert isinstance(settings, RndSettings)
    return Rnd(spec, settings)


class Rewards(nn.Module):
    def __init__(
        self,
        spec: BehaviorSpec,
        settings: RewardSignals,
        demonstrations: Mapping[str, Chunk],
        report: Report,
        device: torch.device,
        make_optimizer: Callable[..., Optimizer],
    ) -> None:
        super().__init__()
        self.settings, self.report, self.device = settings.active(), report, device
        self.learned: dict[str, tuple[RewardSignal, Optimizer | None, float]] = {}
        for name, chosen in self.settings.items():
            if isinstance(chosen, LearnedSignalSettings):
                if "." in name or hasattr(self, name):
                    raise ConfigError(f"A reward signal cannot be called {name!r}. Register it under another name.")
                signal, optimizer = _signal(name, spec, chosen, demonstrations).to(device), None
                if free := [parameter for parameter in signal.parameters() if parameter.requires_grad]:
                    pure = not isinstance(chosen, PluginSignalSettings)
                    optimizer = make_optimizer(signal.loss, [Weights(free)], signal, pure=pure)
                self.add_module(name, signal)
                self.add_module(f"{name}_optimizer", optimizer)
                self.learned[name] = signal, optimizer, chosen.learning_rate
        self.titles = [name.title() for name in self.settings]
        self.strength = np.array([signal.strength for signal in self.settings.values()], np.float32)
        self.gamma = np.array([signal.gamma for signal in self.settings.values()], np.float32)
        self.mortal = np.array(
            [n not in self.learned or not self.learned[n][0].outlives_episode for n in self.settings]
        )
        self.totals = Carry(len(self))

    def __len__(self) -> int:
        return len(self.settings)

    def discount(self, done: Array) -> Array:
        """[n] -> [n, signals]."""
        discount: Array = self.gamma * (1 - done[:, None] * self.mortal)
        return discount

    @torch.no_grad()
    def evaluate(self, columns: Columns, rows: Array) -> Array:
        """Returns [rows, signals], by the networks as they are now."""
        rewards = np.empty((len(rows), len(self)), np.float32)
        for index, name in enumerate(self.settings):
            if name not in self.learned:
                rewards[:, index] = columns["extrinsic"][rows]
                continue
            signal = self.learned[name][0]
            for part in slices(columns, len(rows)):
                batch = as_tensors(signal.inputs(columns, rows[part]), self.device)
                rewards[part, index] = signal.reward(batch).cpu().numpy()
        return rewards * self.strength

    def receive(self, chunk: Chunk, columns: Columns) -> Array:
        """Shows the signals a new chunk, reports their totals for the episodes it ends, and evaluates its steps."""
        for signal, _, _ in self.learned.values():
            signal.observe(columns, chunk.steps)
        rewards = self.evaluate(columns, chunk.steps)
        episode, first = np.unique(chunk["episode"][chunk.steps], return_index=True)
        totals = self.totals.get(episode) + np.add.reduceat(rewards, first)
        self.totals.put(episode, totals)
        self.totals.keep(np.isin(self.totals.ids, chunk.living))
        ended = np.isin(episode, chunk["episode"][chunk.final[chunk["ended"][chunk.final]]])
        self.report({f"Policy/{title} Reward": totals[ended, index] for index, title in enumerate(self.titles)})
        return rewards

    def update(self, columns: Columns, rows: Array, rng: np.random.Generator) -> list[dict[str, float]]:
        """Takes one gradient step for each learned signal, and returns their statistics."""
        reports = []
        for signal, optimizer, learning_rate in self.learned.values():
            if optimizer:  # A plug-in may be a fixed formula.
                optimizer.step_on_rows(signal.training_inputs(columns, rows, rng), len(rows), learning_rate)
                reports.append(optimizer.statistics())
                signal.updated(reports[-1])
        return reports
