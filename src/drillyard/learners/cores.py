"""How an update shares the processor. It depends on sizes alone, never on timing, so that a run repeats exactly."""

from typing import NamedTuple

import torch

THREAD_WORK = 25_000_000  # Multiply-adds in a forward pass. A thread needs about this many to be worth waking.


def use_threads(count: int) -> None:
    """Sets torch's number of threads for the calling thread. Doing so drops its compiled kernels, so not needlessly."""
    if torch.get_num_threads() != count:
        torch.set_num_threads(count)


def useful_threads(work: int, cores: int) -> int:
    return max(1, min(work // THREAD_WORK, cores))


class Plan(NamedTuple):
    """Threads for the parts of an on-policy update."""

    side_by_side: bool  # Otherwise the critic starts when the actor has finished.
    actor: int
    critic: int


def plan(work: int, cores: int, *, shared: bool) -> Plan:
    """`work` is that of one of the actor's minibatches. The critic never takes the cores that a game would need."""
    half = useful_threads(work, cores // 2)
    # The game waits only for the actor, so one that can use every core to the full has them all first.
    if shared or work > 4 * cores * THREAD_WORK:
        return Plan(False, useful_threads(work, cores), half)
    return Plan(True, half, half)
