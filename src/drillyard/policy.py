"""Acting with an actor that is still being trained, or with a snapshot of one."""

import copy
from collections.abc import Mapping

import numpy as np
import torch
from torch import Tensor

from drillyard.experience.tape import sensor_columns, sensors
from drillyard.graphs.program import Program, Tensors
from drillyard.inference import Decision
from drillyard.nets.actor import Actor
from drillyard.nets.layers import convolves, join
from drillyard.nets.optimizer import Weights
from drillyard.steps import Actions, Array, Steps

EXAMPLE_ROWS = 3
# ONNX Runtime is faster with constant weights. So many batches lose about as much time as making them constant takes.
PATIENCE, CONVOLUTIONS_PATIENCE = 100, 3


class ActorPolicy:
    """Runs its own copy of an actor, on the CPU through ONNX Runtime, so a learner may work on the original meanwhile.

    Its notes are `continuous`, the action on the learner's scale, with its `log_density`; and `log_chance` for every
    discrete choice.
    """

    def __init__(
        self, actor: Actor, rng: np.random.Generator, *, deterministic: bool = False, threads: int = 1
    ) -> None:
        """Only convolutions are heavy enough to be given the `threads`."""
        self.actor = copy.deepcopy(actor).cpu().requires_grad_(False).eval()
        self.weights = Weights(self.actor.parameters())
        self.rng, self.deterministic = rng, deterministic
        self.memory_size = actor.memory_size
        self.action_spec = actor.spec.action_spec
        self.outputs: list[str] = []
        self.example = self._inputs(
            [np.zeros((EXAMPLE_ROWS, *sensor.shape), sensor.dtype) for sensor in actor.spec.observation_specs],
            np.ones((EXAMPLE_ROWS, self.action_spec.mask_size), bool),
            np.zeros((EXAMPLE_ROWS, self.memory_size), np.float32),
        )
        live = [*self.actor.parameters(), *self.actor.buffers()]
        self.program = self.following = Program(self._decide, live, self.example, batched=True)
        self.no_rows = [result[:0] for result in self.program(self.example)]
        self.patience, self.threads = (CONVOLUTIONS_PATIENCE, threads) if convolves(actor) else (PATIENCE, 1)
        self.acts = 0  # with the present weights

    def load(self, flat: Tensor) -> None:
        """Takes new weights. Its normaliser can be changed in place."""
        if not torch.equal(flat := flat.cpu(), self.weights.flat):
            self.weights.flat.copy_(flat)
            self.program, self.acts = self.following, 0

    def load_state(self, state: Mapping[str, Tensor], *, strict: bool = True) -> None:
        """Takes an actor's `state_dict`."""
        self.actor.load_state_dict(state, strict)
        self.program, self.acts = self.following, 0

    def _inputs(self, obs: list[Array] | tuple[Array, ...], allowed: Array, memory: Array) -> dict[str, Array]:
        inputs = sensor_columns(obs)
        inputs["allowed"], inputs["memory"] = allowed, memory
        if size := self.action_spec.continuous_size:
            inputs["noise"] = self.rng.standard_normal((len(memory), size), np.float32)
        if self.action_spec.discrete_branches:
            inputs["gumbel"] = self.rng.gumbel(size=allowed.shape).astype(np.float32)
        return inputs

    def _decide(self, inputs: Tensors) -> list[Tensor]:
        features, memory = self.actor.step(sensors(inputs), inputs["memory"])
        results = {"memory": memory} if self.memory_size else {}
        if gaussian := self.actor.gaussian(features):
            noise = inputs["noise"] * 0 if self.deterministic else inputs["noise"]
            sample = gaussian.sample(noise)
            results["sent"] = self.actor.to_game(sample)
            results["continuous"] = results["sent"] if self.actor.squashed else sample
            results["log_density"] = gaussian.log_density_of_noise(noise)
        if choices := self.actor.choices(features, inputs["allowed"]):
            # The largest of the log chances plus Gumbel noise is a sample from them.
            scores = choices.log_chance if self.deterministic else choices.log_chance + inputs["gumbel"]
            branches = scores.split(list(self.action_spec.discrete_branches), 1)
            results["discrete"] = join([branch.argmax(1, keepdim=True) for branch in branches]).to(torch.int32)
            results["log_chance"] = choices.log_chance
        self.outputs = list(results)
        return list(results.values())

    def act(self, steps: Steps, memory: Array) -> Decision:
        count, self.acts = len(memory), self.acts + 1
        if self.acts == self.patience:
            self.program = self.following.fixing(self.weights.flat.numpy(), self.threads)
        results = self.program(self._inputs(steps.obs, steps.allowed, memory)) if count else self.no_rows
        notes = dict(zip(self.outputs, results, strict=True))
        if "sent" not in notes:
            notes["sent"] = notes["continuous"] = np.empty((count, 0), np.float32)
        if "discrete" not in notes:
            notes["discrete"] = np.empty((count, 0), np.int32)
        next_memory, notes["memory"] = notes.get("memory", memory), memory
        return Decision(Actions(notes["sent"], notes["discrete"]), next_memory, notes)
