"""A collector in a process of its own. It plays with copies of the policies, and trades experience for new orders."""

import logging
import os
import socket
import tempfile
import threading
import time
import traceback
from collections.abc import Mapping
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import NamedTuple

import numpy as np
import torch

from drillyard.config import RunSettings
from drillyard.envs.pool import Player, Pool
from drillyard.envs.side_channels.builtin import EnvironmentStats
from drillyard.errors import DrillyardError, RunError
from drillyard.inference import Memories, OnnxPolicy, Policy
from drillyard.nets.actor import Actor
from drillyard.policy import ActorPolicy
from drillyard.specs import BehaviorSpec
from drillyard.steps import Array, Steps
from drillyard.training.collector import Collector
from drillyard.training.curriculum import Curriculum
from drillyard.training.reporting.timers import Timers
from drillyard.training.side import Side
from drillyard.training.start import launch

SLOT_BITS = 20  # Each start of a collector has this many bits of slots to itself, so agents' ids stay unique.
PARCEL_SECONDS = 0.25  # A slow game sends what it has after this long.


class Assignment(NamedTuple):
    """What acts for one `Name?team=N`. Whatever the collector already has is left out."""

    learning: bool
    deterministic: bool
    actor: Actor | None = None
    state: Mapping[str, Array] | None = None  # of the actor, or of only its normaliser
    model: bytes | None = None  # a fixed opponent, which acts in the actor's place


class Orders(NamedTuple):
    sides: dict[str, Assignment | None]  # None for a behavior with nothing to learn
    lessons: dict[str, int]
    resets: int  # how often the run has reset its games
    rows: int  # how many to send at a time


class Recorded(NamedTuple):
    """Exchanges laid end to end, with the policy's notes."""

    steps: Steps
    notes: dict[str, Array]
    sizes: list[int]


class Acquaintance(NamedTuple):
    """What a collector knows of a `Name?team=N` when an agent of it first decides."""

    spec: BehaviorSpec
    first: Steps
    floats_hwc: bool  # of its player, which is how demonstrations from that game must be read


@dataclass
class Parcel:
    host: str = field(default_factory=socket.gethostname)
    met: dict[str, Acquaintance] = field(default_factory=dict)
    recorded: dict[str, Recorded] = field(default_factory=dict)
    ghost_steps: dict[str, int] = field(default_factory=dict)
    abandoned: list[tuple[str, int]] = field(default_factory=list)  # slots
    stats: list[tuple[int, EnvironmentStats]] = field(default_factory=list)  # by worker id
    warnings: list[str] = field(default_factory=list)
    error: DrillyardError | None = None


class Post(Side):
    """A side whose trainer is elsewhere."""

    def __init__(self, name: str, own: ActorPolicy) -> None:
        self.name, self.own = name, own
        self.policy: Policy = own
        self.memories, self.learning, self.ghost_steps = Memories(own.memory_size), True, 0
        self.reports: list[tuple[Steps, Mapping[str, Array]]] = []
        self.abandoned: list[int] = []
        self.rows = self.assignments = 0

    def keep(self, steps: Steps, notes: Mapping[str, Array]) -> None:
        self.reports.append((steps, notes))
        self.rows += len(steps)

    def abandon(self, slot: int) -> None:
        self.forget(range(slot, slot + 1))
        self.abandoned.append(slot)

    def pack(self, parcel: Parcel) -> None:
        if self.reports:
            steps, notes = zip(*self.reports, strict=True)
            joined = {name: np.concatenate([own[name] for own in notes]) for name in notes[0]}
            parcel.recorded[self.name] = Recorded(Steps.join(steps), joined, [*map(len, steps)])
        parcel.ghost_steps[self.name] = self.ghost_steps
        parcel.abandoned += [(self.name, slot) for slot in self.abandoned]
        self.reports, self.abandoned, self.ghost_steps, self.rows = [], [], 0, 0


class _DismissedError(Exception):
    """The run is over."""


class _Relay(logging.Handler):
    def __init__(self, outpost: "Outpost") -> None:
        super().__init__(logging.WARNING)
        self.outpost = outpost

    def emit(self, record: logging.LogRecord) -> None:
        self.outpost.parcel.warnings.append(record.getMessage())


class Outpost:
    """Plays in a thread, so that a turn can stop to ask about a new behavior."""

    def __init__(self, settings: RunSettings, index: int, serial: int, seed: int, home: Path, logs: Path) -> None:
        """`index` places it among the collectors, and `serial` among their starts."""
        self.settings, self.serial, self.seed, self.logs = settings, serial, seed, logs
        self.first_worker = index * settings.env_settings.num_envs
        self.inbox, self.outbox = SimpleQueue[Orders | None](), SimpleQueue[Parcel]()
        self.parcel, self.rng = Parcel(), np.random.default_rng(seed % 2**32)
        self.posts: dict[str, Post | None] = {}
        with suppress(OSError):  # Where the nodes are laid out alike, relative paths work.
            os.chdir(home)
        torch.set_num_threads(1)
        logging.getLogger("drillyard").addHandler(_Relay(self))
        self.thread = threading.Thread(target=self._run, name="outpost", daemon=True)
        self.thread.start()

    def trade(self, orders: Orders) -> Parcel:
        """Returns what was collected under these orders."""
        self.inbox.put(orders)
        return self.outbox.get()

    def dismiss(self) -> None:
        self.inbox.put(None)
        self.thread.join()

    def _run(self) -> None:
        try:
            with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as spare:
                self.spare = Path(spare)
                self._play(self.logs if self.logs.is_dir() else self.spare)
        except _DismissedError:
            return
        except DrillyardError as error:
            self.parcel.error = error
        except BaseException:  # A scene's `sys.exit` would otherwise end this thread without a word.
            self.parcel.error = RunError(f"It raised an exception.\n{traceback.format_exc()}")
        self.outbox.put(self.parcel)
        while self.inbox.get():
            self.outbox.put(self.parcel)

    def _play(self, logs: Path) -> None:
        self.orders, env = self._next_orders(), self.settings.env_settings
        self.curriculum = Curriculum(self.settings.environment_parameters, self.orders.lessons, self.seed)
        self._take_posts()  # A collector that replaces another is given the policies at once.
        opener = partial(launch, self.settings, self.seed, logs)
        self.pool = Pool(
            lambda worker, serial: opener(self.first_worker + worker, serial),
            env,
            self.settings.engine_settings,
            eager=True,
        )
        with closing(self.pool):
            self.pool.start(self.curriculum.greet)
            collector = Collector(self.pool, self._meet, Timers())
            collector.slots = (self.serial + 1) << SLOT_BITS
            self.send_at = time.monotonic() + PARCEL_SECONDS
            while True:
                collector.turn()
                rows = sum(post.rows for post in self.posts.values() if post)
                if rows >= self.orders.rows or time.monotonic() > self.send_at:
                    self._trade()

    def _next_orders(self) -> Orders:
        if orders := self.inbox.get():
            return orders
        raise _DismissedError

    def _meet(self, key: str, spec: BehaviorSpec, first: Steps, player: Player) -> Post | None:
        self.parcel.met[key] = Acquaintance(spec, first, getattr(player.environment, "floats_hwc", False))
        self._trade()
        while key not in self.posts:
            self._trade()
        return self.posts[key]

    def _trade(self) -> None:
        parcel, self.parcel = self.parcel, Parcel()
        for post in filter(None, self.posts.values()):
            post.pack(parcel)
        for player in self.pool.players:
            if player.stats.stats:
                parcel.stats.append((self.first_worker + player.worker, player.stats.get_and_reset_stats()))
        self.outbox.put(parcel)
        before, self.orders = self.orders, self._next_orders()
        self._take_posts()
        changed = [name for name, lesson in self.orders.lessons.items() if lesson != before.lessons[name]]
        self.curriculum.lessons.update(self.orders.lessons)
        self.curriculum.tell(self.pool.players, changed)
        if self.orders.resets != before.resets:
            self.pool.reset()
        self.send_at = time.monotonic() + PARCEL_SECONDS

    def _take_posts(self) -> None:
        for key, assignment in self.orders.sides.items():
            self.posts[key] = assignment and self._assign(key, assignment)

    def _assign(self, key: str, assignment: Assignment) -> Post:
        actor, post = assignment.actor, self.posts.get(key)
        if post is None:
            assert actor is not None
            post = Post(key, ActorPolicy(actor, self.rng, deterministic=assignment.deterministic))
        policy = post.policy
        if assignment.model:
            (path := self.spare / "opponent.onnx").write_bytes(assignment.model)
            policy = OnnxPolicy(path, post.own.actor.spec)
        elif assignment.state is not None:
            policy = post.own
            post.own.load_state({name: torch.tensor(array) for name, array in assignment.state.items()}, strict=False)
        post.assign(policy, learning=assignment.learning)
        return post
