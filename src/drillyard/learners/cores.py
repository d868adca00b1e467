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
    critic: list[int]  # for each minibatch


def plan(actor_work: int, critic_work: int, batches: int, cores: int) -> Plan:
    # The game waits only for the actor, so one that can use every core to the full has them all first.
    if actor_work > 4 * cores * THREAD_WORK or not critic_work:
        return Plan(False, useful_threads(actor_work, cores), [useful_threads(actor_work, cores // 2)] * batches)
    # A critic that is much the larger takes over the actor's cores when the actor, and a quick game, should be done.
    beside = min(batches, 2 * batches * actor_work // critic_work)
    sharing, alone = useful_threads(critic_work, cores // 2), useful_threads(critic_work, cores)
    return Plan(True, useful_threads(actor_work, cores // 2), [sharing] * beside + [alone] * (batches - beside))
