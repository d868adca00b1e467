"""The Academy steps a scene's agents, and stands between them and whoever decides for them."""

import itertools
import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Set
from contextlib import contextmanager
from typing import TYPE_CHECKING, Self, TypeAlias, TypeVar

import numpy as np

from drillyard.errors import SceneError
from drillyard.inference import OnnxPolicy, Policy, runtime
from drillyard.names import suggestion
from drillyard.sdk.behavior import Behavior, BehaviorType, Model
from drillyard.sdk.brain import Brain
from drillyard.sdk.channels import (
    EngineConfiguration,
    EnvironmentParameters,
    SideChannels,
    StatsRecorder,
    TrainingAnalytics,
)
from drillyard.sdk.lifecycle import Lifecycle
from drillyard.specs import BehaviorSpec, split_team
from drillyard.steps import Actions, Reply, Steps

if TYPE_CHECKING:
    from drillyard.sdk.canvas import Canvas

logger = logging.getLogger(__name__)

Scene: TypeAlias = Callable[["Academy"], object]  # adds the scene's agents to an empty Academy
AnyAgent = TypeVar("AnyAgent", bound=Lifecycle)


class Academy:
    """One running scene. It is an ordinary object, so a process can have several.

    `models` serves the behaviors that name no model: it is a mapping by name, or a function of the `Behavior`.
    With `connected`, whoever calls `begin_step` and `finish_step` is the trainer.
    """

    def __init__(
        self,
        scene: Scene | None = None,
        *,
        seed: int = 0,
        num_areas: int = 1,
        models: Mapping[str, Model] | Callable[[Behavior], Model | None] | None = None,
        connected: bool = False,
    ) -> None:
        self.scene, self.seed, self.num_areas, self.connected = scene, seed, num_areas, connected
        self.models = models or {}
        self._clear()

    def _clear(self) -> None:
        self.rng = np.random.default_rng(self.seed % 2**32)
        self.initialized = False
        self.step_count = self.total_step_count = 0  # since the last reset, and since the start
        self.episode_count = 0  # resets of the whole scene
        self.step_seconds = 0.02  # how long a step lasts when someone watches
        self.timers: defaultdict[str, float] = defaultdict(float)  # seconds spent in each `timed` block
        self.specs: dict[str, BehaviorSpec] = {}  # by `Name?team=N`
        self.keys: Set[str] | None = None  # If it is set, these keys play the first agent in place of its heuristic.

        self.engine, self.parameters, self.stats = EngineConfiguration(), EnvironmentParameters(), StatsRecorder()
        self.side_channels = SideChannels([self.engine, TrainingAnalytics(), self.parameters, self.stats])

        # Callbacks: append to these lists.
        self.on_reset: list[Callable[[], object]] = []
        self.before_step: list[Callable[[], object]] = []
        self.after_step: list[Callable[[], object]] = []  # the place for physics, and for rules that span agents
        self.on_records: list[Callable[[str, Steps, Actions], object]] = []
        self.observe_endings = False  # Without it, a trainer or a recorder, an ending's observations are zeros.
        self.on_draw: list[Callable[[Canvas], object]] = []
        self.on_close: list[Callable[[], object]] = []

        self.agents: dict[int, Lifecycle] = {}  # by Python's `id`, in the order in which they were enabled
        self.first_agent: Lifecycle | None = None
        self._brains: dict[tuple[object, ...], Brain] = {}
        self._held: list[tuple[Lifecycle, Brain, Steps]] = []  # endings that wait for a decision step
        self._asked: list[tuple[Brain, Steps]] = []
        self._next_id, self._group_ids = 0, itertools.count(1)
        self._stepping = False

    def __enter__(self) -> Self:
        self.initialize()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def initialize(self) -> None:
        """Builds the scene, unless that has been done. The first step does it too."""
        if not self.initialized:
            self.initialized = True
            if self.scene:
                self.scene(self)

    def close(self) -> None:
        """Drops the agents, models, channels and callbacks. The next step would build the scene afresh."""
        callbacks, self.on_close = self.on_close, []
        try:
            for callback in callbacks:
                callback()
        finally:
            for agent in list(self.agents.values()):
                agent._leave()
            self._clear()

    def add(self, agent: AnyAgent) -> AnyAgent:
        """Enables an `Agent` or a `Population`, and returns it."""
        if not isinstance(agent, Lifecycle):
            raise SceneError(f"academy.add takes an instance of an Agent or a Population, and got {agent!r}.")
        if hasattr(agent, "academy") and id(agent) in agent.academy.agents:
            raise SceneError(f"{agent} has been added already. Make a new one for each area.")
        self.first_agent = self.first_agent or agent
        agent._join(self)
        return agent

    def step(self) -> None:
        """Runs one step with no trainer."""
        self.begin_step()
        self.side_channels.generate_side_channel_messages()
        self.finish_step(Reply())

    def begin_step(self) -> dict[str, Steps]:
        """Runs a step up to the exchange, and returns the records that are for the trainer."""
        self.initialize()
        with self._guard("observe"):
            if not self.episode_count:
                self._reset()
                self._audit_models()
            for callback in self.before_step:
                callback()
            step = self.step_count
            self.step_count += 1
            self.total_step_count += 1
            if self._held:
                self._release_endings(step)
            for agent in list(self.agents.values()):
                agent._send(step)
            self._asked = [(brain, steps) for brain in self._brains.values() if (steps := brain.take())]
        return {brain.key: steps for brain, steps in self._asked if brain.remote}

    def finish_step(self, reply: Reply) -> None:
        """Runs the rest of the step, given the trainer's answer."""
        with self._guard("decide"):
            asked, self._asked = self._asked, []
            self.side_channels.process_side_channel_message(reply.side_channel)
            for brain, steps in asked:
                actions = reply.actions.get(brain.key) if brain.remote else brain.decide(steps)
                actions = brain.deliver(None if reply.reset else actions)
                for listener in self.on_records:
                    listener(brain.key, steps, actions)
            if reply.reset:
                self._reset()
        with self._guard("act"):
            for agent in list(self.agents.values()):
                agent._act()
            for callback in self.after_step:
                callback()

    def draw(self, canvas: "Canvas") -> None:
        for painter in *self.on_draw, *(agent.draw for agent in self.agents.values()):
            painter(canvas)

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        """Adds the block's time to `timers[name]`."""
        start = time.perf_counter()
        try:
            yield
        finally:
            self.timers[name] += time.perf_counter() - start

    @contextmanager
    def _guard(self, phase: str) -> Iterator[None]:
        if self._stepping:
            raise SceneError("The Academy was stepped from inside a step. Hooks and callbacks must not call step.")
        self._stepping = True
        try:
            with self.timed(phase):
                yield
        except BaseException:  # Half a step's records must not turn up in the next one.
            for brain in self._brains.values():
                brain.forget()
            raise
        finally:
            self._stepping = False

    def _reset(self) -> None:
        self.step_count = 0
        self.episode_count += 1
        for callback in self.on_reset:
            callback()
        self._held = []
        for brain in self._brains.values():
            brain.forget()
        for agent in list(self.agents.values()):
            agent._reset()

    def _audit_models(self) -> None:
        """A name that is left over is no error, since its agents may be added later."""
        names = [split_team(key)[0] for key in self.specs]
        for name in () if callable(self.models) else self.models:
            if name not in names:
                message = "models has one for %r, but no agent has that behavior so far.%s"
                logger.warning(message, name, suggestion(name, names))

    def _release_endings(self, step: int) -> None:
        held, self._held = self._held, []
        for agent, brain, endings in held:
            if not agent.requester or agent.requester.is_due(step):
                brain.add(endings)
            elif len(asking := agent._requesting()) and (early := np.isin(endings.agent, asking)).any():
                brain.add(endings[early])
                if not early.all():
                    self._held.append((agent, brain, endings[~early]))
            else:
                self._held.append((agent, brain, endings))

    def _new_ids(self, count: int) -> range:
        self._next_id += count
        return range(self._next_id - count, self._next_id)

    def _brain(self, behavior: Behavior, spec: BehaviorSpec) -> Brain:
        """Returns the brain for these settings. Agents that share one are decided for in one batch."""
        key = behavior.key
        if self.specs.setdefault(key, spec) != spec:
            raise SceneError(
                f"The agents of {key} differ: one has {_describe(self.specs[key])}, and another {_describe(spec)}. "
                "Agents that share a behavior name need the same sensors and actions."
            )
        remote = self.connected and behavior.type == BehaviorType.DEFAULT
        model = None
        if not remote and behavior.type != BehaviorType.HEURISTIC:
            model = behavior.model or (
                self.models(behavior) if callable(self.models) else self.models.get(behavior.name)
            )
        if model is None and behavior.type == BehaviorType.INFERENCE:
            raise SceneError(f"The behavior {behavior.name} is set to inference, but has no model. Give it one.")
        choice = key, remote, model, bool(model) and behavior.deterministic
        if choice not in self._brains:
            policy = _load(model, spec, behavior.deterministic, self.seed + len(self._brains)) if model else None
            self._brains[choice] = Brain(key, spec, remote=remote, policy=policy)
        return self._brains[choice]


def _load(model: Model, spec: BehaviorSpec, deterministic: bool, seed: int) -> Policy:
    runtime().set_seed(seed % 2**31 + 1)  # A model draws its own noise, from the seed in force when it is loaded.
    return model(spec) if callable(model) else OnnxPolicy(model, spec, deterministic=deterministic)


def _describe(spec: BehaviorSpec) -> str:
    return f"the sensors { ({sensor.name: sensor.shape for sensor in spec.observation_specs}) } and {spec.action_spec}"
