"""Takes turns with one or several players on behalf of an adapter, and seats their agents in slot tables."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TypeAlias

import numpy as np

from drillyard.adapters.errors import AdapterError, AsynchronousSceneError
from drillyard.adapters.slots import NOBODY, Slots
from drillyard.adapters.spaces import best_choices
from drillyard.envs import Environment, UnityEnvironment
from drillyard.envs.unity_environment import check_finite
from drillyard.specs import BehaviorSpec, split_team
from drillyard.steps import Actions, Array, Reply, Steps

Opened: TypeAlias = UnityEnvironment | Environment | Sequence[UnityEnvironment | Environment]
Scene: TypeAlias = Opened | Callable[[int], Opened]  # or a function that opens them with a seed

PATIENCE = 200  # The exchanges that a reset waits for a behavior that the player has not announced.


class _Request(NamedTuple):
    """The agents of one behavior that are owed an action."""

    steps: Steps
    table: str | None  # None if the adapter does not control them
    slots: Array


class Driver:
    """Controls the agents of `behavior`, a name with or without its team. All other agents get zero actions.

    With `apart`, each behavior and team has a table of its own, and no `behavior` means all. Otherwise there is one
    table, of at least `size` slots, and no `behavior` means the only one.
    """

    def __init__(self, scene: Scene, behavior: str | None, *, apart: bool = False, size: int = 0) -> None:
        self.behavior, self.size, self._apart = behavior, size, apart
        self._open = scene if callable(scene) else None
        self.players = _players(scene(0) if callable(scene) else scene)
        self.tables: dict[str, Slots] = {}
        self.teams = np.empty(0, np.int64)  # by source
        self.running: deque[int] = deque()  # the players that are simulating, in the order in which they began
        self._routes: dict[tuple[int, str], tuple[str | None, int]] = {}  # player and key: table and source
        self._requests: list[dict[str, _Request]] = [{} for _ in self.players]
        self._started = self._closed = False

    @property
    def can_reseed(self) -> bool:
        return self._open is not None

    @contextmanager
    def opening(self) -> Iterator[None]:
        """If an adapter cannot be made, closes the players that nobody else has a hold on."""
        try:
            yield
        except BaseException:
            if self._open:
                self.close()
            raise

    def restart(self, seed: int | None = None) -> None:
        """Tells every player to reset, and empties the tables."""
        self._check_open()
        self._started = False
        if seed is not None and self._open:
            self.close()
            self.running.clear()
            self.players, self._closed = _players(self._open(seed)), False
        while self.running:
            self._receive()
        self.tables = {name: Slots(table.spec, self.size) for name, table in self.tables.items()}
        self._requests = [{} for _ in self.players]
        for player in range(len(self.players)):
            self._send(player, Reply(reset=True))
        self._started = True

    def reset(self, seed: int | None = None) -> None:
        """Restarts the players, and runs each up to its first decision."""
        self.restart(seed)
        self.gather_all()

    def step(self, actions: Mapping[str, Actions], *, stop_when_empty: bool = False) -> None:
        """Answers every player, and runs it up to its next decision."""
        self.answer_all(actions)
        self.gather_all(stop_when_empty)

    def answer_all(self, actions: Mapping[str, Actions]) -> None:
        """`actions` has a row for each slot of each table."""
        self.check_started()
        if self.running:
            raise AdapterError("A step is still under way, after send() or an interruption. Call recv() or reset().")
        for player in range(len(self.players)):
            self.answer(player, actions)

    def answer(self, player: int, actions: Mapping[str, Actions]) -> None:
        reply, specs = {}, self.players[player].environment.specs
        for key, (steps, table, slots) in self._requests[player].items():
            if table is not None and NOBODY not in slots:
                reply[key] = actions[table][slots]
                continue
            spec, allowed = specs[key].action_spec, steps.allowed[~steps.ended]
            reply[key] = idle = spec.empty_action(len(allowed))
            idle.discrete = best_choices(np.zeros(allowed.shape), allowed, spec.discrete_branches)
            if table is not None:
                chosen = actions[table][slots[slots != NOBODY]]
                idle.continuous[slots != NOBODY], idle.discrete[slots != NOBODY] = chosen.continuous, chosen.discrete
        self._requests[player] = {}
        self._send(player, Reply(reply))

    def waiting(self, player: int) -> Array:
        """Returns the slots whose actions a player needs before it can go on."""
        slots = np.concatenate([np.empty(0, int), *(request.slots for request in self._requests[player].values())])
        return slots[slots != NOBODY]  # type: ignore[no-any-return]

    def gather_all(self, stop_when_empty: bool = False) -> None:
        for _ in range(len(self.running)):
            self.gather(stop_when_empty)

    def gather(self, stop_when_empty: bool = False) -> None:
        """Runs the first of the running players until one of our agents asks for a decision.

        Endings that travel alone wait in the tables. With `stop_when_empty`, the end of the last agent is enough.
        """
        player, strange = self.running[0], 0
        while not self._seat(player, self._receive()):
            tables = self.tables.values()
            if stop_when_empty and any(t.has_endings for t in tables) and not any(t.live.any() for t in tables):
                return
            if not self.tables and (strange := strange + 1) >= PATIENCE:
                self._started = False
                known = list(self.players[player].environment.specs)
                raise AdapterError(f"There is no behavior {self.behavior!r} in this scene. Expected one of {known}.")
            self.answer(player, {name: table.spec.action_spec.empty_action(0) for name, table in self.tables.items()})
            self.running.rotate()

    def refuse(self, problem: str, choices: Iterable[str]) -> AsynchronousSceneError:
        """Returns the error for a scene that a plain adapter cannot show truly. The adapter then needs a reset."""
        self._started = False
        last = "if only endings come at odd times, set sync_dones_with_decisions on an SDK scene's DecisionRequester"
        listed = "".join(f"\n  - {choice}" for choice in (*choices, last))
        return AsynchronousSceneError(
            f"{problem}, so plain lock-step would have to invent transitions. Instead:{listed}"
        )

    def check_started(self) -> None:
        self._check_open()
        if not self._started:
            raise AdapterError("Call reset() first.")

    def stop(self) -> None:
        """Refuses further steps until a reset."""
        self._started = False

    def close(self) -> None:
        self._closed = True
        for player in self.players:
            player.close()

    def _check_open(self) -> None:
        if self._closed:
            raise AdapterError("This environment has been closed. Make a new one to go on.")

    def _send(self, player: int, reply: Reply) -> None:
        unity = self.players[player]
        reply.side_channel = unity.side_channels.generate_side_channel_messages()
        unity.environment.send(reply)
        self.running.append(player)

    def _receive(self) -> Mapping[str, Steps]:
        unity = self.players[self.running[0]]
        exchange = unity.environment.receive()
        self.running.popleft()
        if exchange.side_channel:
            unity.side_channels.process_side_channel_message(exchange.side_channel)
        return exchange.steps

    def _seat(self, player: int, exchange: Mapping[str, Steps]) -> bool:
        """Returns whether any of our agents asks for a decision."""
        asked, specs = False, self.players[player].environment.specs
        started, self._started = self._started, False  # After a fault in here, the tables have missed an exchange.
        for key, steps in exchange.items():
            table, source = self._routes.get((player, key)) or self._route(player, key, specs[key])
            if table is None:
                slots = np.full(len(steps) - np.count_nonzero(steps.ended), NOBODY)
            else:
                check_finite(steps, specs[key], key)
                slots = self.tables[table].seat(source, steps)
            if len(slots):
                self._requests[player][key] = _Request(steps, table, slots)
                asked = asked or slots[0] != NOBODY or slots.max() != NOBODY
        self._started = started
        return bool(asked)

    def _route(self, player: int, key: str, spec: BehaviorSpec) -> tuple[str | None, int]:
        name, team = split_team(key)
        table = (key if self._apart else name) if self.behavior in (None, name, key) else None
        if table is not None:
            if not spec.observation_specs:
                raise AdapterError(f"{key!r} observes nothing. Give it a sensor, or choose another with behavior=.")
            others = [other for other in self.tables if other != table and not self._apart]
            if others or self.tables.setdefault(table, Slots(spec, self.size)).spec != spec:
                known = sorted({key for unity in self.players for key in unity.environment.specs})
                raise AdapterError(
                    f"This scene has the behaviors {known}, and one set of spaces cannot serve them all. "
                    "Choose one with behavior=, or control them all with UnityParallelEnv or UnityAECEnv."
                )
        self._routes[player, key] = table, len(self.teams)
        self.teams = np.append(self.teams, team)
        return self._routes[player, key]


def _players(opened: Opened) -> list[UnityEnvironment]:
    given = list(opened) if isinstance(opened, list | tuple) else [opened]
    if not given or not all(isinstance(each, UnityEnvironment) or hasattr(each, "receive") for each in given):
        raise AdapterError(
            f"Expected an open environment such as UnityEnvironment(path), a list of them, or a function that opens "
            f"them from a seed, but got {opened!r}."
        )
    if len(set(map(id, given))) < len(given):
        raise AdapterError("The list holds one environment twice. Open each with a worker_id of its own.")
    return [each if isinstance(each, UnityEnvironment) else UnityEnvironment.wrap(each) for each in given]  # type: ignore[arg-type]
