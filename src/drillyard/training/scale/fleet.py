"""Collectors on a Ray cluster. To the training loop they are what a `Pool` and its `Collector` are on one machine."""

import logging
import math
import time
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple, Self, cast

from drillyard.config import RunSettings
from drillyard.envs.environment import Environment
from drillyard.envs.pool import Player
from drillyard.errors import PlayerError, RunError
from drillyard.inference import OnnxPolicy
from drillyard.policy import ActorPolicy
from drillyard.specs import BehaviorSpec
from drillyard.steps import Steps
from drillyard.training.curriculum import Curriculum
from drillyard.training.reporting.timers import Timers
from drillyard.training.scale.cluster import connected
from drillyard.training.scale.outpost import SLOT_BITS, Assignment, Orders, Outpost, Parcel
from drillyard.training.side import Side
from drillyard.training.start import with_env

logger = logging.getLogger(__name__)

IN_FLIGHT = 2  # Orders for each collector: it plays under one while its last parcel travels. This bounds the lag.
MOST_STARTS = 2 ** (31 - SLOT_BITS) - 1  # Slots fill the upper half of a signed 64-bit id.
SEED_STRIDE = 10_007  # between the starts of collectors
BOOT_SECONDS, CLOSE_SECONDS = 60, 15
LAG = "Policy/Collector Lag"


class Errand(NamedTuple):
    """Orders that have been sent."""

    parcel: Any  # Ray's reference to the answer
    resets: int
    updates: dict[str, int]  # by key, how many its trainer had made


@dataclass
class Remote:
    """One start of one collector."""

    index: int
    serial: int
    handle: Any
    losses: int  # of those that it replaces
    host: str = ""  # known once it has answered
    hung_at: float = math.inf  # on the monotonic clock, unless it answers before
    errands: deque[Errand] = field(default_factory=deque)
    versions: dict[str, tuple[int, int]] = field(default_factory=dict)  # of the policies that it has been sent


def _assignment(side: Side, *, first: bool, changed: bool) -> Assignment:
    own, policy = side.trainer.policy, side.policy
    assignment = Assignment(side.learning, own.deterministic, own.actor if first else None)
    if isinstance(policy, OnnxPolicy):
        return assignment._replace(model=policy.model if changed else None)
    actor = cast(ActorPolicy, policy).actor
    state = actor.state_dict() if changed else actor.normalizer.state_dict(prefix="normalizer.")
    return assignment._replace(state={name: tensor.numpy() for name, tensor in state.items()})


class Fleet:
    players: tuple[Player, ...] = ()  # None is here. The collectors tell their own of each new lesson.

    def __init__(self, settings: RunSettings, seed: int, logs: Path) -> None:
        self.settings, self.env, self.seed, self.logs = settings, settings.env_settings, seed, logs.absolute()
        self.sides: dict[str, Side | None] = {}
        self.specs: dict[str, BehaviorSpec] = {}
        self.remotes: list[Remote] = []
        self.starts = self.resets = 0
        self.on_loss: Callable[[], None] = lambda: None
        self.patience = BOOT_SECONDS + 4 * self.env.timeout_wait  # A collector's own limits come first.
        with ExitStack() as stack:
            self.ray = stack.enter_context(connected(cast(str, self.env.ray), self.env.collectors))
            nodes = sum(node["Alive"] and "CPU" in node["Resources"] for node in self.ray.nodes())
            self.remotes = [self._launch(index, 0) for index in range(self.env.collectors or max(nodes, 1))]
            self.connection = stack.pop_all()

    def _launch(self, index: int, losses: int) -> Remote:
        """A collector takes one of Ray's CPUs. Where none is free, it starts when one is."""
        serial, self.starts = self.starts, self.starts + 1
        kind = self.ray.remote(num_cpus=1, scheduling_strategy="SPREAD")(Outpost)
        handle = kind.remote(self.settings, index, serial, self.seed + SEED_STRIDE * serial, Path.cwd(), self.logs)
        return Remote(index, serial, handle, losses)

    def serving(
        self, meet: Callable[[str, BehaviorSpec, Steps, Player], Side | None], timers: Timers, curriculum: Curriculum
    ) -> Self:
        self.meet, self.timers, self.curriculum = meet, timers, curriculum
        return self

    def as_one_machine(self) -> RunSettings:
        """The settings with all the collectors' players in `num_envs`, which is what `auto` sizes its buffers by."""
        return with_env(self.settings, num_envs=len(self.remotes) * self.env.num_envs)

    def reset(self) -> None:
        self.resets += 1

    def turn(self) -> list[Player]:
        """Records one collector's parcel. Returns stand-ins for the players that had statistics."""
        if (remote := self._wait()) is None:
            return []
        errand = remote.errands.popleft()
        try:
            parcel = self.ray.get(errand.parcel)
        except self.ray.exceptions.RayError as error:
            self._replace(remote, str(error))
            return []
        remote.hung_at = time.monotonic() + self.patience
        self.remotes.remove(remote)
        self.remotes.append(remote)  # The others come first next time, so none is starved.
        self.timers.lap("game")
        players = self._unpack(remote, errand, parcel)
        self.timers.lap("acting")
        return players

    def _wait(self) -> Remote | None:
        """Returns the first collector that has a parcel, or None after replacing one that has hung."""
        for remote in self.remotes:
            while len(remote.errands) < IN_FLIGHT:
                self._order(remote)
        awaited = {remote.errands[0].parcel: remote for remote in self.remotes}
        deadline = time.monotonic() + self.patience
        while True:
            self.ray.wait([*awaited], timeout=0.25)  # Ray does not promise which of several this would return.
            ready, silent = self.ray.wait([*awaited], num_returns=len(awaited), timeout=0, fetch_local=False)
            now = time.monotonic()
            for remote in map(awaited.__getitem__, silent):
                if now > remote.hung_at:
                    self._replace(remote, f"It has not answered for {self.patience} s.")
                    return None
            if ready:
                return awaited[ready[0]]
            if now > deadline:
                hint = "See with `ray status` that a node has a CPU free."
                raise RunError(f"No collector has answered for {self.patience} s. {hint}")

    def _order(self, remote: Remote) -> None:
        assignments: dict[str, Assignment | None] = dict.fromkeys(self.sides)
        sides = {key: side for key, side in self.sides.items() if side}
        for key, side in sides.items():
            version = side.assignments, side.trainer.updates * (side.policy is side.trainer.policy)
            known, remote.versions[key] = remote.versions.get(key), version
            assignments[key] = _assignment(side, first=known is None, changed=known != version)
        rows = min((side.trainer.link_rows for side in sides.values()), default=1)
        parcel = remote.handle.trade.remote(Orders(assignments, self.curriculum.lessons, self.resets, rows))
        remote.errands.append(Errand(parcel, self.resets, {key: side.trainer.updates for key, side in sides.items()}))

    def _hear(self, remote: Remote, parcel: Parcel) -> None:
        """Passes on a collector's news: its warnings, its fault, and the behaviors that it has met."""
        who = f"Collector {remote.index} on {parcel.host}"
        for warning in parcel.warnings:
            logger.warning("%s: %s", who, warning)
        if parcel.error:
            hint = "" if remote.host else "\nEvery node needs the game, at the same path."
            raise RunError(f"{who}: {parcel.error}{hint}")
        if not remote.host:
            remote.host = parcel.host
            logger.info("%s is playing.", who)
        for key, (spec, first, floats_hwc) in parcel.met.items():
            if key not in self.sides:
                self.sides[key] = self.meet(key, spec, first, self._stand_in(0, floats_hwc=floats_hwc))
            if self.specs.setdefault(key, spec) != spec:
                raise PlayerError(f"{who}: {key} has other sensors or actions there. Give every node the same build.")

    def _unpack(self, remote: Remote, errand: Errand, parcel: Parcel) -> list[Player]:
        self._hear(remote, parcel)
        sides = {key: side for key, side in self.sides.items() if side}
        # What was played before a reset belongs to an old lesson, or to a team that has stopped learning.
        played = parcel if errand.resets == self.resets else Parcel()
        for key, side in sides.items():
            side.ghost_steps += played.ghost_steps.get(key, 0)
            if key in played.recorded and side.learning:
                side.trainer.recorder.record_many(*played.recorded[key])
                side.trainer.stats.add({LAG: side.trainer.updates - errand.updates[key]})
        for key, slot in parcel.abandoned:
            sides[key].abandon(slot)
        players = [self._stand_in(worker) for worker, _ in played.stats]
        for player, (_, stats) in zip(players, played.stats, strict=True):
            player.stats.stats = stats
        return players

    def _stand_in(self, worker: int, *, floats_hwc: bool = False) -> Player:
        environment = cast(Environment, SimpleNamespace(floats_hwc=floats_hwc))
        return Player(worker, worker, environment, self.settings.engine_settings)

    def _replace(self, lost: Remote, cause: str) -> None:
        self.ray.kill(lost.handle)
        self.remotes.remove(lost)
        for side in filter(None, self.sides.values()):
            slots = range((lost.serial + 1) << SLOT_BITS, (lost.serial + 2) << SLOT_BITS)
            side.trainer.recorder.abandon(side.forget(slots))
        limit = math.inf if self.env.max_lifetime_restarts < 0 else self.env.max_lifetime_restarts
        if lost.losses < limit and self.starts < MOST_STARTS:
            self.remotes.append(self._launch(lost.index, lost.losses + 1))
            remedy = "Another starts as soon as a node has a CPU free."
        elif self.remotes:
            remedy = "It is left out, having used up max_lifetime_restarts."
        else:
            raise RunError(
                f"Every collector has been lost, the last like this: {cause}\n"
                "Check that each node has this version of drillyard, and go on with --resume."
            )
        logger.warning("Collector %d was lost. %s", lost.index, remedy)
        logger.debug("%s", cause)
        self.on_loss()

    def close(self) -> None:
        with self.connection:
            if farewells := [remote.handle.dismiss.remote() for remote in self.remotes if remote.host]:
                self.ray.wait(farewells, num_returns=len(farewells), timeout=CLOSE_SECONDS)
            for remote in self.remotes:
                self.ray.kill(remote.handle)
