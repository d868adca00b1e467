import subprocess
import sys

import pytest
from sdk_probes import KEY, Probe, Trainer, adding

from drillyard.errors import SceneError
from drillyard.sdk import Academy, Agent, Behavior, DecisionRequester
from drillyard.steps import Reply


def test_a_step_runs_its_phases_in_order():
    academy, agent = Academy(), Probe()
    academy.add(agent)
    academy.on_reset.append(lambda: agent.log.append("reset"))
    academy.before_step.append(lambda: agent.log.append(f"before {academy.step_count}"))
    academy.after_step.append(lambda: agent.log.append(f"after {academy.step_count}"))
    assert academy.episode_count == 0
    academy.step()
    assert agent.log == ["initialize", "reset", "begin", "before 0", "observe", "act", "after 1"]
    assert (academy.episode_count, agent.step_count) == (1, 1)
    assert set(academy.timers) == {"observe", "decide", "act"}


def test_a_reset_restarts_the_step_count_and_acts_with_zeros():
    agent = Probe()
    trainer = Trainer(adding(agent)).step(2).send(Reply(reset=True))
    academy = agent.academy
    assert (academy.step_count, academy.total_step_count, academy.episode_count) == (1, 4, 2)
    assert agent.received == [1, 1, 0]
    assert (trainer.order, agent.cumulative_reward) == ("D0", 0)


def test_stepping_from_inside_a_step_is_refused_and_the_guard_is_released():
    academy = Academy(adding(agent := Probe()))
    academy.before_step.append(academy.step)
    with pytest.raises(SceneError, match="inside a step"):
        academy.step()
    academy.before_step.clear()
    academy.step()
    assert agent.received == [7]


def test_a_step_that_failed_leaves_no_records_behind():
    bad = Probe(collect_observations=lambda sensor: 1 / 0)
    academy = Academy(adding(Probe(), bad), connected=True)
    with pytest.raises(ZeroDivisionError):
        academy.begin_step()
    del bad.collect_observations
    assert academy.begin_step()[KEY].agent.tolist() == [0, 1]


def test_initialising_and_closing_can_be_repeated():
    agents, closings = [], []

    def build(academy):
        agents.append(academy.add(Probe()))
        academy.on_close.append(lambda: closings.append(1))

    academy = Academy(build)
    academy.initialize()
    academy.initialize()
    academy.step()
    academy.close()
    academy.close()
    assert (len(agents), len(closings), academy.initialized, agents[0].enabled) == (1, 1, False, False)
    agents[0].disable()
    academy.step()
    assert [agent.received for agent in agents] == [[7], [7]]
    assert academy.total_step_count == 1


def test_two_academies_share_nothing():
    first, second = Academy(adding(a := Probe())), Academy(adding(b := Probe()))
    first.step(), first.step(), second.step()
    assert (a.id, b.id, a.step_count, b.step_count) == (0, 0, 2, 1)


def test_without_a_trainer_outgoing_messages_are_dropped():
    academy = Academy()
    academy.stats.add("score", 1)
    academy.step()
    assert academy.side_channels.generate_side_channel_messages() == b""


def test_an_agent_added_later_begins_at_once():
    academy = Academy()
    academy.step()
    assert academy.add(Probe()).log == ["initialize", "begin"]


@pytest.mark.parametrize(
    ("scene", "message"),
    [
        (lambda academy: None, "no enabled agent"),
        (lambda academy: academy.add(Probe), "an instance"),
        (lambda academy: academy.add(academy.add(Probe())), "added already"),
        (lambda academy: academy.add(Agent()), "behavior = Behavior"),
        (lambda academy: academy.add(Probe(requester=None)), "No agent asked"),
        (lambda academy: adding(Probe(), Probe(behavior=Behavior("Probe", observation_size=2)))(academy), "differ"),
        (lambda academy: Behavior("Probe", discrete_branches=3), r"as in \[3, 2\]"),
        (lambda academy: Behavior("Probe", type="remote"), "default, heuristic, inference"),
        (lambda academy: DecisionRequester(2, offset=2), "offset from 0"),
    ],
)
def test_a_broken_scene_says_what_is_wrong(scene, message):
    with pytest.raises(SceneError, match=message):
        Trainer(scene, timeout_wait=0.05)


def test_the_first_scene_needs_neither_torch_nor_the_extras():
    script = (
        "import sys, drillyard.catalog as c, drillyard.cli.serve; c.load_scene('3DBall');"
        "print(*{'torch', 'pygame', 'pymunk'} & set(sys.modules))"
    )
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, check=True).stdout.strip() == b""
