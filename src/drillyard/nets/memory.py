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

    def step(self, x: Tensor, state: Tensor) -> tuple[Tensor, Tensor]:
        """Advances each row by one step. Written out, so that the export needs no importer's LSTM conventions."""
        input_weight, hidden_weight, input_bias, hidden_bias = self.lstm.parameters()
        hidden, cell = state.split(self.units, -1)
        gates = functional.linear(x, input_weight, input_bias) + functional.linear(hidden, hidden_weight, hidden_bias)
        write, keep, news, show = gates.split(self.units, -1)
        cell = keep.sigmoid() * cell + write.sigmoid() * news.tanh()
        hidden = show.sigmoid() * cell.tanh()
        return hidden, torch.cat([hidden, cell], -1)

    def forward(self, x: Tensor, state: Tensor, inside: Tensor) -> Tensor:
        """Runs sequences whose steps lie end to end in `x` [steps, ..., inputs], from `state` [sequences, ..., size].

        `inside` [sequences, longest] marks their lengths. Padding exists only in here, so no loss needs a mask.
        """
        sequence, time = inside.nonzero(as_tuple=True)
        place = time * len(inside) + sequence
        padded = x.new_zeros(inside.numel(), *x.shape[1:]).index_copy(0, place, x)
        hidden, cell = (half.contiguous() for half in state.reshape(1, -1, self.size).split(self.units, -1))
        output: Tensor = self.lstm(padded.view(inside.shape[1], -1, x.shape[-1]), (hidden, cell))[0]
        return output.view(-1, *x.shape[1:-1], self.units).index_select(0, place)
