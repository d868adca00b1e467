"""Experience kept on a GPU, so that a minibatch costs the transfer of its row numbers and not of its rows."""

from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from drillyard.experience.tape import Columns, Tape, sensor_columns, sensors
from drillyard.steps import Array


def has_room(device: torch.device, size: int) -> bool:
    """Half of the memory stays free for the update. What does not fit is sent one minibatch at a time."""
    if device.type != "cuda":
        return False
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return 2 * size < torch.cuda.mem_get_info(device)[0] + cached


class Resident:
    """A column on a device. It answers the two calls by which minibatches are gathered from an array."""

    def __init__(self, column: Array, device: torch.device) -> None:
        self.tensor = torch.tensor(column, device=device)

    def take(self, rows: Array, axis: int = 0) -> Tensor:
        index = torch.from_numpy(np.ascontiguousarray(rows)).to(self.tensor.device, non_blocking=True)
        return self.tensor.index_select(axis, index)

    __getitem__ = take


def resident(columns: Columns, device: torch.device) -> Columns:
    """Returns the columns on the device, if it has room. They are then good for gathering and nothing else."""
    arrays = {name: column for name, column in columns.items() if isinstance(column, np.ndarray)}
    if not has_room(device, sum(column.nbytes for column in arrays.values())):
        return columns
    return columns | {name: cast(Any, Resident(column, device)) for name, column in arrays.items()}


class Mirror:
    """A copy of a tape's observations on a device, to which only new rows are sent."""

    def __init__(self, tape: Tape, device: torch.device) -> None:
        self.tape, self.device = tape, device
        self.copies: dict[str, Resident] = {}
        self.size = self.capacity = 0

    @property
    def columns(self) -> Columns:
        return self.tape.storage | cast(Columns, self.copies)

    def follow(self, added: int) -> None:
        """Call it after each append, with the number of rows appended."""
        tape = self.tape
        if tape.capacity != self.capacity:
            self.copies.clear()
            moved = resident(sensor_columns(sensors(tape.storage)), self.device)
            self.copies.update((n, c) for n, c in cast(dict[str, Any], moved).items() if isinstance(c, Resident))
        first = self.size if tape.size == self.size + added else 0  # Dropping old rows moves all the others.
        for name, copy in self.copies.items():
            copy.tensor[first : tape.size] = torch.from_numpy(tape[name][first:])
        self.size, self.capacity = tape.size, tape.capacity
