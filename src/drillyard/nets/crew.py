"""Processes that learn as one: each takes a share of every minibatch, and all apply the mean of their gradients."""

from collections.abc import Sequence
from datetime import timedelta
from typing import Any

import torch
from torch import Tensor, distributed

from drillyard.errors import RunError

PATIENCE = timedelta(minutes=10)  # A member that has died is noticed at once. This is for one that hangs.


class Crew:
    """Returns once all `size` members have joined through the file `meeting`.

    It uses gloo, which every build of torch has, and a group of its own, so each behavior can have a crew.
    """

    def __init__(self, meeting: str, rank: int, size: int) -> None:
        self.rank, self.size = rank, size
        library: Any = distributed
        gloo = library.ProcessGroupGloo
        options = gloo._Options()  # Left to itself, gloo listens on the address that the machine's name stands for.
        options._devices, options._timeout = [gloo.create_device(hostname="127.0.0.1")], PATIENCE
        self.group = gloo(library.FileStore(meeting, size), rank, size, options)

    def share(self, count: int) -> range:
        """This member's part of so many sequences. With too few to go round, each member takes them all."""
        if count < self.size:
            return range(count)
        return range(count * self.rank // self.size, count * (self.rank + 1) // self.size)

    def average(self, tensors: Sequence[Tensor], weight: int) -> list[Tensor]:
        """Returns the weighted means of everyone's vectors. All members must call it in the same order."""
        sums = torch.cat([*tensors, tensors[0].new_ones(1)]).cpu() * weight
        try:
            self.group.allreduce([sums]).wait()
        except RuntimeError as error:
            raise lost() from error
        parts = sums[:-1].split([len(tensor) for tensor in tensors])
        return [(part / sums[-1]).to(tensors[0].device) for part in parts]


def lost() -> RunError:
    return RunError(
        "A process that learns on another device has ended; any message of its own is above. "
        "Go on with --resume, if need be with fewer devices in --torch-device."
    )
