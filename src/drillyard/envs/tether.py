"""Starts a process so that neither it nor its children can outlive this one, however this one ends.

The process is also kept from the terminal's Ctrl-C, so that a trainer can save before its players go.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from typing import Any

if sys.platform == "win32":
    import ctypes
    from ctypes import wintypes

    import psutil

    _CREATE_SUSPENDED = 0x4
    _PROCESS_TERMINATE_AND_SET_QUOTA = 0x101
    _EXTENDED_LIMIT_INFORMATION = 9
    _KILL_ON_JOB_CLOSE = 0x2000

    class _JobLimits(ctypes.Structure):
        """JOBOBJECT_EXTENDED_LIMIT_INFORMATION, with the fields that stay zero run together."""

        _fields_ = (
            ("times", ctypes.c_int64 * 2),
            ("flags", wintypes.DWORD),
            ("working_set", ctypes.c_size_t * 2),
            ("processes", wintypes.DWORD),
            ("affinity", ctypes.c_size_t),
            ("classes", wintypes.DWORD * 2),
            ("io", ctypes.c_uint64 * 6),
            ("memory", ctypes.c_size_t * 4),
        )

    _kernel = ctypes.WinDLL("kernel32", use_last_error=True)
    _kernel.CreateJobObjectW.restype = _kernel.OpenProcess.restype = wintypes.HANDLE

    def _checked(result: int | None) -> wintypes.HANDLE:
        if not result:
            raise ctypes.WinError(ctypes.get_last_error())
        return wintypes.HANDLE(result)

    class Tether:
        """A job object. Windows ends the job's processes when its one handle, which is ours, closes."""

        def __init__(self) -> None:
            self._job = _checked(_kernel.CreateJobObjectW(None, None))
            job_limits = _JobLimits(flags=_KILL_ON_JOB_CLOSE)
            pointer, size = ctypes.byref(job_limits), ctypes.sizeof(job_limits)
            _checked(_kernel.SetInformationJobObject(self._job, _EXTENDED_LIMIT_INFORMATION, pointer, size))

        def start(self, command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
            # It starts suspended, so that it can have no child before it is in the job.
            flags = subprocess.CREATE_NEW_PROCESS_GROUP | _CREATE_SUSPENDED
            process = subprocess.Popen(command, creationflags=flags, **options)
            try:
                handle = _checked(_kernel.OpenProcess(_PROCESS_TERMINATE_AND_SET_QUOTA, False, process.pid))
                assigned = _kernel.AssignProcessToJobObject(self._job, handle)
                _kernel.CloseHandle(handle)
                _checked(assigned)
                psutil.Process(process.pid).resume()
            except BaseException:
                process.kill()
                raise
            return process

        def cut(self) -> None:
            """Kills every process that was started. Call it once."""
            _kernel.CloseHandle(self._job)

else:

    class Tether:
        """A process group led by a tiny shell, which kills the group when the pipe from this process closes."""

        def __init__(self) -> None:
            script = "trap '' HUP INT TERM; read line; kill -s KILL 0"
            self._guard = subprocess.Popen(["/bin/sh", "-c", script], stdin=subprocess.PIPE, process_group=0)

        def start(self, command: Sequence[str], **options: Any) -> subprocess.Popen[bytes]:
            return subprocess.Popen(command, process_group=self._guard.pid, **options)

        def cut(self) -> None:
            """Kills every process that was started. Call it once."""
            self._guard.communicate(b"\n")


def start_python(tether: Tether, main: Callable[[], None]) -> subprocess.Popen[bytes]:
    """Runs a module's function in a new Python that finds the same packages, with pipes for its input and output."""
    return tether.start(
        [sys.executable, "-P", "-c", f"from {main.__module__} import {main.__name__}; {main.__name__}()"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)},
    )
