"""Data-parallel learning. A process for each further device builds the same learner, and is given the same chunks.

With the same random numbers, all of them cut the same minibatches. `Optimizer.step` gives each its share, and
averages their gradients, so their weights never part.
"""

import os
import pickle
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import IO, Any, cast

import torch

from drillyard.envs.tether import Tether, start_python
from drillyard.errors import DrillyardError
from drillyard.experience.chunk import Chunk
from drillyard.learners.learner import Learner, Setup
from drillyard.learners.sac import Sac
from drillyard.nets.crew import Crew, lost


def _ignore(statistics: object) -> None:
    """The first process reports for all."""


class Replicas:
    """They start with the first chunk, so a run that never learns has none."""

    def __init__(self, learner: Learner, build: Callable[[Setup], Learner]) -> None:
        self.learner, self.build = learner, build
        self.processes: list[subprocess.Popen[bytes]] = []
        self.tether, self.folder = Tether(), tempfile.TemporaryDirectory(ignore_cleanup_errors=True)

    def share(self, chunk: Chunk, step: int) -> None:
        """Has the replicas learn from a chunk. They cannot get far unless the learner does so too."""
        learner, first = self.learner, not self.processes
        learner.finish()
        if learner.setup.stopping.is_set():  # They may be waiting in an update that was cut short, and never read it.
            return
        if first:
            self._start()
        # Between SAC's many small chunks, only the normaliser changes from outside.
        state = (
            learner.state_dict()
            if first or learner.chunk_rows(step)
            else learner.actor.normalizer.state_dict(prefix="actor.normalizer.")
        )
        replay = learner.replay.state_dict() if first and isinstance(learner, Sac) else None
        message = (
            {name: tensor.to("cpu", copy=True) for name, tensor in state.items()},
            replay,
            learner.setup.rng.bit_generator.state,
            chunk,
            step,
        )
        data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        for process in self.processes:
            _write(process, data)

    def _start(self) -> None:
        setup, meeting = self.learner.setup, str(Path(self.folder.name, "meeting"))
        size = 1 + len(setup.other_devices)
        self.processes = [start_python(self.tether, work) for _ in setup.other_devices]
        for rank, (process, device) in enumerate(zip(self.processes, setup.other_devices, strict=True), 1):
            own = replace(setup, device=device, report=_ignore, stopping=cast(Any, None))
            _write(process, pickle.dumps((self.build, own, meeting, rank, size)))
        if not all(cast(IO[bytes], process.stdout).read(1) for process in self.processes):
            raise lost()
        self.learner.join(Crew(meeting, 0, size))

    def close(self) -> None:
        self.tether.cut()
        for process in self.processes:
            with suppress(OSError), process:  # This closes its pipes, and waits for it.
                pass
        self.folder.cleanup()


def _write(process: subprocess.Popen[bytes], data: bytes) -> None:
    pipe = cast(IO[bytes], process.stdin)
    try:
        pipe.write(data)
        pipe.flush()
    except OSError as error:
        raise lost() from error


def work() -> None:
    """A replica's main function. It ends at its first fault, which the others then notice."""
    inbox, ready = sys.stdin.buffer, os.dup(1)
    os.dup2(2, 1)
    try:
        build, setup, meeting, rank, size = pickle.load(inbox)
        learner = build(replace(setup, stopping=threading.Event()))
        os.write(ready, b"\1")
        learner.join(Crew(meeting, rank, size))
        while True:
            state, replay, setup.rng.bit_generator.state, chunk, step = pickle.load(inbox)
            learner.load_state_dict(state, strict=False)
            if replay:
                learner.replay.load_state_dict(replay)
            learner.learn(chunk, step)
            learner.finish()
    except EOFError:  # The run is over.
        return
    except DrillyardError as error:
        sys.exit(str(error))
    except torch.OutOfMemoryError:
        sys.exit(f"The device {setup.device} has run out of memory. Lower batch_size.")
