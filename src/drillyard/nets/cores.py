"""How one learner shares the processor: two lanes of work, and one job that goes on behind the game.

Work is cut up by its size alone. Timing decides only whether the lanes run at once or in turn, which gives the same
numbers, so a run repeats exactly. Torch's own threads meet at the end of every operator, and so gain less from a second
core than two lanes do, and almost nothing while a game is using it.
"""

from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

THREAD_WORK = 25_000_000  # Multiply-adds in a forward pass. A thread of torch's needs this many to be worth waking.


class Cores:
    def __init__(self, count: int, work: int) -> None:
        """`work` is that of a typical minibatch's forward pass."""
        self.lanes = min(count, 2)
        self.threads = max(1, min(work // THREAD_WORK, count) // 2)  # torch's, in each lane
        self.second_lane, self.background = ThreadPoolExecutor(1, "lane"), ThreadPoolExecutor(1, "background")
        self.job: Future[Any] | None = None

    def map(self, function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Gives each lane half of the items, and its share of torch's threads."""

        def lane(own: Sequence[Item]) -> list[Result]:
            if torch.get_num_threads() != self.threads:  # Setting it drops torch's compiled kernels.
                torch.set_num_threads(self.threads)  # It holds for this thread, and for any that starts later.
            return [function(item) for item in own]

        if len(items) < 2 or self.lanes < 2 or self.job:  # While a job is behind it, the game keeps half of the cores.
            return lane(items)
        half = len(items) // 2
        second = self.second_lane.submit(lane, items[half:])
        return lane(items[:half]) + second.result()

    def start(self, job: Callable[[], object]) -> None:
        self.job = self.background.submit(job)

    def wait(self) -> Any:
        """Gives the job both lanes, and returns its result, or None if there is no job."""
        job, self.job = self.job, None  # A failure is raised once, so that the save which follows can succeed.
        return job and job.result()

    def close(self) -> None:
        self.background.shutdown()
        self.second_lane.shutdown()
