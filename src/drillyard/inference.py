"""Acting with an exported model, as Unity does. Needs ONNX Runtime, but not torch."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from drillyard.carry import Carry
from drillyard.errors import ModelError
from drillyard.specs import BehaviorSpec
from drillyard.steps import Actions, Array, Steps, as_floats


@dataclass(slots=True)
class Decision:
    """A policy's answer to n deciding agents."""

    actions: Actions
    memory: Array  # [n, memory size] float32, for each agent's next decision
    notes: Mapping[str, Array] = field(default_factory=dict)  # [n, ...] columns that a learner wants recorded


class Policy(Protocol):
    """Chooses actions and remembers no agent: memory goes in and comes out."""

    @property
    def memory_size(self) -> int: ...

    def act(self, steps: Steps, memory: Array) -> Decision:
        """Decides for every row of `steps`, given each one's [memory size] memory."""


class Memories(Carry):
    """Each living agent's recurrent state. An episode starts from zeros."""

    def act(self, policy: Policy, steps: Steps) -> Decision:
        """Lets the policy decide for the deciding rows of one exchange, and keeps what it wants to remember."""
        deciding = steps.deciding()
        if not policy.memory_size:
            return policy.act(deciding, np.empty((len(deciding), 0), np.float32))
        memory = self.get(deciding.agent)
        if deciding is not steps:  # An id's second row in one exchange comes after an ending.
            repeated = np.ones(len(steps), bool)
            repeated[np.unique(steps.agent, return_index=True)[1]] = False
            memory[repeated[~steps.ended]] = 0
        decision = policy.act(deciding, memory)
        self.put(deciding.agent, decision.memory)
        if deciding is not steps:  # Only its last row says whether it lives on.
            agent, last = np.unique(steps.agent[::-1], return_index=True)
            self.forget(agent[steps.ended[::-1][last]])
        return decision

    def forget(self, agents: Array) -> None:
        self.keep(~np.isin(self.ids, agents))


def runtime() -> Any:
    """Imports ONNX Runtime, which is slow, and which would otherwise send usage data to Microsoft."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def open_session(model: bytes, threads: int = 1) -> Any:
    """Returns an ONNX Runtime session that leaves the other cores alone between calls."""
    onnxruntime = runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # Faults arrive as exceptions; the log would print them a second time.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


class OnnxPolicy:
    """An `.onnx` file written by drillyard or ML-Agents. Raises `ModelError` unless it fits the behavior."""

    def __init__(self, path: str | Path, spec: BehaviorSpec, *, deterministic: bool = False) -> None:
        self.spec = spec
        try:
            self.model = Path(path).read_bytes()
            self.session = open_session(self.model)
        except OSError as error:
            raise ModelError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from error
        except Exception as error:  # ONNX Runtime's errors share no narrower base.
            raise ModelError(f"{path} is damaged or is not an ONNX model. Export it again. ({error})") from error
        self.inputs = {tensor.name: tuple(tensor.shape[1:]) for tensor in self.session.get_inputs()}
        self.memory_size: int = self.inputs.get("recurrent_in", (0,))[-1]
        prefix = "deterministic_" * deterministic
        self.outputs = [
            *[f"{prefix}continuous_actions"] * bool(spec.action_spec.continuous_size),
            *[f"{prefix}discrete_actions"] * bool(spec.action_spec.discrete_size),
            *["recurrent_out"] * bool(self.memory_size),
        ]
        if problem := self._misfit():
            raise ModelError(f"The model {path} does not fit the behavior: {problem}.")

    def _misfit(self) -> str | None:
        outputs = {tensor.name for tensor in self.session.get_outputs()}
        known = ("obs_", "action_masks", "recurrent_in")
        if "version_number" not in outputs or not all(name.startswith(known) for name in self.inputs):
            return "it is not in ML-Agents' model format 3. Train or export it again"
        shapes = [self.inputs.get(f"obs_{i}") for i in range(sum(name.startswith("obs_") for name in self.inputs))]
        if shapes != (sensors := [sensor.shape for sensor in self.spec.observation_specs]):
            return f"it observes {shapes}, and the behavior {sensors}. Use a model trained with these sensors"
        blank = {name: np.zeros((1, *shape), np.float32) for name, shape in self.inputs.items()}
        sizes = {"continuous_action_output_shape": [0], "discrete_action_output_shape": []}
        for name in sizes.keys() & outputs:
            sizes[name] = self.session.run([name], blank)[0].astype(int).ravel().tolist()
        (continuous,), branches = sizes.values()
        wanted = self.spec.action_spec
        if (continuous, tuple(branches)) != (wanted.continuous_size, wanted.discrete_branches):
            return (
                f"it has {continuous} continuous actions and branches {branches}, and the behavior "
                f"{wanted.continuous_size} and {list(wanted.discrete_branches)}. Use a model trained with these actions"
            )
        if missing := set(self.outputs) - outputs:
            return f"it has no output {min(missing)}. Export it again, or do not ask for deterministic actions"
        return None

    def act(self, steps: Steps, memory: Array) -> Decision:
        actions = self.spec.action_spec.empty_action(len(steps))
        if not len(steps):
            return Decision(actions, memory)
        feeds = {f"obs_{i}": as_floats(sensor) for i, sensor in enumerate(steps.obs)}
        if "action_masks" in self.inputs:
            feeds["action_masks"] = steps.allowed.astype(np.float32)
        if self.memory_size:
            feeds["recurrent_in"] = memory[:, None]
        results = iter(self.session.run(self.outputs, feeds))
        if self.spec.action_spec.continuous_size:
            actions.continuous = next(results)
        if self.spec.action_spec.discrete_size:
            actions.discrete = next(results).astype(np.int32)
        return Decision(actions, next(results).reshape(memory.shape) if self.memory_size else memory)
