"""Unity's contract for a model: its names, shapes and types, around any torch function."""

from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
import torch
from torch import Tensor

from drillyard.errors import ModelError
from drillyard.experience.tape import sensor_columns, sensors
from drillyard.graphs.operators import UnsupportedError
from drillyard.graphs.program import Tensors
from drillyard.graphs.tracer import Tracer
from drillyard.inference import open_session
from drillyard.nets.distributions import masked_branches
from drillyard.nets.layers import join
from drillyard.specs import BehaviorSpec
from drillyard.steps import Array, as_floats

MODEL_VERSION = 3
TRACED_ROWS = 3
TOLERANCE = 1e-3  # Rounding stays far below this, and a wrong graph far above.


class Proposal(NamedTuple):
    """What a network makes of a batch of observations. Leave out what the behavior does not have."""

    continuous: Tensor | None = None  # [n, size], a sample on the game's scale; draw noise with `torch.randn_like`
    deterministic_continuous: Tensor | None = None  # the same without noise
    logits: Tensor | None = None  # [n, sum of branch sizes], before masking
    memory: Tensor | None = None  # [n, memory size]
    value: Tensor | None = None  # [n, 1], for the game's own use


Network: TypeAlias = Callable[[list[Tensor], Tensor], Proposal]  # raw float observations, and [n, memory size]


def _inputs(spec: BehaviorSpec, obs: Sequence[Array], allowed: Array, memory: Array) -> dict[str, Tensor]:
    inputs = sensor_columns([as_floats(sensor) for sensor in obs])
    if spec.action_spec.discrete_branches:
        inputs["action_masks"] = allowed
    if memory.shape[1]:
        inputs["recurrent_in"] = memory[:, None]
    return {name: torch.tensor(array, dtype=torch.float32) for name, array in inputs.items()}


def _propose(network: Network, spec: BehaviorSpec, inputs: Tensors) -> tuple[Proposal, list[Tensor]]:
    obs = sensors(inputs)
    proposal = network(obs, inputs["recurrent_in"].squeeze(1) if "recurrent_in" in inputs else obs[0].new_zeros(0))
    sizes = spec.action_spec.discrete_branches
    return proposal, [] if proposal.logits is None else masked_branches(proposal.logits, inputs["action_masks"], sizes)


def _outputs(network: Network, spec: BehaviorSpec, inputs: Tensors, memory_size: int) -> dict[str, Tensor | Array]:
    """The outputs in ML-Agents' order. Those that are arrays are constants."""
    proposal, branches = _propose(network, spec, inputs)
    outputs: dict[str, Tensor | Array] = {
        "version_number": np.array([MODEL_VERSION], np.float32),
        "memory_size": np.array([memory_size], np.float32),
    }
    if proposal.continuous is not None and proposal.deterministic_continuous is not None:
        outputs["continuous_actions"] = proposal.continuous
        outputs["continuous_action_output_shape"] = np.array([spec.action_spec.continuous_size], np.float32)
        outputs["deterministic_continuous_actions"] = proposal.deterministic_continuous
    if branches:
        outputs["discrete_actions"] = join([torch.multinomial(branch.softmax(1), 1) for branch in branches])
        outputs["discrete_action_output_shape"] = np.array([spec.action_spec.discrete_branches], np.float32)
        outputs["deterministic_discrete_actions"] = join([branch.argmax(1, keepdim=True) for branch in branches])
    if proposal.memory is not None:
        outputs["recurrent_out"] = proposal.memory.unsqueeze(1)
    if proposal.value is not None:
        outputs["value_estimate"] = proposal.value
    return outputs


@torch.no_grad()
def export_model(network: Network, spec: BehaviorSpec, memory_size: int = 0) -> bytes:
    """Returns the `.onnx` file for a network on the CPU."""
    inputs = _inputs(
        spec,
        [np.zeros((TRACED_ROWS, *sensor.shape), np.float32) for sensor in spec.observation_specs],
        np.ones((TRACED_ROWS, spec.action_spec.mask_size)),
        np.zeros((TRACED_ROWS, memory_size)),
    )
    tracer = Tracer(inputs, batched=list(inputs))
    try:
        with torch.random.fork_rng([]):
            outputs = tracer.run(lambda: _outputs(network, spec, inputs, memory_size))
    except UnsupportedError as error:
        raise ModelError(f"The network cannot be exported for Unity: it uses {error}. Write it without.") from error
    for name, value in outputs.items():
        if isinstance(value, Tensor):
            tracer.graph.output(name, tracer.name_of(value), value.numpy().dtype, ["batch", *value.shape[1:]])
        else:  # Older Unity packages look for a stored constant of this name, and newer ones for an output.
            tracer.graph.output(name, tracer.graph.constant(value, name), value.dtype, value.shape)
    tracer.graph.prune(inputs=False)
    return tracer.graph.serialised()


@torch.no_grad()
def verify_model(
    model: bytes, network: Network, spec: BehaviorSpec, obs: Sequence[Array], allowed: Array, memory: Array
) -> None:
    """Raises `ModelError` unless the model acts as the network does on these rows."""
    inputs = _inputs(spec, obs, allowed, memory)
    with torch.random.fork_rng([]):
        proposal, branches = _propose(network, spec, inputs)
    try:
        session = open_session(model)
        arrays = session.run(None, {name: tensor.numpy() for name, tensor in inputs.items()})
    except Exception as error:  # ONNX Runtime's errors share no narrower base.
        raise ModelError(f"The exported model does not run; only its first axis may vary in size. ({error})") from error
    results = {
        output.name: torch.from_numpy(array) for output, array in zip(session.get_outputs(), arrays, strict=True)
    }
    pairs = {
        "continuous actions": (proposal.deterministic_continuous, results.get("deterministic_continuous_actions")),
        "value estimates": (proposal.value, results.get("value_estimate")),
        "memory": (proposal.memory, results["recurrent_out"][:, 0] if "recurrent_out" in results else None),
    }
    for index, branch in enumerate(branches):  # Rounding may break a tie either way, so the logits are compared.
        chosen = results["deterministic_discrete_actions"][:, index, None]
        pairs[f"choices in branch {index}"] = branch.amax(1, keepdim=True), branch.gather(1, chosen)
    for what, (expected, found) in pairs.items():
        if expected is not None and found is not None and not torch.allclose(found, expected, TOLERANCE, TOLERANCE):
            raise ModelError(f"The exported model's {what} differ from the network's, so it was not written.")
