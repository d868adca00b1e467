"""Many agents of one behavior as rows of arrays, so that no Python loop runs over them."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from drillyard.errors import SceneError
from drillyard.sdk.lifecycle import LARGEST_REWARD, Lifecycle
from drillyard.sdk.sensors import Rows
from drillyard.steps import Array, Steps

if TYPE_CHECKING:
    from drillyard.sdk.academy import Academy


class Population(Lifecycle):
    """`count` agents with the hooks and methods of `Agent`, where every value has one row per agent.

    Hooks work on all the rows, but for `on_episode_begin`. Methods take `who`: a mask or indices, or everyone.
    """

    id: Array  # [count] int64
    enabled: Array  # [count] bool
    acting: Array  # [count] bool; in `on_action_received`, the agents whose action is due
    completed_episodes: Array  # [count] int64
    cumulative_reward: Array  # [count] float64

    def __init__(self, count: int) -> None:
        if count < 1:
            raise SceneError(f"{type(self).__name__} was given a count of {count}. A population needs 1 or more.")
        self.count = count

    def __str__(self) -> str:
        return f"The population {type(self).__name__}"

    def on_episode_begin(self, rows: Array) -> None:
        """Sets up a new episode for the agents with these indices."""

    @property
    def step_count(self) -> Array:
        return self.academy.total_step_count - self._began

    def add_reward(self, reward: ArrayLike, who: Rows = ...) -> None:
        """Adds one number to each of `who`, or as many numbers as there are of them. An index may be there twice."""
        reward = self._checked(reward, who)
        for total in self._reward, self.cumulative_reward:
            if who is ...:
                total += reward
            else:
                np.add.at(total, who, reward)

    def set_reward(self, reward: ArrayLike, who: Rows = ...) -> None:
        reward = self._checked(reward, who)
        self.cumulative_reward[who] += reward - self._reward[who]
        self._reward[who] = reward

    def request_decision(self, who: Rows = ...) -> None:
        self._decision_due[who] = True

    def request_action(self, who: Rows = ...) -> None:
        self._action_due[who] = True

    def end_episode(self, who: Rows = ...) -> None:
        self._end(who, interrupted=False)

    def interrupt_episode(self, who: Rows = ...) -> None:
        self._end(who, interrupted=True)

    def enable(self, who: Rows = ...) -> None:
        """Brings disabled agents back, with new ids. `initialize` is not called again."""
        rows = self._select(who, ~self.enabled)
        self.id[rows], self.enabled[rows] = self.academy._new_ids(len(rows)), True
        self._decision_due[rows] = self._action_due[rows] = False
        if self.academy.total_step_count:
            self._reset(rows)

    def disable(self, who: Rows = ...) -> None:
        self._report_ending(who, interrupted=False)
        self.enabled[who] = self._group[who] = False

    def _checked(self, reward: ArrayLike, who: Rows) -> Array:
        reward, agents = np.asarray(reward, np.float64), self.id[who]
        if reward.shape not in ((), (1,), agents.shape):
            raise SceneError(
                f"{self} gave rewards of shape {reward.shape} to {agents.size} agents. Give one number, or one for "
                "each of them, as in add_reward(pay[won], won)."
            )
        if not np.abs(reward).max(initial=0) < LARGEST_REWARD:
            agents, rewards = np.broadcast_arrays(np.atleast_1d(agents), reward)
            for bad in np.flatnonzero(~(np.abs(rewards) < LARGEST_REWARD))[:1]:
                raise SceneError(f"{self} gave agent {agents[bad]} a reward of {rewards[bad]}. Rewards must be finite.")
        return reward

    def _select(self, who: Rows, among: Array) -> Array:
        chosen = np.zeros(self.count, bool)
        chosen[who] = True
        return (chosen & among).nonzero()[0]

    def _join(self, academy: "Academy") -> None:
        self._batch = (self.count,)
        super()._join(academy)
        self.id, self.enabled = np.array(academy._new_ids(self.count), np.int64), np.ones(self.count, bool)
        flags = np.zeros((5, self.count), bool)
        self.acting, self._decision_due, self._action_due, self._waiting, self._reportable = flags
        self._reward, self.cumulative_reward = np.zeros((2, self.count))
        self._began, self.completed_episodes = np.zeros((2, self.count), np.int64)
        self._wire()
        self._actions = self._blank_actions()
        if academy.total_step_count:
            self._reset()

    def _leave(self) -> None:
        self.enabled[:] = self._reportable[:] = False

    def _reset(self, who: Rows = ...) -> None:
        if len(rows := self._select(who, self.enabled)):
            self._reward[rows] = self._group_reward[rows] = self._reportable[rows] = False
            self._begin(rows)
            self._reportable[rows] = self.enabled[rows]

    def _start_episode(self, rows: Any) -> None:
        self._actions.continuous[rows] = self._actions.discrete[rows] = self._waiting[rows] = False
        self._began[rows], self.cumulative_reward[rows] = self.academy.total_step_count, 0
        self.on_episode_begin(rows)

    def _records(self, rows: Array, obs: list[Array], allowed: Array, ended: bool, interrupted: bool) -> Steps:
        steps = Steps(
            self.id[rows],
            tuple(np.asarray(part, spec.dtype) for part, spec in zip(obs, self._spec.observation_specs, strict=True)),
            self._reward[rows].astype(np.float32),
            np.full(len(rows), ended),
            np.full(len(rows), interrupted),
            allowed,
            self._group[rows],
            self._group_reward[rows],
        )
        self._reward[rows] = self._group_reward[rows] = 0
        self._reportable[rows] = self._waiting[rows] = self._action_due[rows] = not ended
        return steps

    def _requesting(self) -> Array:
        return self.id.compress(self._decision_due & self.enabled)

    def _send(self, step: int) -> None:
        requester = self.requester
        due = self.enabled if requester and requester.is_due(step) else self.enabled & self._decision_due
        if requester and requester.take_actions_between_decisions:
            self._action_due[:] = True
        if len(rows := due.nonzero()[0]):
            self._decision_due[:] = False
            obs = self._observe(rows)
            self._brain.add(self._records(rows, obs, self._actuators.allowed(self._batch)[rows], False, False))
            self._brain.asking.append((self, rows))

    def _receive(self, rows: Any, continuous: Array, discrete: Array) -> None:
        if not (waiting := self._waiting[rows]).all():
            rows, continuous, discrete = rows[waiting], continuous[waiting], discrete[waiting]
        self._actions.continuous[rows], self._actions.discrete[rows] = continuous, discrete

    def _act(self) -> None:
        self.acting = self._action_due & self.enabled
        if self.acting.any():
            self._action_due[:] = False
            actions = self._blank_actions()  # A copy, so that a hook still sees them after it has ended an episode.
            actions.continuous[:], actions.discrete[:] = self._actions.continuous, self._actions.discrete
            for hooks, part in self._actuators.split(actions):
                hooks.on_action_received(part)
        if self.max_step and (late := self.step_count >= self.max_step).any():
            self.interrupt_episode(late)

    def _report_ending(self, who: Rows, *, interrupted: bool) -> Array:
        if len(rows := self._select(who, self._reportable)):
            allowed = np.ones((len(rows), self._spec.action_spec.mask_size), bool)
            self._post_ending(self._records(rows, self._observe_ending(rows), allowed, True, interrupted))
            self.cumulative_reward[rows] = 0
        return rows

    def _end(self, who: Rows, *, interrupted: bool) -> None:
        if len(rows := self._select(who, self.enabled)):
            self.completed_episodes[self._report_ending(rows, interrupted=interrupted)] += 1
            self._begin(rows)
