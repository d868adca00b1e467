"""One behavior as a fixed number of slots: what the Gymnasium and Stable-Baselines3 adapters have in common."""

from typing import Any

import numpy as np

from drillyard.adapters.driver import Driver, Scene
from drillyard.adapters.errors import AdapterError
from drillyard.adapters.slots import Frame, Slots
from drillyard.adapters.spaces import to_actions
from drillyard.steps import Actions, Array

CHOICES = (
    "use UnityVectorEnv's send and recv, which return the slots that are ready",
    "pass pad=True, which keeps the shape fixed and marks the idle slots in info['active']",
)


class Batch:
    """Resets the scene once, to learn its behavior and how many agents it starts with."""

    def __init__(self, scene: Scene, behavior: str | None, size: int | None, pad: bool) -> None:
        if size is not None and not (isinstance(size, int | np.integer) and size > 0):
            raise AdapterError(f"num_envs must be a whole number above 0, not {size!r}.")
        self.driver = Driver(scene, behavior, size=size or 0)
        with self.driver.opening():
            self.driver.reset()
        (self.name,) = self.driver.tables
        self.spec, self.pad = self.table.spec, pad
        self.size = self.driver.size = int(size or self.table.size)
        self.allowed = np.ones((self.size, self.spec.action_spec.mask_size), bool)  # for each slot's latest decision
        self.owed = np.zeros(self.size, bool)  # the slots that are waiting for an action
        self._actions = self.spec.action_spec.empty_action(self.size)
        self.driver.stop()

    @property
    def table(self) -> Slots:
        return self.driver.tables[self.name]

    def reset(self, seed: int | None) -> Frame:
        self.driver.reset(seed)
        return self._lock_step_frame()

    def checked(self, action: Any) -> Actions:
        self.driver.check_started()
        return to_actions(self.spec.action_spec, action, (self.size,), self.owed)

    def step(self, actions: Actions) -> Frame:
        self.driver.step({self.name: actions})
        return self._lock_step_frame()

    def restart(self, seed: int | None) -> None:
        self.driver.restart(seed)
        self.owed = np.zeros(self.size, bool)

    def send(self, action: Any, slots: Any) -> None:
        self.driver.check_started()
        slots = np.asarray(slots)
        if slots.ndim != 1 or slots.dtype.kind not in "iu" or not ((slots >= 0) & (slots < self.size)).all():
            raise AdapterError(f"Expected env_id to list slots from 0 to {self.size - 1}, as info['env_id'] does.")
        used = self.owed[slots]
        actions = to_actions(self.spec.action_spec, action, slots.shape, used)[used]
        slots = slots[used]
        self._actions.continuous[slots], self._actions.discrete[slots] = actions.continuous, actions.discrete
        self.owed[slots] = False
        for player in range(len(self.driver.players)):
            if player not in self.driver.running and not self.owed[self.driver.waiting(player)].any():
                self.driver.answer(player, {self.name: self._actions})

    def receive(self) -> Frame:
        self.driver.check_started()
        if not self.driver.running:
            raise AdapterError(f"The game is waiting for actions for the slots {np.flatnonzero(self.owed)}. Send them.")
        self.driver.gather()
        frame = self._frame()
        self.owed |= frame.active
        self.allowed[frame.active] = frame.allowed[frame.active]
        return frame

    def labels(self) -> dict[str, Array]:
        """Who holds each slot, or held it last."""
        table = self.table
        return {"agent_id": table.agent[:-1].copy(), "team": self.driver.teams[table.source[:-1]]}

    def _frame(self) -> Frame:
        table = self.table
        if table.size > self.size:
            self.driver.stop()
            raise AdapterError(
                f"{table.size} agents of {self.name!r} are alive, and there are {self.size} slots. Pass num_envs= with "
                "the most that can be alive at once. If that leaves slots idle, pass pad=True or use send and recv."
            )
        return table.frame()

    def _lock_step_frame(self) -> Frame:
        if not self.pad and (table := self.table).size > self.size:
            problem = f"The agents of {self.name!r} grew in number from {self.size} to {table.size}"
            raise self.driver.refuse(
                problem, [f"{choice}; set num_envs= to the most there can be" for choice in CHOICES]
            )
        frame = self._frame()
        if not self.pad and (count := np.count_nonzero(frame.active)) < self.size:
            problem = f"Only {count} of the {self.size} slots of {self.name!r} asked for a decision at this step"
            raise self.driver.refuse(problem, CHOICES)
        self.owed, self.allowed = frame.active.copy(), frame.allowed
        return frame
