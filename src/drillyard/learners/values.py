"""A critic's estimates for every row of a chunk."""

import numpy as np
import torch

from drillyard.carry import Carry
from drillyard.experience.chunk import Chunk
from drillyard.experience.tape import Columns, slices
from drillyard.graphs.program import as_tensors
from drillyard.nets.cores import Cores
from drillyard.nets.critics import Critic
from drillyard.steps import Array


class Appraiser:
    """Runs a critic over chunks. A recurrent critic keeps a memory for each episode, from one chunk to the next."""

    def __init__(self, critic: Critic, device: torch.device, cores: Cores) -> None:
        self.critic, self.device, self.cores = critic, device, cores
        self.carry = Carry(critic.estimates * critic.memory.size if critic.memory else 0)

    @torch.no_grad()
    def __call__(self, chunk: Chunk, columns: Columns, unneeded: Array | tuple[()] = ()) -> tuple[Array, Columns]:
        """Returns [rows, estimates, signals], and for a recurrent critic the column `critic_memory`.

        The estimates of `unneeded` rows may be left at 0.
        """
        count = chunk.final[-1] + 1
        rows = np.arange(count) if self.critic.memory else np.delete(np.arange(count), unneeded)
        parts = slices(columns, len(rows))

        @torch.no_grad()  # again, for the other lane's thread
        def encode(part: slice) -> tuple[torch.Tensor, dict[str, torch.Tensor]]:
            batch = as_tensors(self.critic.inputs(columns, rows[part]), self.device)
            return self.critic.features(batch), {name: batch[name] for name in batch.keys() & {"present"}}

        features, crowds = map(list, zip(*self.cores.map(encode, parts), strict=True))
        memories = {}
        if self.critic.memory:
            remembered, memories["critic_memory"] = self._remember(chunk, torch.cat(features))
            features = [remembered[part] for part in parts]
        found = torch.cat(list(map(self.critic.read, features, crowds))).cpu().numpy()
        estimates = np.zeros((count, *found.shape[1:]), np.float32)
        estimates[rows] = found
        return estimates, memories

    def _remember(self, chunk: Chunk, features: torch.Tensor) -> tuple[torch.Tensor, Array]:
        """Steps all episodes through the memory together. Returns its outputs, and its state before each row."""
        memory = self.critic.memory
        assert memory is not None
        count, start, final = len(features), chunk.segments.start, chunk.final
        episode = chunk["episode"][start]
        opening = np.append(True, episode[1:] != episode[:-1])

        # Each row continues from the state after another. Those that the last chunk left are placed after the rows.
        source = np.arange(count) - 1
        source[start] = np.where(opening, count + np.arange(len(start)), start - 2)
        carried = torch.as_tensor(self.carry.get(episode), device=self.device).view(len(start), -1, memory.size)
        after = torch.cat([carried.new_zeros(count, *carried.shape[1:]), carried])
        first_age = chunk["age"][start][np.maximum.accumulate(np.where(opening, np.arange(len(start)), 0))]
        depth = chunk["age"][1:count] - first_age.repeat(chunk.segments.length + 1)
        order = 1 + np.argsort(depth, kind="stable")
        sizes = np.bincount(depth).tolist()
        rows, sources = (torch.as_tensor(index, device=self.device).split(sizes) for index in (order, source[order]))
        for here, there in zip(rows, sources, strict=True):
            after[here] = memory.step(features[here], after[there])[1]

        before = after.cpu().numpy()[source]
        self.carry.put(episode, before[final].reshape(len(final), -1))
        self.carry.keep(np.isin(self.carry.ids, chunk.living))
        return after[:count, :, : memory.units], before
