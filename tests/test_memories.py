import numpy as np
import pytest
from worlds import as_steps, exchanges

from drillyard.inference import Decision, Memories
from drillyard.specs import ActionSpec


class Echo:
    """Remembers its latest observation, and notes the memory that it was given."""

    memory_size = 1

    def act(self, steps, memory):
        return Decision(ActionSpec().empty_action(len(steps)), steps.obs[0], {"given": memory})


@pytest.mark.parametrize("seed", range(20))
def test_each_agent_gets_its_own_memory_and_each_episode_starts_from_zero(seed):
    memories, slow = Memories(1), {}
    for reports in exchanges(seed):
        expected = []
        for report in reports:
            if report.ended:
                slow.pop(report.agent, None)
            else:
                expected.append(slow.get(report.agent, 0))
                slow[report.agent] = report.tag
        assert memories.act(Echo(), as_steps(reports)[0]).notes["given"][:, 0].tolist() == expected
    assert memories.ids[:-1].tolist() == sorted(slow)
    memories.forget(np.array(sorted(slow)))
    assert len(memories.ids) == 1
