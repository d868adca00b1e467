"""Gathers the records of agents that share a policy into one batch, and hands each agent its action."""

from typing import TYPE_CHECKING, Any

import numpy as np

from drillyard.errors import SceneError
from drillyard.inference import Memories, Policy
from drillyard.specs import BehaviorSpec
from drillyard.steps import Actions, Array, Steps

if TYPE_CHECKING:
    from drillyard.sdk.lifecycle import Lifecycle

Record = tuple[Any, ...]  # one agent's row: the fields of `Steps`, in order


def as_steps(records: list[Record], spec: BehaviorSpec) -> Steps:
    agent, obs, reward, ended, interrupted, allowed, group, group_reward = [*zip(*records, strict=True)] or [()] * 8
    return Steps(
        np.array(agent, np.int64),
        tuple(
            np.array([row[i] for row in obs], sensor.dtype).reshape(-1, *sensor.shape)
            for i, sensor in enumerate(spec.observation_specs)
        ),
        np.array(reward, np.float32),
        np.array(ended, bool),
        np.array(interrupted, bool),
        np.array(allowed, bool).reshape(len(records), spec.action_spec.mask_size),
        np.array(group, np.int64),
        np.array(group_reward, np.float32),
    )


class Brain:
    """Decides by the trainer if `remote`, else by `policy` if there is one, else by each agent's heuristic."""

    def __init__(self, key: str, spec: BehaviorSpec, *, remote: bool, policy: Policy | None) -> None:
        self.key, self.spec, self.remote, self.policy = key, spec, remote, policy
        self.branch_starts = np.cumsum((0, *spec.action_spec.discrete_branches))[:-1]
        self.forget()

    def forget(self) -> None:
        """Drops unsent records, unanswered requests and every agent's memory."""
        self.records: list[Record] = []  # Single agents' rows wait as tuples, since arrays of one row are slow.
        self.batches: list[Steps] = []
        self.asking: list[tuple[Lifecycle, Array | None]] = []  # in the order of their deciding rows
        self.memories = Memories(self.policy.memory_size if self.policy else 0)

    def add(self, records: Record | Steps) -> None:
        if isinstance(records, tuple):
            self.records.append(records)
        else:
            self._batch_records()
            self.batches.append(records)

    def _batch_records(self) -> None:
        if self.records:
            self.batches.append(as_steps(self.records, self.spec))
            self.records = []

    def take(self) -> Steps | None:
        """Returns what has been reported since the last call, if anything."""
        self._batch_records()
        if not self.batches:
            return None
        steps, self.batches = Steps.join(self.batches), []
        self._check(steps)
        return steps

    def _check(self, steps: Steps) -> None:
        for sensor, obs in zip(self.spec.observation_specs, steps.obs, strict=True):
            if not sensor.compressed and not np.isfinite(obs).all():
                row, *index = place = np.argwhere(~np.isfinite(obs))[0].tolist()
                raise SceneError(
                    f"Agent {steps.agent[row]} of {self.key} observed {obs[tuple(place)]} at index {index} of the "
                    f"sensor {sensor.name}. Observations must be finite: look for a division by zero."
                )
        if not steps.allowed.all():
            open_branches = np.logical_or.reduceat(steps.allowed, self.branch_starts, axis=1)
            if not open_branches.all():
                row, branch = np.argwhere(~open_branches)[0]
                raise SceneError(
                    f"Agent {steps.agent[row]} of {self.key} masked every action of branch {branch}. "
                    "Leave at least one enabled, such as an action that does nothing."
                )

    def decide(self, steps: Steps) -> Actions:
        """Decides without a trainer."""
        if self.policy:
            return self.memories.act(self.policy, steps).actions
        parts = [agent._improvise(rows) for agent, rows in self.asking] or [self.spec.action_spec.empty_action(0)]
        return Actions(np.vstack([part.continuous for part in parts]), np.vstack([part.discrete for part in parts]))

    def deliver(self, actions: Actions | None) -> Actions:
        """Gives the agents that asked their rows of `actions`, or zeros as in Unity, and returns what it gave."""
        asking, self.asking = self.asking, []
        count = sum([1 if rows is None else len(rows) for _, rows in asking])
        spec = self.spec.action_spec
        actions = actions or spec.empty_action(count)
        shapes = actions.continuous.shape, actions.discrete.shape
        if shapes != (wanted := ((count, spec.continuous_size), (count, spec.discrete_size))):
            raise SceneError(f"{self.key} needs continuous and discrete actions of shapes {wanted}, and got {shapes}.")
        # These are copies, since a hook may change its actions in place while the trainer still holds them.
        continuous, discrete = actions.continuous.astype(np.float32), actions.discrete.astype(np.int32)
        start = 0
        for agent, rows in asking:
            if rows is None:
                agent._receive(rows, continuous[start], discrete[start])
                start += 1
            else:
                agent._receive(rows, continuous[start : start + len(rows)], discrete[start : start + len(rows)])
                start += len(rows)
        return actions
