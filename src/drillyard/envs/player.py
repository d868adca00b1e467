"""A Unity build or the Unity Editor, as an `Environment`."""

import atexit
import logging
import os
import threading
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from queue import Empty
from typing import NoReturn, get_args

from drillyard.envs import ports
from drillyard.envs.build import Build, build_arguments, find_build
from drillyard.envs.exception import PlayerHungError, UnityTimeOutException, UnityWorkerInUseException
from drillyard.envs.inbox import WAIT_SLICE
from drillyard.envs.server import Server, Signal
from drillyard.errors import PlayerError, PlayerLostError, WireError
from drillyard.specs import BehaviorSpec
from drillyard.steps import Exchange, Reply
from drillyard.wire import limits, messages
from drillyard.wire.observations import FloatOrder, ImageLayout

logger = logging.getLogger(__name__)

_STEP_GRACE, _QUIT_GRACE = 2.0, 5.0  # Seconds that closing gives a player to make its next call, and then to quit.
_NO_DECISION = (
    "Check that the scene has an enabled Agent whose Behavior Type is Default, with a Decision Requester or a call "
    "to RequestDecision()."
)


class UnityPlayer:
    """Listens for one player and launches it; without a `file_name`, it waits for Play to be pressed in the Editor.

    The constructor returns at once, and the first `receive` waits for the game to start. `timeout_wait` limits each
    wait, in seconds, and may be `math.inf`; an Editor that has connected may take as long as it likes.
    With `attached`, it waits likewise for a player that someone else starts.
    `float_order` overrides the order in which uncompressed images are read (docs/players.md).
    """

    def __init__(
        self,
        file_name: str | os.PathLike[str] | None = None,
        *,
        worker_id: int = 0,
        base_port: int | None = None,
        seed: int = 0,
        no_graphics: bool = False,
        timeout_wait: float = 60,
        additional_args: Sequence[str] | None = None,
        log_folder: str | os.PathLike[str] | None = None,
        num_areas: int = 1,
        float_order: FloatOrder = "auto",
        attached: bool = False,
    ) -> None:
        if float_order not in get_args(FloatOrder):
            raise PlayerError(f"float_order must be auto, hwc or chw, not {float_order!r}.")
        if not 1 <= num_areas < 2**31:
            raise PlayerError(f"num_areas must be a positive 32-bit number, not {num_areas}.")
        if not timeout_wait > 0:
            raise PlayerError(f"timeout_wait must be a positive number of seconds, not {timeout_wait}.")
        if isinstance(additional_args, str):
            raise PlayerError(f"additional_args must be a list of arguments, such as {additional_args.split()}.")
        if file_name is None and worker_id and not attached:
            raise PlayerError(f"The Editor is a single player, so worker_id must be 0, not {worker_id}.")
        executable = None if file_name is None else find_build(file_name)
        hello = messages.encode_trainer_hello(int(seed), num_areas)
        self.package_version: str | None = None  # of Unity's ML-Agents package, known after the first `receive`
        self._name = f"The player {executable.name} (worker {worker_id})" if executable else "The Unity Editor"
        self._timeout, self._float_order = timeout_wait, float_order
        self._decoder = messages.ExchangeDecoder(ImageLayout())
        self._greeted = self._playing = self._our_turn = self._closed = False
        self._attached = attached
        self._failure: Exception | None = None
        self._build: Build | None = None
        self._server = server = _listen(base_port, worker_id, launched=bool(executable), attached=attached)
        self.inbox = server.inbox
        atexit.register(self.close)
        try:
            server.reply(hello)  # It waits for the player's first call, so the handshake needs nothing more from us.
            if executable:
                log_file = None if log_folder is None else Path(log_folder, f"Player-{worker_id}.log")
                arguments = build_arguments(server.port, no_graphics, log_file, additional_args or ())
                self._build = Build(executable, arguments, lambda: server.inbox.deliver(Signal.EXITED))
            elif attached:
                self._name = f"The player on port {server.port}"
                logger.info("Listening on port %d. Start a player with --mlagents-port %d.", server.port, server.port)
            else:
                logger.info("Listening on port %d. Press Play in the Unity Editor.", server.port)
        except BaseException:
            self.close()
            raise

    @property
    def port(self) -> int:
        return self._server.port

    @property
    def specs(self) -> Mapping[str, BehaviorSpec]:
        return self._decoder.specs

    @property
    def floats_hwc(self) -> bool:
        """Whether its package stores uncompressed images channels last, as it then does in the demos it records."""
        return self._decoder.layout.floats_hwc

    def send(self, reply: Reply) -> None:
        self._check_open()
        data = messages.encode_reply(reply)
        if len(data) > limits.REPLY_BYTES:
            raise WireError(
                f"The actions and side-channel messages of one step take {len(data):,} bytes, and Unity accepts "
                f"{limits.REPLY_BYTES:,}. Send less at a time, or spread the agents over more players."
            )
        held, self._our_turn = self._our_turn, False
        self._server.reply(data, wait=held)

    def receive(self) -> Exchange:
        self._check_open()
        if self._failure:
            raise self._failure
        try:
            exchange = self._next_exchange()
        except (PlayerError, WireError) as error:
            self._failure = error
            raise
        self._playing = self._our_turn = True
        return exchange

    def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        atexit.unregister(self.close)
        build, server = self._build, self._server
        try:
            server.dismiss()
            # A build that is refused during the handshake runs on by itself, so that one is not waited for either.
            lost = isinstance(self._failure, PlayerError) and not server.dismissed.is_set()
            if self._playing and not lost and _wait(server.dismissed, _STEP_GRACE, build) and build:
                _wait(build.exited, _QUIT_GRACE, build)
        finally:
            if build:
                build.kill()
                build.exited.wait(_QUIT_GRACE)
            server.stop()

    def _check_open(self) -> None:
        if self._closed:
            raise PlayerError(f"{self._name} has been closed.")

    def _next_exchange(self) -> Exchange:
        if self.package_version is None:
            self.package_version = messages.decode_player_hello(self._next_message())
            self._decoder = messages.ExchangeDecoder(ImageLayout.of_package(self.package_version, self._float_order))
            logger.debug("%s connected, with package %s.", self._name, self.package_version)
        while True:
            exchange = self._decoder.decode(self._next_message())
            if exchange is None:
                self._lose("quit" if self._build or self._attached else "left play mode")
            if self._greeted:
                return exchange
            self._greeted = True  # The handshake's second call is empty. It is there to fetch the first reset.

    def _next_message(self) -> bytes:
        deadline = time.monotonic() + self._timeout
        while True:
            try:
                message = self._server.inbox.get(timeout=WAIT_SLICE)
            except Empty:
                self._check_open()  # Another thread may have closed us.
                may_pause = not self._build and self.package_version is not None
                if may_pause and ports.is_deserted(self.port):
                    self._lose("crashed or was closed")
                if time.monotonic() < deadline:
                    continue
                if not may_pause:
                    self._time_out()
                if not self._playing:
                    logger.warning(
                        "%s is connected, but no agent has asked for a decision. %s", self._name, _NO_DECISION
                    )
                deadline = float("inf")
                continue
            if message is Signal.EXITED:
                self._lose("exited")
            if message is Signal.BROKEN_CALL:
                self._lose(f"broke off a message, or sent one over the limit of {limits.MESSAGE_BYTES >> 20} MiB")
            return message

    def _lose(self, how: str) -> NoReturn:
        self._check_open()
        if self._build and _wait(self._build.exited, _STEP_GRACE, self._build):
            how += f" ({self._build.exit_code()})"
        if self.package_version is None:
            raise PlayerError(f"{self._name} never connected: it {how}.{self._last_words()}")
        if not self._playing:
            how = f"connected, but {how} before any agent asked for a decision"
        raise PlayerLostError(f"{self._name} {how}.{self._last_words()}")

    def _time_out(self) -> NoReturn:
        within = f"within {self._timeout:g} s"
        if self._playing:
            raise PlayerHungError(
                f"{self._name} has hung, or no agent asked for a decision {within}. "
                f"If the game is only slow, raise the timeout (--timeout-wait).{self._last_words()}"
            )
        if self.package_version is not None:
            problem = f"connected, but no agent asked for a decision {within}. {_NO_DECISION}"
        elif self._attached:
            problem = f"never connected {within}. Start it with --mlagents-port {self.port}, or raise --timeout-wait."
        elif self._build:
            problem = (
                f"never connected to port {self.port} {within}. Check that its first scene has an Agent and that it "
                "can run here (without a display, use --no-graphics). If it is slow to start, raise --timeout-wait."
            )
        else:
            problem = (
                f"never connected to port {self.port} {within}. Press Play after the trainer has started, check the "
                "port under Project Settings > ML-Agents, and if you use a proxy, add localhost to no_proxy."
            )
        raise UnityTimeOutException(f"{self._name} {problem}{self._last_words()}")

    def _last_words(self) -> str:
        return self._build.last_words() if self._build else ""


def _wait(event: threading.Event, seconds: float, build: Build | None) -> bool:
    """Waits for the event, but not beyond the build's end."""
    deadline = time.monotonic() + seconds
    while not event.wait(0.02) and time.monotonic() < deadline and not (build and build.exited.is_set()):
        pass
    return event.is_set()


def _listen(base_port: int | None, worker_id: int, *, launched: bool, attached: bool) -> Server:
    editor = not (launched or attached)
    default = messages.EDITOR_PORT if editor else messages.BUILD_PORT
    port = (default if base_port is None else base_port) + worker_id
    if not 0 < port < 65536:
        raise PlayerError(f"The base port plus the worker id must be from 1 to 65535, but it is {port}.")
    if server := Server.listen(port):
        return server
    if base_port is None and launched:  # A build is told its port, so any will do.
        for _ in range(10):
            if server := Server.listen(ports.free_port()):
                logger.debug("Port %d is in use; listening on %d.", port, server.port)
                return server
    if not editor:
        fix = "choose another base port"
    elif base_port is None:  # As with mlagents-learn, the commands' --base-port does not apply to the Editor.
        fix = "use a build (--env), which unlike the Editor can take any port"
    else:
        fix = "change the port both here and under Project Settings > ML-Agents"
    raise UnityWorkerInUseException(f"Port {port} is in use, perhaps by another trainer. Stop that program, or {fix}.")
