"""Exports a network that was trained elsewhere."""

import copy
import os
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from drillyard.errors import ModelError
from drillyard.export.contract import Network, Proposal, export_model, verify_model
from drillyard.specs import BehaviorSpec

VERIFIED_ROWS = 1, 16  # Unity tries a batch of one when it loads a model.


def export_module(module: nn.Module, path: str | os.PathLike[str], spec: BehaviorSpec, *, memory_size: int = 0) -> Path:
    """Writes a torch module as an `.onnx` file for the behavior `spec`, and leaves the module as it was.

    The module is called with one float tensor per sensor, with images in [0, 1], and then with the [n, memory_size]
    memory if there is one. It returns a `Proposal`, or one tensor: the continuous actions and then all the logits.
    """
    if not isinstance(module, nn.Module):
        raise ModelError(
            f"Expected a torch.nn.Module, not {type(module).__name__}. For Stable-Baselines3, use export_sb3."
        )
    module = copy.deepcopy(module).to("cpu", torch.float32).eval()

    def network(obs: list[Tensor], memory: Tensor) -> Proposal:
        inputs = [*obs, *[memory] * bool(memory_size)]
        try:
            output = module(*inputs)
        except (RuntimeError, TypeError) as error:
            shapes = ", ".join(map(_shape, inputs))
            raise ModelError(f"The module failed when called with tensors of shapes {shapes}: {error}") from error
        return _proposal(output, spec, len(obs[0]), memory_size)

    return write_model(network, path, spec, memory_size)


def write_model(network: Network, path: str | os.PathLike[str], spec: BehaviorSpec, memory_size: int = 0) -> Path:
    """Exports a network, checks the result against it on random observations, and only then writes the file."""
    if not isinstance(spec, BehaviorSpec):
        raise ModelError(f"Expected a BehaviorSpec, such as an adapter's behavior_spec, not {type(spec).__name__}.")
    model, rng, path = export_model(network, spec, memory_size), np.random.default_rng(0), Path(path)
    for rows in VERIFIED_ROWS:
        obs = [rng.random((rows, *sensor.shape), np.float32) for sensor in spec.observation_specs]
        allowed = np.ones((rows, spec.action_spec.mask_size), bool)
        verify_model(model, network, spec, obs, allowed, rng.uniform(-1, 1, (rows, memory_size)))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(model)
    except OSError as error:
        raise ModelError(f"Cannot write the model to {path}: {error.strerror}. Choose another file.") from error
    return path


def _proposal(output: object, spec: BehaviorSpec, rows: int, memory_size: int) -> Proposal:
    size, choices = spec.action_spec.continuous_size, spec.action_spec.mask_size
    if isinstance(output, Tensor) and output.shape == (rows, size + choices):
        output = Proposal(output[:, :size] if size else None, None, output[:, size:] if choices else None)
    if not isinstance(output, Proposal):
        found = f"shape {_shape(output)}" if isinstance(output, Tensor) else type(output).__name__
        raise ModelError(
            f"The module must return a Proposal, or a tensor [n, {size + choices}] of {size} continuous actions and "
            f"then {choices} logits. It returned {found}."
        )
    if output.deterministic_continuous is None:
        output = output._replace(deterministic_continuous=output.continuous)
    elif output.continuous is None:
        output = output._replace(continuous=output.deterministic_continuous)
    widths = size, size, choices, memory_size, int(output.value is not None)
    for name, part, width in zip(output._fields, output, widths, strict=True):
        if (None if part is None else part.shape) != ((rows, width) if width else None):
            wanted = f"a tensor [n, {width}]" if width else "None"
            raise ModelError(
                f"For this behavior and memory_size, the module must return a Proposal whose {name} is {wanted}."
            )
    return output


def _shape(tensor: Tensor) -> str:
    return f"[{', '.join(['n', *map(str, tensor.shape[1:])])}]"
