"""SAC's replay on disk. It is a convenience, so a file that cannot be used costs a warning and not the run."""

import logging
from pathlib import Path

import numpy as np

from drillyard.learners.learner import Learner
from drillyard.learners.sac import Sac
from drillyard.training.saving.files import Transaction
from drillyard.training.saving.folder import REPLAY

logger = logging.getLogger(__name__)


def _layout(learner: Sac) -> str:
    """All that the meaning of the replay's rows depends on."""
    spec = learner.setup.spec
    sensors = [([*map(int, sensor.shape)], sensor.compressed) for sensor in spec.observation_specs]
    actions = [int(size) for size in (spec.action_spec.continuous_size, *spec.action_spec.discrete_branches)]
    return f"{sensors} {actions} {learner.sequence_length} {learner.actor.memory_size}"


def write_replay(files: Transaction, folder: Path, learner: Learner) -> None:
    if isinstance(learner, Sac) and learner.hyperparameters.save_replay_buffer and learner.replay.steps:
        columns = {"layout": np.array(_layout(learner)), **learner.replay.state_dict()}
        files.write(folder / REPLAY, lambda file: np.savez(file, **columns))  # type: ignore[arg-type]


def load_replay(folder: Path, learner: Sac) -> None:
    path = folder / REPLAY
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as saved:
            columns = dict(saved)
        layout = str(columns.pop("layout"))
    except Exception as error:  # A damaged file can fail in any part of the reader.
        logger.warning("The replay starts empty, since %s cannot be read: %s", path, error)
        return
    if layout == _layout(learner):
        learner.replay.load_state_dict(columns)
        logger.info("Loaded a replay of %d steps from %s.", learner.replay.steps, path)
    else:
        logger.warning("The replay starts empty, since %s was saved with other sensors, actions or memory.", path)
