"""An agent as one object, as in Unity."""

from typing import TYPE_CHECKING, Any

from drillyard.errors import SceneError
from drillyard.sdk.brain import Record
from drillyard.sdk.lifecycle import LARGEST_REWARD, Lifecycle
from drillyard.sdk.sensors import Rows
from drillyard.steps import Actions, Array

if TYPE_CHECKING:
    from drillyard.sdk.academy import Academy


class Agent(Lifecycle):
    """Subclass it, give it a `behavior`, fill in the hooks and pass it to `academy.add`."""

    id: int = -1  # stays the same across episodes, and changes when the agent is enabled again
    enabled = False
    completed_episodes = 0
    cumulative_reward = 0.0  # of this episode, without group rewards
    _reward = 0.0  # since the last record

    def __str__(self) -> str:
        return f"Agent {self.id} ({type(self).__name__})"

    def on_episode_begin(self) -> None:
        """Sets the agent and its surroundings up for a new episode."""

    @property
    def step_count(self) -> int:
        """Academy steps since the episode began."""
        return self.academy.total_step_count - self._began

    def add_reward(self, reward: float) -> None:
        if not -LARGEST_REWARD < (reward := float(reward)) < LARGEST_REWARD:
            raise SceneError(f"{self} was given a reward of {reward}. Rewards must be finite.")
        self._reward += reward
        self.cumulative_reward += reward

    def set_reward(self, reward: float) -> None:
        """Replaces all that was earned since the last decision."""
        self.add_reward(reward - self._reward)
        self._reward = float(reward)

    def request_decision(self) -> None:
        """Asks for a new action at the next chance."""
        self._decision_due = True

    def request_action(self) -> None:
        """Asks to repeat the last action at the next chance."""
        self._action_due = True

    def end_episode(self) -> None:
        """Ends the episode by the game's rules, and begins the next before it returns."""
        self._end(..., interrupted=False)

    def interrupt_episode(self) -> None:
        """Cuts the episode short, as a time limit does: the trainer assumes that it could have gone on."""
        self._end(..., interrupted=True)

    def enable(self) -> None:
        """Brings a disabled agent back, with a new id. It left its group when it was disabled."""
        if self.enabled:
            return
        self.id = self.academy._new_ids(1)[0]
        self._decision_due = self._action_due = self._waiting = self._reportable = False
        self._reward, self._began = 0.0, self.academy.total_step_count
        self._wire()
        self._actions = self._blank_actions()
        self.enabled = True
        if self.academy.total_step_count:
            self._reset()

    def disable(self) -> None:
        """Reports the ending and leaves the scene and the group. To destroy an agent, disable it and let it go."""
        if self.enabled:
            self._report_ending(..., interrupted=False)
            self._leave()

    def _join(self, academy: "Academy") -> None:
        super()._join(academy)
        self.enable()

    def _leave(self) -> None:
        self.enabled = self._reportable = False
        self._group[...] = 0
        del self.academy.agents[id(self)]

    def _reset(self) -> None:
        self._reward = self._group_reward[...] = 0.0
        self._reportable = False
        self._begin(...)
        self._reportable = self.enabled

    def _start_episode(self, rows: Rows) -> None:
        self._actions, self._waiting = self._blank_actions(), False
        self._began, self.cumulative_reward = self.academy.total_step_count, 0.0
        self.on_episode_begin()

    def _record(self, obs: list[Array], allowed: Array, ended: bool, interrupted: bool) -> Record:
        record = self.id, obs, self._reward, ended, interrupted, allowed, self._group.item(), self._group_reward.item()
        self._reward = 0.0
        if record[-1]:
            self._group_reward[...] = 0
        self._reportable = self._waiting = self._action_due = not ended
        return record

    def _requesting(self) -> list[int]:
        return [self.id] if self._decision_due and self.enabled else []

    def _send(self, step: int) -> None:
        if not self.enabled:
            return
        requester = self.requester
        if self._decision_due or (requester and requester.is_due(step)):
            self._decision_due = False
            obs = self._observe(...)
            self._brain.add(self._record(obs, self._actuators.allowed(()), False, False))
            self._brain.asking.append((self, None))
        elif requester and requester.take_actions_between_decisions:
            self._action_due = True

    def _receive(self, rows: Any, continuous: Array, discrete: Array) -> None:
        if self._waiting:
            self._actions = Actions(continuous, discrete)

    def _act(self) -> None:
        if self._action_due and self.enabled:
            self._action_due = False
            for hooks, actions in self._actuators.split(self._actions):
                hooks.on_action_received(actions)
        if 0 < self.max_step <= self.academy.total_step_count - self._began:
            self.interrupt_episode()

    def _report_ending(self, who: Rows, *, interrupted: bool) -> bool:
        if not self._reportable:
            return False
        self._post_ending(self._record(self._observe_ending(...), self._actuators.everything, True, interrupted))
        self.cumulative_reward = 0.0
        return True

    def _end(self, who: Rows, *, interrupted: bool) -> None:
        if self.enabled:
            self.completed_episodes += self._report_ending(..., interrupted=interrupted)
            self._begin(...)
