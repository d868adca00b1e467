"""A vector for each agent or episode, carried from one call to the next with no loop over them."""

from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

Ids: TypeAlias = NDArray[np.int64]
Vectors: TypeAlias = NDArray[np.float32]


class Carry:
    """Two arrays sorted by id. An id that is not there has zeros."""

    def __init__(self, size: int) -> None:
        self.ids = np.array([np.iinfo(np.int64).max])  # The last row is a blank that every search can land on.
        self.vectors = np.zeros((1, size), np.float32)

    def get(self, ids: Ids) -> Vectors:
        place = np.searchsorted(self.ids, ids)
        return self.vectors[np.where(self.ids[place] == ids, place, -1)]

    def put(self, ids: Ids, vectors: Vectors) -> None:
        """Stores the last vector that is given for each id."""
        if np.array_equal(self.ids[place := np.searchsorted(self.ids, ids)], ids):
            self.vectors[place] = vectors
        else:
            self.ids, newest = np.unique(np.concatenate([ids[::-1], self.ids]), return_index=True)
            self.vectors = np.concatenate([vectors[::-1], self.vectors], dtype=np.float32)[newest]

    def keep(self, chosen: NDArray[np.bool_]) -> None:
        """Takes a mask over `ids`, and forgets the others."""
        chosen = np.append(chosen[:-1], True)
        self.ids, self.vectors = self.ids[chosen], self.vectors[chosen]
