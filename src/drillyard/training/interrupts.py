"""Ctrl-C, SIGTERM and a closing console all become one KeyboardInterrupt, which never cuts a save short."""

import _thread
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


class Interrupts:
    def __init__(self) -> None:
        self.stopping = threading.Event()
        self.saved = threading.Event()
        self.holds = 0
        self.raised = False
        self.requested = False

    def _handle(self, *_: object) -> None:
        self.requested = True
        if not self.holds and not self.raised:
            self.raised = True
            raise KeyboardInterrupt

    @contextmanager
    def held(self) -> Iterator[None]:
        """Puts off an interrupt until the block has ended."""
        self.holds += 1
        try:
            yield
        finally:
            self.holds -= 1
        if self.requested:
            self._handle()

    def ignore(self) -> None:
        """The run is ending anyway."""
        self.raised = True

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
