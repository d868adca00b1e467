"""The gRPC server that one player calls. Its calls go into one queue, and their replies come from another."""

import functools
import logging
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from enum import Enum, auto
from queue import SimpleQueue
from typing import Any, Self

import grpc

from drillyard.envs import ports
from drillyard.envs.inbox import Inbox
from drillyard.wire import limits
from drillyard.wire.messages import CLOSE, SERVICE

logger = logging.getLogger(__name__)

_OPTIONS = [
    ("grpc.so_reuseport", 0),  # Two trainers on one port would each get some of the players.
    ("grpc.max_receive_message_length", limits.MESSAGE_BYTES),
    # gRPC drops a client that leaves a ping unanswered, as a paused Editor may, so we send none.
    ("grpc.keepalive_time_ms", 2**31 - 1),
    ("grpc.http2.bdp_probe", 0),
    # Those pings would also have widened the window of 64 KiB, beyond which a message takes a second round trip.
    # Not on Windows: under Wine, a gRPC client aborts on the large writes that a wider one lets it make.
    *[("grpc.http2.lookahead_bytes", 16 << 20)] * (sys.platform != "win32"),
    ("grpc.enable_channelz", 0),
]


class Signal(Enum):
    """What can arrive in place of a message."""

    BROKEN_CALL = auto()
    EXITED = auto()


class _Worker(ThreadPoolExecutor):
    """Runs gRPC's calls in turn, on a daemon thread: a pool's own would keep Python alive while a call is held."""

    def __init__(self, after_call: Callable[[], None]) -> None:
        super().__init__(1)
        self._calls: SimpleQueue[Callable[[], Any] | None] = SimpleQueue()
        self.submitted = 0
        self._done: Future[Any] = Future()  # gRPC uses a call's future only to limit concurrency, and we set no limit.
        self._done.set_result(None)
        threading.Thread(target=self._run, args=(after_call,), name="drillyard-grpc", daemon=True).start()

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        self.submitted += 1
        self._calls.put(functools.partial(fn, *args, **kwargs))
        return self._done

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        self._calls.put(None)

    def _run(self, after_call: Callable[[], None]) -> None:
        for call in iter(self._calls.get, None):
            call()
            after_call()


class Server:
    """Listens on loopback. Each call's message goes to `inbox`, and the call is held until it is given a reply."""

    def __init__(self, port: int) -> None:
        self.port = port
        self.inbox: Inbox[bytes | Signal] = Inbox()
        self.dismissed = threading.Event()  # The player has been told to close, or has said that it is closing.
        self._outbox: SimpleQueue[tuple[bytes, threading.Lock]] = SimpleQueue()
        self._answered: threading.Lock | None = None
        self._peer = ""
        self._closing = self._handled = False
        self._ended = self._overlapped = 0  # calls: all so far, and the number of the last to arrive during a held one
        self._worker = _Worker(self._after_call)
        methods = {"Exchange": grpc.unary_unary_rpc_method_handler(self._exchange)}
        handler = grpc.method_handlers_generic_handler(SERVICE, methods)
        self._grpc = grpc.server(self._worker, [handler], options=_OPTIONS)

    @classmethod
    def listen(cls, port: int) -> Self | None:
        """Returns None if the port is taken."""
        addresses = ports.loopback_addresses(port)
        if addresses is None:
            return None
        server = cls(port)
        try:
            for address in addresses:
                server._grpc.add_insecure_port(address)
        except RuntimeError:  # Someone took it since we looked.
            server._grpc.start()  # Only a started server lets go of its ports.
            server.stop()
            return None
        server._grpc.start()
        return server

    def reply(self, data: bytes, wait: bool = False) -> None:
        """Answers the call that is held, or else the next one.

        With `wait`, returns once the reply has left. Otherwise the worker would first need the GIL, which a busy
        caller keeps for up to 5 ms while the game stands still.
        """
        answered = threading.Lock()
        answered.acquire()
        self._outbox.put((data, answered))
        if wait:
            answered.acquire(timeout=0.25)

    def dismiss(self) -> None:
        """Tells the player to close, now or when it next calls."""
        self._closing = True
        self.reply(CLOSE)

    def stop(self) -> None:
        self.dismiss()
        self._grpc.stop(None)
        self._worker.shutdown()

    def _exchange(self, request: bytes, context: Any) -> bytes:
        self._handled, peer = True, context.peer()
        self._peer = self._peer or peer
        if peer != self._peer:  # Play was pressed in another project, say.
            logger.warning("Turned away a second player on port %d, which already has one.", self.port)
            return CLOSE
        self.inbox.deliver(request)
        # The Editor freezes until its farewell is answered, so that must not wait for the trainer.
        if request == CLOSE or (self._closing and self._outbox.empty()):
            reply = CLOSE
        else:
            reply, self._answered = self._outbox.get()
        self._overlapped = self._worker.submitted
        if reply == CLOSE and not context.add_callback(self.dismissed.set):
            self.dismissed.set()
        return reply

    def _after_call(self) -> None:
        if self._answered:
            self._answered.release()
        self._ended += 1
        # gRPC does not say whose call it gave up on before our handler, but a player makes only one call at a time.
        if self._peer and not self._handled and self._ended > self._overlapped:
            self.inbox.deliver(Signal.BROKEN_CALL)
        self._answered, self._handled = None, False
