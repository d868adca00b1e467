"""The lifecycle under both ways of writing agents. `Agent` keeps its books in numbers, and `Population` in arrays.

Methods with a leading underscore are for the rest of the SDK. Those without are the user's.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence, Set
from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from drillyard.errors import SceneError
from drillyard.sdk.actuators import ActionHooks, Actuator, Actuators
from drillyard.sdk.behavior import Behavior, BehaviorType, DecisionRequester, Model
from drillyard.sdk.brain import Record, as_steps
from drillyard.sdk.sensors import Rows, Sensor, StackingSensor, VectorSensor, read_checked, unity_order
from drillyard.specs import ActionSpec, BehaviorSpec
from drillyard.steps import Actions, Array, Steps

if TYPE_CHECKING:
    from drillyard.sdk.academy import Academy
    from drillyard.sdk.canvas import Canvas

LARGEST_REWARD = float(np.finfo(np.float32).max)


class Lifecycle(ActionHooks, ABC):
    """The settings and hooks of `Agent` and `Population`. Settings may be given on the class or in `initialize`."""

    behavior: Behavior
    requester: DecisionRequester | None = DecisionRequester(period=1)  # None: only on `request_decision`
    max_step: int = 0  # Academy steps after which an episode is interrupted; 0 is no limit
    sensors: Sequence[Sensor] = ()  # besides the vector sensor that `behavior` declares
    actuators: Sequence[Actuator] = ()
    academy: "Academy"
    id: Any

    _batch: tuple[int, ...] = ()
    _observing = _beginning = False
    _recorders = 0

    def __init_subclass__(cls) -> None:
        """A user's own `_reset` or `_act` would silently take the place of the SDK's."""
        super().__init_subclass__()
        ours = [base for base in cls.__mro__ if base.__module__.startswith("drillyard.sdk.")]
        for name in () if cls in ours else vars(cls):
            if name.startswith("_") and not name.startswith("__") and any(name in vars(base) for base in ours):
                raise SceneError(f"{cls.__name__} defines {name}, which the SDK needs for itself. Rename it.")

    def initialize(self) -> None:
        """Is called on being enabled, before the first episode. Make sensors and actuators here."""

    def collect_observations(self, sensor: VectorSensor) -> None:
        """Fills the vector sensor, and any goal or buffer sensors."""

    def keyboard(self, actions: Actions, keys: Set[str]) -> None:
        """Fills in one agent's actions from the keys held in `drillyard watch`, by pygame's names for them.

        By default the arrows give the first two continuous actions or, without any, choices 1 to 4 of the first
        branch. The space bar gives choice 1 of the next branch.
        """
        spec = self._spec.action_spec
        axes = [("right" in keys) - ("left" in keys), ("up" in keys) - ("down" in keys)]
        actions.continuous[:2] = axes[: spec.continuous_size]
        layouts = [("left", "right", "up", "down"), ("space",)][bool(spec.continuous_size) :]
        for branch, (choices, names) in enumerate(zip(spec.discrete_branches, layouts, strict=False)):
            actions.discrete[branch] = next((i for i, name in enumerate(names[: choices - 1], 1) if name in keys), 0)

    def draw(self, canvas: "Canvas") -> None:
        """Paints the agent and its surroundings for `drillyard watch`."""

    def set_model(self, behavior_name: str, model: Model | None) -> None:
        """Moves to another behavior or model. The old one sees the episode end, but the game goes on."""
        if (behavior := replace(self.behavior, name=behavior_name, model=model)) != self.behavior:
            brain = self.academy._brain(behavior, self._spec)  # If the model is refused, nothing has changed.
            self._report_ending(..., interrupted=False)
            self.behavior, self._brain = behavior, brain

    def set_behavior_type(self, kind: BehaviorType) -> None:
        """Changes who decides, from the next decision on, without ending the episode."""
        behavior = replace(self.behavior, type=kind)
        self.behavior, self._brain = behavior, self.academy._brain(behavior, self._spec)

    def _join(self, academy: "Academy") -> None:
        """Is enabled for the first time."""
        self.academy = academy
        self._index = np.indices(self._batch or (1,)).reshape(self._batch)  # turns a `who` into flat indices
        self._group = np.zeros(self._batch, np.int64)
        self._group_reward = np.zeros(self._batch, np.float32)

    def _wire(self) -> None:
        """Runs `initialize`, builds the sensors and actuators, chooses the policy and joins the Academy's steps."""
        self.initialize()
        if not isinstance(behavior := getattr(self, "behavior", None), Behavior):
            raise SceneError(f'{type(self).__name__} needs a line such as: behavior = Behavior("Name", ...)')
        self._vector = VectorSensor(behavior.observation_size or 1)
        # A stack that was given on the class must not mix the frames of all its agents.
        sensors = [copy(sensor) if isinstance(sensor, StackingSensor) else sensor for sensor in self.sensors]
        if behavior.observation_size:
            frames = behavior.stacked_vectors
            sensors.append(StackingSensor(self._vector, frames) if frames > 1 else self._vector)
        self._sensors = sorted(sensors, key=lambda sensor: unity_order(sensor.spec.name))
        if len(set(names := [sensor.spec.name for sensor in self._sensors])) < len(names):
            raise SceneError(f"{self} has the sensors {names}. Give each a name of its own.")
        for sensor in self._sensors:
            sensor.attach(self._batch)
        own = ActionSpec(behavior.continuous_size, tuple(behavior.discrete_branches))
        self._actuators = Actuators(self, own, self.actuators)
        self._spec = BehaviorSpec(tuple(sensor.spec for sensor in self._sensors), self._actuators.spec)
        self._brain = self.academy._brain(behavior, self._spec)
        self.academy.agents[id(self)] = self

    def _observe(self, rows: Rows) -> list[Array]:
        if self._observing:
            raise SceneError(f"{self} ended its episode in collect_observations. End it in on_action_received.")
        self._observing = True
        try:
            for sensor in self._sensors:
                sensor.update()
            self.collect_observations(self._vector)
            if self._vector.values and not self.behavior.observation_size:
                raise SceneError(
                    f"{self} adds observations to its vector sensor. Give its Behavior an observation_size."
                )
            obs = []
            for sensor in self._sensors:
                try:
                    obs.append(read_checked(sensor, rows))
                except SceneError as error:
                    raise SceneError(f"{self} does not fit its sensor {sensor.spec.name}: {error}.") from None
            return obs
        finally:
            self._observing = False

    def _observe_ending(self, rows: Rows) -> list[Array]:
        """Only a trainer or a recorder wants the last observation. Otherwise the sensors are left alone."""
        if self._brain.remote or self._recorders or self.academy.observe_endings or self._observing:
            return self._observe(rows)
        batch = () if rows is ... else rows.shape
        return [np.zeros(batch + spec.shape, spec.dtype) for spec in self._spec.observation_specs]

    def _post_ending(self, records: Record | Steps) -> None:
        if self.requester and self.requester.sync_dones_with_decisions:
            steps = records if isinstance(records, Steps) else as_steps([records], self._spec)
            self.academy._held.append((self, self._brain, steps))
        else:
            self._brain.add(records)

    def _begin(self, rows: Rows) -> None:
        if self._beginning or self._observing:
            hook = "on_episode_begin" if self._beginning else "collect_observations"
            raise SceneError(f"{self} ended its episode in {hook}. End it in on_action_received.")
        self._beginning = True
        try:
            for sensor in self._sensors:
                sensor.reset(rows)
            self._start_episode(rows)
        finally:
            self._beginning = False

    def _improvise(self, rows: Array | None) -> Actions:
        """Returns the actions of the heuristic, or for the first agent those of the keyboard, if one is playing."""
        actions = self._blank_actions()
        keys = self.academy.keys if self is self.academy.first_agent else None
        if keys is None or self._batch:
            for hooks, part in self._actuators.split(actions):
                hooks.heuristic(part)
        if keys is not None:
            mine = Actions(actions.continuous[0], actions.discrete[0]) if self._batch else actions
            mine.continuous[:] = mine.discrete[:] = 0
            self.keyboard(mine, keys)
        return actions if rows is None else actions[rows]

    def _blank_actions(self) -> Actions:
        spec = self._spec.action_spec
        return Actions(
            np.zeros((*self._batch, spec.continuous_size), np.float32),
            np.zeros((*self._batch, spec.discrete_size), np.int32),
        )

    @abstractmethod
    def _leave(self) -> None:
        """Is disabled without a word, because the Academy is closing."""

    @abstractmethod
    def _reset(self) -> None:
        """Begins new episodes, and forgets the old ones without reporting them."""

    @abstractmethod
    def _start_episode(self, rows: Rows) -> None:
        """Zeroes the stored actions and the counters, and calls `on_episode_begin`."""

    @abstractmethod
    def _requesting(self) -> list[int] | Array:
        """Returns the ids of the agents whose `request_decision` has not yet been served."""

    @abstractmethod
    def _send(self, step: int) -> None:
        """Hands the brain a record for each agent that wants a decision at this step."""

    @abstractmethod
    def _receive(self, rows: Any, continuous: Array, discrete: Array) -> None:
        """Stores the actions that were asked for, unless their episode has ended since."""

    @abstractmethod
    def _act(self) -> None:
        """Runs the actuators if an action is due, and then enforces `max_step`."""

    @abstractmethod
    def _report_ending(self, who: Rows, *, interrupted: bool) -> Any:
        """Hands the brain an ending for each of `who`, except those whose last record was an ending too."""

    @abstractmethod
    def _end(self, who: Rows, *, interrupted: bool) -> None:
        """Reports the endings and begins the next episodes."""
