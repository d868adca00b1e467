"""Who was alive beside whom. Fills three columns of the tape, for MA-POCA and for self-play's results.

- `mates` [rows, most mates]: the latest row of each other member of the group, then null rows.
- `mates_reward`: what those others earned between this row and the agent's next. Each reward counts once.
- `outlived`: whether a mate was still playing.

Every exchange has two phases, endings and then decisions. A row is looked at in its own phase, and it stands for its
agent over an interval of phases, so finding mates is a join of points with intervals.
"""

import numpy as np

from drillyard.experience.tape import NULL_ROW, Tape, ranges
from drillyard.steps import Array


def link_groups(tape: Tape, rows: Array, following: Array, first_new: int) -> None:
    """Links the rows from `first_new` on.

    `rows` are those and the latest older row of each living agent, sorted by agent and then by time. `following` is
    each one's next row, or null.
    """
    member = (tape["group"][rows] != 0) & ~(tape["ended"][rows] & (tape["age"][rows] == 0))
    rows, following = rows[member], following[member]
    if not len(rows):
        return
    ended, newborn = tape["ended"][rows], tape["age"][rows] == 0
    forever = 2 * int(tape["time"][-1]) + 4
    origin = np.unique(tape["group"][rows], return_inverse=True)[1] * (forever + 2)  # Groups never share a phase.
    opens = origin + 2 * tape["time"][rows]
    closes = origin + np.where(following == NULL_ROW, forever, 2 * tape["time"][following])

    new = np.flatnonzero(rows >= first_new)
    new = new[np.argsort((opens + ~ended)[new], kind="stable")]
    phase = (opens + ~ended)[new]

    # A newborn is not seen by that exchange's endings, or a group that restarts at once would look alive.
    first = np.searchsorted(phase, opens + newborn)
    count = np.maximum(np.searchsorted(phase, np.where(ended, opens + 1, closes)) - first, 0)
    viewer, seen = rows[new[ranges(first, count)]], rows.repeat(count)
    other = tape["agent"][viewer] != tape["agent"][seen]
    _write_mates(tape, viewer[other], seen[other])

    own = np.where(newborn, 0, tape["reward"][rows])
    earned = np.concatenate([[0], own[new].cumsum(dtype=np.float64)])
    between = earned[np.searchsorted(phase, closes + 2)] - earned[np.searchsorted(phase, opens + 2)]
    # The agent's own share is all that it reported in the exchange of its next row, which can be several rows.
    exchange = ((np.diff(tape["agent"][rows], prepend=0) != 0) | (np.diff(opens, prepend=0) != 0)).cumsum()
    stayed = tape["group"][following] == tape["group"][rows]
    mine = np.where(stayed, np.roll(np.bincount(exchange, own)[exchange], -1), 0)
    tape["mates_reward"][rows] += np.where(ended | (opens == closes), 0, between - mine)


def _write_mates(tape: Tape, viewer: Array, seen: Array) -> None:
    order = np.argsort(viewer, kind="stable")
    viewer, seen = viewer[order], seen[order]
    place = np.arange(len(viewer)) - np.searchsorted(viewer, viewer)
    if (more := place.max(initial=-1) + 1 - tape["mates"].shape[1]) > 0:
        tape.storage["mates"] = np.pad(tape.storage["mates"], ((0, 0), (0, more)))
    tape["mates"][viewer, place] = seen
    tape["outlived"][viewer[~tape["ended"][seen]]] = True
