"""Several environments driven as one, and restarted when they are lost."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import suppress
from queue import Empty, SimpleQueue

from drillyard.config import EngineSettings, EnvSettings
from drillyard.envs.environment import Environment
from drillyard.envs.inbox import WAIT_SLICE, Inbox
from drillyard.envs.side_channels import (
    EngineConfig,
    EngineConfigurationChannel,
    EnvironmentParametersChannel,
    SideChannelManager,
    StatsSideChannel,
)
from drillyard.errors import PlayerError, PlayerLostError
from drillyard.steps import Actions, Exchange, Reply

logger = logging.getLogger(__name__)

HALVES_FROM = 4  # From this many players on, one half simulates while the trainer serves the other.
OVERDUE_SECONDS = 1.0


class EditorGoneError(PlayerError):
    """The Editor left play mode and did not come back, which is how its users stop a run."""


class Player:
    """One start of one environment, with its side channels."""

    def __init__(self, worker: int, serial: int, environment: Environment, engine: EngineSettings) -> None:
        self.worker = worker
        self.serial = serial  # Unlike the worker id, it is new after a restart.
        self.environment = environment
        self.parameters, self.stats = EnvironmentParametersChannel(), StatsSideChannel()
        configuration = EngineConfigurationChannel()
        configuration.set_configuration(EngineConfig(*(getattr(engine, name) for name in EngineConfig._fields)))
        self.channels = SideChannelManager([configuration, self.parameters, self.stats])
        self.fresh = True  # Whether the latest exchange is the first since a reset.
        self.must_reset = False
        self.arrival: Future[Exchange] | None = None  # The next exchange, while others play on without this one.
        self.returning = False  # It was restarted, and has yet to answer.
        self.inbox: Inbox[object] | None = getattr(environment, "inbox", None)  # A game in this process has none.
        self.sent_at = 0.0

    @property
    def ready(self) -> bool:
        """Whether `receive` has something to go on with."""
        return self.arrival.done() if self.arrival else not (self.inbox and self.inbox.empty())

    def send(self, actions: Mapping[str, Actions], *, reset: bool = False) -> None:
        self.fresh, self.sent_at = reset, time.monotonic()
        self.environment.send(Reply(actions, reset, self.channels.generate_side_channel_messages()))

    def receive(self) -> Exchange:
        exchange = self.environment.receive() if self.arrival is None else self._arrive(self.arrival)
        if exchange.side_channel:
            self.channels.process_side_channel_message(exchange.side_channel)
        if not self.must_reset:
            return exchange
        self.must_reset = False
        self.send({}, reset=True)
        return self.receive()

    def receive_in_background(self) -> None:
        arrival = self.arrival = Future()
        if bell := self.inbox and self.inbox.bell:
            arrival.add_done_callback(lambda _: bell.put(None))

        def receive() -> None:
            try:
                arrival.set_result(self.environment.receive())
            except Exception as error:
                arrival.set_exception(error)

        threading.Thread(target=receive, name="restart", daemon=True).start()

    def _arrive(self, arrival: Future[Exchange]) -> Exchange:
        while not wait([arrival], WAIT_SLICE).done:
            pass
        exchange = arrival.result()
        self.arrival, self.returning = None, False
        return exchange


class Pool:
    """Serves its players in a fixed order, so that a run repeats. An `eager` pool serves whichever are ready."""

    def __init__(
        self,
        launch: Callable[[int, int], Environment],
        env: EnvSettings,
        engine: EngineSettings,
        *,
        eager: bool = False,
    ) -> None:
        """`launch(worker id, serial number)` opens an environment without waiting for it."""
        self.launch, self.settings, self.engine = launch, env, engine
        self.greet: Callable[[Player], None] = lambda player: None
        self.on_loss: Callable[[], None] = lambda: None  # It is called at each restart.
        self.launched = 0
        self.restarts: list[list[float]] = [[] for _ in range(env.num_envs)]
        self.players: list[Player] = []
        self.waves = 2 if env.num_envs >= HALVES_FROM else 1
        self.wave = 0
        self.bell = SimpleQueue[None]() if eager and env.num_envs > 1 else None
        try:
            for worker in range(env.num_envs):
                self.players.append(self._launch(worker))
        except BaseException:
            self.close()
            raise

    def _launch(self, worker: int) -> Player:
        self.launched += 1
        player = Player(worker, self.launched - 1, self.launch(worker, self.launched - 1), self.engine)
        if player.inbox:
            player.inbox.bell = self.bell
        return player

    def start(self, greet: Callable[[Player], None]) -> None:
        """`greet` queues each player's first side-channel messages."""
        self.greet = greet
        for player in self.players:
            greet(player)
            player.send({}, reset=True)

    def reset(self) -> None:
        """Has every player restart its agents, in place of its next exchange."""
        for player in self.players:
            player.must_reset = True

    def receive(self) -> list[tuple[Player, Exchange]]:
        """Waits for the players whose turn it is. Each of those returned is owed a `send`."""
        self.wave = (self.wave + 1) % self.waves
        arrivals = []
        for player in self._ready(self.bell) if self.bell else self.players[self.wave :: self.waves]:
            try:
                if player.arrival is None or player.arrival.done() or all(other.arrival for other in self.players):
                    arrivals.append((player, player.receive()))
            except PlayerLostError as error:
                self._restart(player, error)
            except PlayerError as error:
                if not player.returning:
                    raise
                if self.settings.env_path is None:
                    absence = "The player did not come back" if self.settings.attach else "Play was not pressed again"
                    raise EditorGoneError(f"{absence}, so the run has stopped.") from error
                self._restart(player, error)  # A build that has run before may well start at another try.
        return arrivals

    def _ready(self, bell: SimpleQueue[None]) -> list[Player]:
        while True:
            while not bell.empty():
                bell.get()
            ready, overdue = [], time.monotonic() - OVERDUE_SECONDS
            for player in self.players:
                if player.ready:
                    ready.append(player)
                elif player.arrival is None and player.sent_at < overdue:
                    player.receive_in_background()  # Only a `receive` can tell that it has hung.
            if ready:
                return ready
            with suppress(Empty):
                bell.get(timeout=WAIT_SLICE)

    def _restart(self, lost: Player, error: PlayerError) -> None:
        lost.environment.close()
        if self.settings.env_path is None:  # A person presses Play, so the Editor needs no limit.
            start = "Start it again" if self.settings.attach else "Press Play"
            remedy = f"{start} within {self.settings.timeout_wait} s (--timeout-wait) to go on, or Ctrl-C to stop."
        else:
            remedy = "Restarting it."
            self._count_restart(lost.worker, error)
        logger.warning("%s\n%s", error, remedy)
        player = self.players[lost.worker] = self._launch(lost.worker)  # It boots during the save.
        self.on_loss()
        self.greet(player)
        player.send({}, reset=True)
        player.returning = True
        player.receive_in_background()

    def _count_restart(self, worker: int, error: PlayerError) -> None:
        limits, times, now = self.settings, self.restarts[worker], time.monotonic()
        period = limits.restarts_rate_limit_period_s
        if 0 <= limits.max_lifetime_restarts <= len(times):
            limit = f"max_lifetime_restarts allows {limits.max_lifetime_restarts}"
        elif 0 <= limits.restarts_rate_limit_n <= sum(now - then < period for then in times):
            limit = f"restarts_rate_limit_n allows {limits.restarts_rate_limit_n} in {period} s"
        else:
            times.append(now)
            return
        raise PlayerError(
            f"{error}\nIt was not restarted, since {limit}. Fix the game or raise the limit, and go on with --resume."
        ) from error

    def close(self) -> None:
        """A build takes seconds to quit, so the others quit alongside the first, which may be in this thread."""
        with ThreadPoolExecutor(len(self.players) or 1, "closing") as others:
            closings = [others.submit(player.environment.close) for player in self.players[1:]]
            for player in self.players[:1]:
                player.environment.close()
        for closing in closings:
            closing.result()
