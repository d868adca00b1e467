"""Ctrl-C, SIGTERM and a closing console all become a KeyboardInterrupt, which never leaves a run half changed."""

import _thread
import math
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]
REPEAT_SECONDS = 2  # A second signal within this time is ignored, since the first is still on its way to the save.


class Interrupts:
    def __init__(self) -> None:
        self.requested = False
        self.stopping = threading.Event()  # Once it is set, updates end after their current minibatch.
        self.saved = threading.Event()
        self._holds = 0
        self._quiet_until = -math.inf

    def check(self) -> None:
        """Raises an interrupt that was put off, or that a scene's own code has swallowed."""
        if self.requested and not self._holds and time.monotonic() > self._quiet_until:
            self._quiet_until = time.monotonic() + REPEAT_SECONDS
            raise KeyboardInterrupt

    @contextmanager
    def held(self) -> Iterator[None]:
        """Puts off an interrupt until the block has ended."""
        self._holds += 1
        try:
            yield
        finally:
            self._holds -= 1
        self.check()

    def ignore(self) -> None:
        """From now on signals change nothing, since the run is ending anyway."""
        self._quiet_until = math.inf

    @contextmanager
    def installed(self) -> Iterator[None]:
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                for number in SIGNALS:
                    if number != getattr(signal, "SIGHUP", None) or signal.getsignal(number) != signal.SIG_IGN:  # nohup
                        stack.callback(signal.signal, number, signal.signal(number, self._handle))
                self._watch_console(stack)
            stack.callback(self.saved.set)
            yield

    def _handle(self, *_: object) -> None:
        first, self.requested = not self.requested, True
        if first and self._quiet_until < math.inf:  # Otherwise this thread may be inside `set`, holding its lock.
            self.stopping.set()
        self.check()

    def _watch_console(self, stack: ExitStack) -> None:
        if sys.platform == "win32":
            import ctypes
            from ctypes import wintypes

            def closing(event: int) -> bool:
                if event < 2:  # Ctrl-C and Ctrl-Break arrive as signals.
                    return False
                _thread.interrupt_main()
                self.saved.wait()  # Windows ends the process when this returns, or after about five seconds.
                return True

            handler = ctypes.WINFUNCTYPE(wintypes.BOOL, wintypes.DWORD)(closing)
            ctypes.windll.kernel32.SetConsoleCtrlHandler(handler, True)
            stack.callback(ctypes.windll.kernel32.SetConsoleCtrlHandler, handler, False)
