"""Runs a Python environment in a process of its own. Replies and exchanges cross its standard streams, pickled."""

import contextlib
import os
import pickle
import queue
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Callable
from typing import IO, Any, NoReturn, cast

from drillyard.envs.environment import Environment
from drillyard.envs.exception import PlayerHungError
from drillyard.envs.inbox import WAIT_SLICE, Inbox
from drillyard.envs.tether import Tether, start_python
from drillyard.errors import DrillyardError, PlayerError, PlayerLostError, SceneError
from drillyard.specs import BehaviorSpec
from drillyard.steps import Exchange, Reply

_GRACE = 2.0  # Seconds that a worker gets to close its environment.


class WorkerEnvironment:
    """Calls `make`, which must be picklable, in a new process that cannot outlive this one."""

    def __init__(
        self, make: Callable[[], Environment], name: str, timeout_wait: float = 60, grace: float = _GRACE
    ) -> None:
        self._grace = grace
        self.specs: dict[str, BehaviorSpec] = {}
        self.floats_hwc = False  # as a Unity player's in the worker
        self._name, self._timeout, self._closed = name, timeout_wait, False
        self.inbox: Inbox[Any] = Inbox()
        self._tether = Tether()
        self.process = start_python(self._tether, work)
        self._outbox = cast(IO[bytes], self.process.stdin)
        # Windows cannot wait on a pipe with a time limit, so a thread does the reading.
        threading.Thread(target=self._read, args=(self.process.stdout,), name="drillyard-worker", daemon=True).start()
        self._write(make)

    def send(self, reply: Reply) -> None:
        self._write(Reply(dict(reply.actions), reply.reset, reply.side_channel))

    def receive(self) -> Exchange:
        deadline = time.monotonic() + self._timeout
        while not self._closed:
            try:
                message = self.inbox.get(timeout=WAIT_SLICE)
            except queue.Empty:
                if self.process.poll() is not None:  # A child of its own may be holding the pipe open.
                    self._lose()
                if time.monotonic() > deadline:
                    self.close()
                    raise PlayerHungError(
                        f"{self._name} has not answered for {self._timeout:g} s. If it is only slow, raise "
                        "--timeout-wait."
                    ) from None
                continue
            if message is None:
                self._lose()
            if isinstance(message, DrillyardError):
                raise message
            specs, self.floats_hwc, exchange = message
            self.specs.update(specs)
            return cast(Exchange, exchange)
        raise PlayerError(f"{self._name} has been closed.")

    def close(self) -> None:
        if not self._closed:
            self._closed = True
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                self._outbox.close()
                self.process.wait(self._grace)
            self._tether.cut()
            self.process.wait()

    def _lose(self) -> NoReturn:
        self.close()
        raise PlayerLostError(f"{self._name} exited with code {self.process.returncode}.") from None

    def _write(self, message: object) -> None:
        if not self._closed:
            with contextlib.suppress(OSError):  # If the worker is gone, `receive` says so.
                _dump(message, self._outbox)

    def _read(self, pipe: IO[bytes]) -> None:
        with pipe, contextlib.suppress(EOFError, OSError, pickle.UnpicklingError):
            while True:
                self.inbox.deliver(pickle.load(pipe))
        self.inbox.deliver(None)


def _dump(message: object, pipe: IO[bytes]) -> None:
    pipe.write(pickle.dumps(message, pickle.HIGHEST_PROTOCOL))
    pipe.flush()


def work() -> None:
    """The worker's main function."""
    inbox, outbox = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)  # Whatever the game prints must stay out of the pipe.
    sys.stdout = sys.stderr
    try:
        with contextlib.closing(pickle.load(inbox)()) as environment:
            known = 0
            while inbox.peek(1):
                environment.send(pickle.load(inbox))
                exchange = environment.receive()
                specs = dict(environment.specs) if len(environment.specs) > known else {}
                _dump((specs, getattr(environment, "floats_hwc", False), exchange), outbox)
                known = len(environment.specs)
    except DrillyardError as error:
        _dump(error, outbox)
    except Exception:
        _dump(SceneError(f"The game raised an exception in its worker process.\n{traceback.format_exc()}"), outbox)
