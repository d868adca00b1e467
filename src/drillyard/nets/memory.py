"""The recurrent layer."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional


class Memory(nn.Module):
    """An LSTM whose state is one vector of `size`: the hidden state, then the cell state."""

    def __init__(self, inputs: int, size: int) -> None:
        super().__init__()
        self.size, self.units = size, size // 2
        self.lstm = nn.LSTM(inputs, self.units)
        with torch.no_grad():
            for weight in self.lstm.parameters():
                if weight.ndim == 2:
                    bound = math.sqrt(6 / (weight.shape[1] + self.units))  # Xavier, for one gate at a time
                    weight.uniform_(-bound, bound)
                else:
                    weight.zero_()[self.units : 2 * self.units] = 1  # The forget gate starts open.

    def _cell(self, projected: Tensor, hidden: Tensor, cell: Tensor) -> tuple[Tensor, Tensor]:
        """One step, written out so that it can be traced, and so that the export needs no importer's LSTM."""
        gates = projected + functional.linear(hidden, self.lstm.get_parameter("weight_hh_l0"))
        write, keep, news, show = gates.split(self.units, -1)
        cell = keep.sigmoid() * cell + write.sigmoid() * news.tanh()
        return show.sigmoid() * cell.tanh(), cell

    def _project(self, x: Tensor) -> Tensor:
        weight = self.lstm.get_parameter
        return functional.linear(x, weight("weight_ih_l0"), weight("bias_ih_l0") + weight("bias_hh_l0"))

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Advances each row by one step. Returns its output and its next state."""
        hidden, cell = self._cell(self._project(x), *state.split(self.units, -1))
        return hidden, torch.cat([hidden, cell], -1)

    def forward(self, x: Tensor, state: Tensor, inside: Tensor | None) -> Tensor:
        """Runs a minibatch [steps, ..., inputs] of sequences, each from its `state` [sequences, ..., size].

        `inside` [sequences, longest] marks the lengths of sequences that lie end to end. Without it they are padded,
        and lie step by step.
        """
        if inside is None:
            (hidden, cell), outputs = state.reshape(-1, self.size).split(self.units, 1), []
            for projected in self._project(x).flatten(0, -2).split(len(hidden)):
                hidden, cell = self._cell(projected, hidden, cell)
                outputs.append(hidden)
            return torch.cat(outputs).view(*x.shape[:-1], self.units)
        sequence, time = inside.nonzero(as_tuple=True)
        place = time * len(inside) + sequence
        padded = x.new_zeros(inside.numel(), *x.shape[1:]).index_copy(0, place, x)
        hidden, cell = (half.contiguous() for half in state.reshape(1, -1, self.size).split(self.units, -1))
        output: Tensor = self.lstm(padded.view(inside.shape[1], -1, x.shape[-1]), (hidden, cell))[0]
        return output.view(-1, *x.shape[1:-1], self.units).index_select(0, place)
