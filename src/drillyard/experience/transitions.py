"""A chunk's columns in the form that networks take."""

from collections.abc import Sequence

import numpy as np

from drillyard.experience.chunk import Chunk, Sequences
from drillyard.experience.recorder import Recorder
from drillyard.experience.tape import Columns, gather, sensor_columns, sensors
from drillyard.steps import Actions, Array, Steps


def one_hot(discrete: Array, sizes: Sequence[int]) -> Array:
    """[n, branches] indices -> [n, all choices] float32."""
    encoded = np.zeros((len(discrete), sum(sizes)), np.float32)
    np.put_along_axis(encoded, discrete + np.cumsum([0, *sizes])[:-1], 1, 1)
    return encoded


def outcomes(chunk: Chunk, sizes: Sequence[int]) -> Columns:
    """Returns the chunk's columns, and three more that hold each step's choices and result in the step's own row.

    `one_hot`: its discrete action. `extrinsic`: own plus group reward. `done`: 1 where the episode truly ended.
    """
    return chunk.columns | {
        "one_hot": one_hot(chunk["discrete"], sizes),
        "extrinsic": np.roll(chunk["reward"] + chunk["group_reward"], -1),
        "done": np.roll(chunk["ended"] & ~chunk["interrupted"], -1).astype(np.float32),
    }


def minibatch(columns: Columns, sequences: Sequences, *memories: str) -> Columns:
    """Gathers the sequences' steps, and the named memories as they were at each one's start."""
    stepwise = {name: column for name, column in columns.items() if name not in memories}
    if not memories:
        return gather(stepwise, sequences.start)
    starts = {name: columns[name][sequences.start] for name in memories}
    return gather(stepwise, sequences.rows) | starts | sequences.layout


def pick(columns: Columns, *names: str) -> Columns:
    """Returns the observations, and those of the named columns that exist."""
    return sensor_columns(sensors(columns)) | {name: columns[name] for name in names if name in columns}


def next_observations(columns: Columns, rows: Array) -> Columns:
    return gather(sensor_columns(sensors(columns), "next_obs_"), rows + 1)


def recorded_chunk(recordings: Sequence[tuple[Steps, Actions]]) -> Chunk:
    """Turns recordings of one agent, each row with its answer, into a chunk with a segment for each episode."""
    recorder = Recorder(time_horizon=sum(len(steps) for steps, _ in recordings))
    for steps, actions in recordings:
        steps = steps[np.arange(len(steps))]
        steps.agent[:] = 0
        steps.interrupted[-1] |= not steps.ended[-1]  # Stopping the recording cuts the last episode short.
        steps.ended[-1] = True
        recorder.record(steps, {"sent": actions.continuous[~steps.ended], "discrete": actions.discrete[~steps.ended]})
    recorder.link()
    return recorder.take()
