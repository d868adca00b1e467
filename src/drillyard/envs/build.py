"""A Unity build: finding its executable, running it, and telling how it ended."""

import itertools
import logging
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from drillyard.envs.tether import Tether
from drillyard.errors import PlayerError

logger = logging.getLogger(__name__)

_EXTENSIONS = (".app", ".exe", ".x86_64", ".x86")
_TAIL_BYTES, _TAIL_LINES = 4096, 15


def find_build(file_name: str | os.PathLike[str], platform: str = sys.platform) -> Path:
    """Returns the executable of the build with this name, whose extension is optional."""
    # Path's own methods raise for an unknown ~user, a name that is too long, or a folder that is closed to us.
    given = Path(os.path.expanduser(os.fspath(file_name).strip())).absolute()  # noqa: PTH111
    base = given.with_suffix("") if given.suffix.lower() in _EXTENSIONS else given
    if platform == "win32":
        usual = Path(f"{base}.exe")
        others = [path for path in sorted(base.glob("*.exe")) if not path.name.startswith("UnityCrashHandler")]
    elif platform == "darwin":
        usual = Path(f"{base}.app", "Contents", "MacOS", base.name)
        others = sorted(usual.parent.glob("[!.]*"))
    else:
        usual, others = Path(f"{base}.x86_64"), [Path(f"{base}.x86"), base]
    for path in usual, *others, given:
        if os.path.isfile(path):  # noqa: PTH113
            return path
    raise PlayerError(
        f"There is no build at {given}; on this system it would be {usual}. "
        "Give the path of the game that Unity built, or none to use the Editor."
    )


def build_arguments(port: int, no_graphics: bool, log_file: Path | None, extra: Sequence[str]) -> list[str]:
    arguments = [*(["-nographics", "-batchmode"] if no_graphics else []), "--mlagents-port", str(port)]
    extra = [str(argument) for argument in extra]
    if log_file and "-logfile" not in map(str.lower, extra):
        arguments += ["-logFile", str(log_file.absolute())]
    return arguments + extra


class Build:
    """A running build. `on_exit` is called, from another thread, as soon as it ends."""

    def __init__(self, executable: Path, arguments: Sequence[str], on_exit: Callable[[], None]) -> None:
        self.exited = threading.Event()
        logs = (Path(value) for flag, value in itertools.pairwise(arguments) if flag.lower() == "-logfile")
        self._log_file, self._started = next(logs, None), time.time()
        self._output = tempfile.TemporaryFile()  # noqa: SIM115 (it lives until `kill`)
        self._tether = Tether()
        command = [*([sys.executable] if executable.suffix == ".py" else []), str(executable), *arguments]
        output = None if logger.isEnabledFor(logging.DEBUG) else self._output
        logger.debug("Starting %s", command)
        try:
            self.process = self._tether.start(
                command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=_without_loopback_proxy()
            )
        except OSError as error:
            self.kill()
            refused = isinstance(error, PermissionError) and sys.platform != "win32"
            fix = "Let it run with chmod +x." if refused else "Check that it was built for this system."
            raise PlayerError(f"The build {executable} cannot be started ({error.strerror}). {fix}") from None
        threading.Thread(target=self._watch, args=(on_exit,), name="drillyard-build", daemon=True).start()

    def _watch(self, on_exit: Callable[[], None]) -> None:
        self.process.wait()
        self.exited.set()
        on_exit()

    def kill(self) -> None:
        """Ends it and all its children. Call it once."""
        self._tether.cut()
        self._output.close()

    def exit_code(self) -> str:
        code = self.process.returncode
        if code < 0:
            return f"exit code {code}: {signal.strsignal(-code)}"
        return f"exit code {code}" if code < 256 else f"exit code {code:#010x}"  # the form that Windows documents

    def last_words(self) -> str:
        """Returns the end of its log and of what it printed, to be put at the end of a message."""
        log = self._log_file
        words = _tail(self._output, "Its output")
        try:
            if log and log.stat().st_mtime > self._started - 2:  # An older one is from an earlier run.
                with log.open("rb") as file:
                    words = _tail(file, f"Its log, {log},") + words
        except OSError:
            pass
        return words


def _tail(file: IO[bytes], title: str) -> str:
    file.seek(max(file.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
    lines = [line for line in file.read(_TAIL_BYTES).decode(errors="replace").splitlines() if line.strip()]
    return "\n    ".join([f"\n{title} ends with:", *lines[-_TAIL_LINES:]]) if lines else ""


def _without_loopback_proxy() -> dict[str, str]:
    """Returns our environment, but with loopback exempt from any proxy. gRPC would send even that through one."""
    environment = dict(os.environ)
    exempt = environment.get("no_proxy") or environment.get("NO_PROXY")
    for name in "no_proxy", "no_grpc_proxy":
        key = name.upper() if sys.platform == "win32" else name  # as `os.environ` spells it there
        environment[key] = ",".join(filter(None, ["localhost,127.0.0.1,::1", environment.get(key, exempt)]))
    return environment
