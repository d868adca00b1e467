"""Fits saved weights to a game whose sensors or actions have changed, so that the policy acts as it did.

A new input gets weights of zero in the first layer that mixes it with the old ones. What comes before that layer,
such as a new camera's encoder, keeps its random weights, so that gradients can tell its features apart.
"""

import math
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor, nn

from drillyard.config import NetworkSettings
from drillyard.export.value import under
from drillyard.nets.actor import ACTION_RANGE, Actor
from drillyard.nets.attention import ENTITY_WIDTH, EntityEmbedding
from drillyard.nets.body import Body, Encoder
from drillyard.nets.critics import ActionCritic, GroupCritic
from drillyard.nets.images import ImageEncoder
from drillyard.steps import Array
from drillyard.training.loading.changes import NEW, Change, places, shifted

NEW_DEVIATION = 0.1  # of a new continuous action around 0, on the game's scale
NEW_CHANCE = 0.02  # of all the new choices of a branch together, at most


def moved(tensor: Tensor, where: Array, axis: int = 1, fill: Tensor | float = 0.0) -> Tensor:
    """Takes each entry along an axis from its old place. New ones get `fill`."""
    padded = torch.cat([tensor, tensor.new_zeros(*tensor.shape[:axis], 1, *tensor.shape[axis + 1 :])], axis)
    taken = padded.index_select(axis, torch.as_tensor(np.where(where == NEW, tensor.shape[axis], where)))
    return torch.where(torch.as_tensor(where == NEW).view(-1, *[1] * (tensor.ndim - axis - 1)), fill, taken)


def transplant(
    saved: Mapping[str, Tensor], network: NetworkSettings, change: Change, learner: nn.Module
) -> dict[str, Tensor]:
    """Returns what carries over, under the learner's keys. `network` is what the saved weights were built by.

    Optimisers and reward networks are left out, since they hold nothing of the policy and soon learn again.
    """
    with torch.random.fork_rng([]):
        surgery = _Surgery(saved, learner.state_dict(), change, Encoder(change.old.observation_specs, network))
    for name, module in learner.named_modules(remove_duplicate=False):
        if under(prefix := f"{name}.", surgery.weights):
            if isinstance(module, Actor):
                surgery.normalizer(f"{prefix}normalizer.scales.")
                surgery.gaussian(prefix, module.squashed)
                surgery.logits(f"{prefix}logits.")
            elif isinstance(module, Body):
                surgery.body(
                    prefix, module, acts=isinstance(learner.get_submodule(name.rpartition(".")[0]), ActionCritic)
                )
            elif isinstance(module, ActionCritic):
                surgery.action_values(f"{prefix}head.")
            elif isinstance(module, GroupCritic):
                surgery.group(prefix, module)
    return surgery.weights


class _Surgery:
    """A part that is not where it is expected is left alone, for the caller to report."""

    def __init__(self, saved: Mapping[str, Tensor], own: Mapping[str, Tensor], change: Change, old: Encoder) -> None:
        self.saved, self.own, self.change, self.old = saved, {key: own[key].cpu() for key in own}, change, old
        self.weights = {key: saved[key] for key in saved if not key.startswith("rewards.") and "optimizer" not in key}

    def put(self, prefix: str, tensors: Mapping[str, Tensor]) -> None:
        """Replaces all that is under a prefix."""
        self.weights = {key: tensor for key, tensor in self.weights.items() if not key.startswith(prefix)}
        self.weights |= {prefix + key: tensor for key, tensor in tensors.items()}

    def rewire(self, key: str, where: Array) -> None:
        if key in self.weights:
            self.weights[key] = moved(self.weights[key], where)

    def normalizer(self, prefix: str) -> None:
        self.put(prefix, {})
        for index in range(len(self.change.new.observation_specs)):
            scale = under(f"{prefix}{index}.", self.own)
            if index in self.change.sources:
                old, where = under(f"{prefix}{self.change.sources[index]}.", self.saved), self.change.entries(index)
                scale = {key: moved(old[key], where, 0, scale[key]) if scale else old[key] for key in old}
            self.put(f"{prefix}{index}.", scale)

    def encoder(self, prefix: str, new: Encoder) -> tuple[Array, Array]:
        """Returns the old places of its features, and of its goals."""
        old, spans = self.old, {}  # For each sensor with features of its own: their places among those it had.
        self.put(f"{prefix}parts.", {})
        for index, part in enumerate(new.parts):
            if (source := self.change.sources.get(index)) is None:
                self.put(f"{prefix}parts.{index}.", under(f"{prefix}parts.{index}.", self.own))
                continue
            if type(part) is not type(old.parts[source]):
                raise TypeError(f"Sensor {index} has another kind of encoder.")
            self.put(f"{prefix}parts.{index}.", self._part(part, under(f"{prefix}parts.{source}.", self.saved), index))
            if index in new.sizes:
                spans[index] = (
                    self.change.entries(index) if isinstance(part, nn.Identity) else np.arange(new.sizes[index])
                )

        def joined(now: list[int], before: list[int]) -> Array:
            starts = dict(zip(before, np.cumsum([0, *(old.sizes[index] for index in before)]), strict=False))
            parts = [
                shifted(spans[i], starts[self.change.sources[i]])
                if i in spans and self.change.sources[i] in starts
                else np.full(new.sizes[i], NEW)
                for i in now
            ]
            return np.concatenate([np.zeros(0, int), *parts])

        features = joined([*new.sizes], [*old.sizes])
        for name in "own", "attention":
            if not (getattr(old, name) and getattr(new, name)):
                self.put(f"{prefix}{name}.", under(f"{prefix}{name}.", self.own))
        if old.own and new.own:
            self.rewire(f"{prefix}own.weight", features)
        if new.attention:  # Its features mean what they did only if some list of entities has stayed.
            lists = [source for index, source in self.change.sources.items() if index not in new.sizes]
            stayed = any(source not in old.sizes for source in lists)
            features = np.append(
                features, shifted(places(ENTITY_WIDTH * stayed, ENTITY_WIDTH), sum(old.sizes.values()))
            )
        return features, joined(new.goals, old.goals)

    def _part(self, part: nn.Module, weights: dict[str, Tensor], index: int) -> dict[str, Tensor]:
        """A kept sensor's own weights."""
        where, source = self.change.entries(index), self.change.sources[index]
        before = self.change.old.observation_specs[source].shape
        if isinstance(part, EntityEmbedding):
            own = weights["dense.weight"].shape[1] - before[1]
            where = np.append(places(own, part.own_size), shifted(where, own))
            return weights | {"dense.weight": moved(weights["dense.weight"], where)}
        if isinstance(part, ImageEncoder):
            key = "convolutions.0.weight" if part.convolves else "dense.weight"
            by_channel = weights[key].unflatten(1, (before[0], -1))
            return weights | {key: moved(by_channel, where).flatten(1, 2)}
        return weights

    def body(self, prefix: str, new: Body, *, acts: bool) -> None:
        inputs, goals = self.encoder(f"{prefix}encoder.", new.encoder)
        if acts:
            inputs = np.append(inputs, shifted(self.change.continuous, self.old.size))
        self.rewire(f"{prefix}layers.0.weight", inputs)
        if not new.hyper:
            return
        if hyper := under(f"{prefix}hyper.", self.weights):
            hyper["goal.0.weight"] = moved(hyper["goal.0.weight"], goals)
            for key in () if len(new.layers) else ("generator.weight", "generator.bias"):
                hyper[key] = moved(hyper[key].unflatten(0, (-1, new.size)), inputs, 0).flatten(0, 1)
        elif last := under(name := f"{prefix}layers.{len(new.layers)}.", self.weights):
            # A first goal sensor: the last layer's weights become what is generated, whatever the goal.
            hyper = under(f"{prefix}hyper.", self.own) | {
                "generator.bias": last["weight"].T.flatten(),
                "bias": last["bias"],
            }
            hyper["generator.weight"] = torch.zeros_like(hyper["generator.weight"])
            self.put(name, {})
        self.put(f"{prefix}hyper.", hyper)

    def group(self, prefix: str, new: GroupCritic) -> None:
        if f"{prefix}observing.weight" in self.weights:
            features, change = self.encoder(f"{prefix}encoder.", new.encoder)[0], self.change
            actions = np.append(change.continuous, shifted(change.choices, change.old.action_spec.continuous_size))
            self.rewire(f"{prefix}observing.weight", features)
            self.rewire(f"{prefix}acting.weight", np.append(features, shifted(actions, self.old.size)))

    def gaussian(self, prefix: str, squashed: bool) -> None:
        spread = math.log(NEW_DEVIATION * (1 if squashed else ACTION_RANGE))
        fills = {"mean.weight": 0, "mean.bias": 0, "log_std.weight": 0, "log_std.bias": spread, "log_std": spread}
        for name, fill in fills.items():
            key, axis = prefix + name, int(name == "log_std")
            if key in self.own and (key in self.weights or not self.change.old.action_spec.continuous_size):
                old = self.weights.get(key, self.own[key].narrow(axis, 0, 0))
                self.weights[key] = moved(old, self.change.continuous, axis, fill)
            elif not self.change.new.action_spec.continuous_size:
                self.weights.pop(key, None)

    def _by_choice(self, tensor: Tensor, otherwise: Tensor) -> Tensor:
        """Moves rows that belong to choices. A new one gets the mean of its branch, and in a new branch `otherwise`."""
        where, sizes = self.change.choices, self.change.new.action_spec.discrete_branches
        branches = np.split(where, np.cumsum(sizes)[:-1])
        means = [tensor[rows[rows != NEW]].mean(0) if rows[0] != NEW else otherwise for rows in branches]
        return moved(tensor, where, 0, torch.stack(means).repeat_interleave(torch.tensor(sizes), 0))

    def logits(self, prefix: str) -> None:
        """Since the mean of exp(x) is at least exp(mean of x), `NEW_CHANCE` holds whatever the observation."""
        own, sizes = under(prefix, self.own), self.change.new.action_spec.discrete_branches
        old = {key: under(prefix, self.saved).get(key, own[key][:0]) for key in own}
        layer = {key: self._by_choice(tensor, tensor.new_zeros(tensor.shape[1:])) for key, tensor in old.items()}
        start = 0
        for size, before in zip(
            sizes, [*self.change.old.action_spec.discrete_branches, *[1] * len(sizes)], strict=False
        ):
            if size > before:  # A new branch keeps to its first choice, which by custom does nothing.
                layer["bias"][start + before : start + size] += math.log(NEW_CHANCE * before / (size - before))
            start += size
        self.put(prefix, layer)

    def action_values(self, prefix: str) -> None:
        """SAC's Q has a row for each signal and choice. A new choice starts at the average of the old ones."""
        before, layer = self.change.old.action_spec.mask_size or 1, {}
        for key, tensor in under(prefix, self.saved).items():
            rows = tensor.unflatten(0, (-1, before)).transpose(0, 1)
            rows = self._by_choice(rows, rows.mean(0)) if len(self.change.choices) else rows.mean(0, keepdim=True)
            layer[key] = rows.transpose(0, 1).flatten(0, 1)
        self.put(prefix, layer)
        if "log_alpha" in self.saved and "log_alpha" in self.own:
            old, own = self.saved["log_alpha"], self.own["log_alpha"]
            # A new branch's fresh coefficient would be far above what the others have fallen to.
            self.weights["log_alpha"] = moved(old, places(len(old), len(own)), 0, old.min())
