"""Records one agent's play as a `.demo` file, for cloning and GAIL here or in ML-Agents."""

import itertools
import re
from pathlib import Path

import numpy as np

from drillyard.demos import DemoWriter
from drillyard.errors import SceneError
from drillyard.sdk.lifecycle import Lifecycle
from drillyard.steps import Actions, Steps


class DemonstrationRecorder:
    """Records an agent that is in the Academy, or one `row` of a population, whoever decides for it.

    It stops at `max_steps` records, at `close`, or when the Academy closes. If the file exists, it takes the first
    free one of NAME_0.demo, NAME_1.demo and so on.
    """

    def __init__(self, agent: Lifecycle, path: str | Path | None = None, *, row: int = 0, max_steps: int = 0) -> None:
        if not hasattr(agent, "academy"):
            raise SceneError(f"Pass the {type(agent).__name__} to academy.add before recording it.")
        if not 0 <= row < np.size(agent.id):
            raise SceneError(f"{agent} has no row {row} to record. Choose one from 0 to {np.size(agent.id) - 1}.")
        name = re.sub(r"[^A-Za-z0-9 -]", "", agent.behavior.name)[:16] or "Demonstration"
        path = Path(path or f"Demonstrations/{name}.demo")
        numbered = (path.with_name(f"{path.stem}_{number}{path.suffix}") for number in itertools.count())
        self.path = next(free for free in itertools.chain([path], numbered) if not free.exists())
        self.recording = True
        self._writer = DemoWriter(self.path, agent.behavior.key, agent._spec)
        self._agent, self._row, self._max_steps = agent, row, max_steps
        self._last_id = -1
        agent._recorders += 1
        agent.academy.on_records.append(self._write)
        agent.academy.on_close.append(self.close)

    @property
    def steps(self) -> int:
        return self._writer.steps

    def close(self) -> None:
        self._agent._recorders -= self.recording
        self.recording = False
        self._writer.close()

    def _write(self, key: str, steps: Steps, actions: Actions) -> None:
        current = np.atleast_1d(self._agent.id)[self._row]  # It is new whenever the agent has been enabled again.
        mine = ((steps.agent == current) | (steps.agent == self._last_id)).nonzero()[0]
        if not (self.recording and len(mine)):
            return
        mine = mine[: self._max_steps - self.steps] if self._max_steps else mine
        self._last_id = steps.agent[mine[-1]]
        answers, deciding = self._agent._spec.action_spec.empty_action(len(steps)), ~steps.ended
        answers.continuous[deciding], answers.discrete[deciding] = actions.continuous, actions.discrete
        self._writer.write(steps[mine], answers[mine])
        if self.steps == self._max_steps:
            self.close()
