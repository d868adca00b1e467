import math

import pytest
from sdk_probes import Probe, Trainer, adding

from drillyard.errors import SceneError
from drillyard.sdk import Academy, AgentGroup, DecisionRequester


def test_max_step_interrupts_and_the_ending_travels_with_the_next_decision():
    trainer = Trainer(adding(agent := Probe(max_step=2)))
    assert [trainer.order, trainer.step().order, trainer.step().order] == ["D0", "D0", "I0 D0"]
    assert trainer.steps.obs[0].tolist() == [[2], [1]]  # The last look comes before the next episode begins.
    assert trainer.steps.reward.tolist() == [1, 0]
    assert agent.completed_episodes == 1


def test_set_reward_replaces_only_what_was_earned_since_the_last_record():
    trainer = Trainer(adding(agent := Probe())).step(2)
    agent.add_reward(10)
    agent.set_reward(0.5)
    assert agent.cumulative_reward == 2.5
    assert trainer.step().steps.reward.tolist() == [1.5]


def test_a_second_ending_before_a_decision_resets_but_is_not_reported():
    trainer = Trainer(adding(agent := Probe()))
    agent.end_episode()
    agent.end_episode()
    assert (agent.log.count("begin"), agent.completed_episodes) == (3, 1)
    assert trainer.step().order == "T0 D0"


def test_disabling_reports_the_ending_and_enabling_starts_afresh():
    trainer = Trainer(adding(agent := Probe(), Probe())).step(3)
    agent.disable()
    assert trainer.step().order == "T0 D1"
    assert (agent.completed_episodes, agent.log.count("begin")) == (0, 1)
    agent.enable()
    assert (agent.log[-2:], agent.step_count) == (["initialize", "begin"], 0)
    assert trainer.step().order == "D1 D2"


def test_an_agent_disabled_before_the_first_step_is_never_observed():
    agent = Probe()
    trainer = Trainer(lambda academy: (academy.add(agent).disable(), academy.add(Probe())))
    assert (trainer.order, agent.log) == ("D1", ["initialize"])


@pytest.mark.parametrize(("between", "received"), [(True, [0, 1, 1, 1]), (False, [1])])
def test_a_requester_has_a_period_and_an_offset(between, received):
    agent = Probe(requester=DecisionRequester(3, offset=1, take_actions_between_decisions=between))
    trainer = Trainer(adding(agent))
    assert trainer.steps.obs[0].item() == 2
    assert trainer.step().steps.obs[0].item() == 5
    assert agent.received == received


@pytest.mark.parametrize(
    ("sync", "orders"), [(False, ["D0 D1", "I0", "D0 D1", "I0"]), (True, ["D0 D1", "I0 D0 D1", "I0 D0 D1", "I0 D0 D1"])]
)
def test_syncing_dones_holds_an_ending_until_the_next_decision(sync, orders):
    requester = DecisionRequester(4, sync_dones_with_decisions=sync)
    trainer = Trainer(adding(Probe(requester=requester, max_step=2), Probe(requester=requester)))
    assert [trainer.order] + [trainer.step().order for _ in range(3)] == orders
    assert trainer.steps.obs[0][0] == 2


def test_a_held_ending_outlives_its_agent_and_precedes_an_early_decision():
    requester = DecisionRequester(4, sync_dones_with_decisions=True)
    trainer = Trainer(adding(*(agents := [Probe(requester=requester) for _ in range(2)])))
    agents[0].disable()
    agents[1].end_episode()
    agents[1].request_decision()
    assert [trainer.step().order, trainer.step().order] == ["T1 D1", "T0 D1"]


def test_on_demand_requests_collapse_and_request_action_repeats():
    academy = Academy(adding(agent := Probe(requester=None)))
    academy.step()
    agent.request_decision()
    agent.request_decision()
    academy.step()
    academy.step()
    agent.request_action()
    academy.step()
    assert agent.log[2:] == ["observe", "act", "act"]
    assert agent.received == [7, 7]


def test_a_request_survives_an_ending_and_causes_no_stale_action():
    first, second = Probe(requester=None), Probe(requester=None)
    first.on_episode_begin = first.request_decision
    first.on_action_received = lambda _: (second.request_decision(), second.end_episode())
    trainer = Trainer(adding(first, second))
    assert (trainer.step().order, second.received) == ("T1 D1", [])


@pytest.mark.parametrize("hook", ["collect_observations", "on_episode_begin"])
def test_ending_an_episode_from_these_hooks_is_refused(hook):
    academy = Academy(adding(agent := Probe()))
    setattr(agent, hook, lambda *_: agent.end_episode())
    with pytest.raises(SceneError, match=f"Agent 0 .* in {hook}"):
        academy.step()


@pytest.mark.parametrize("reward", [math.nan, -math.inf, 1e39])
def test_a_reward_must_be_finite(reward):
    academy = Academy()
    agent = academy.add(Probe())
    for give in agent.add_reward, agent.set_reward:
        with pytest.raises(SceneError, match=r"Agent 0 \(Probe\).*finite"):
            give(reward)
    with pytest.raises(SceneError, match=r"Group 1.*finite"):
        AgentGroup(academy).add_reward(reward)


def test_a_group_shares_rewards_and_endings_among_its_current_members():
    trainer = Trainer(adding(*(agents := [Probe() for _ in range(3)])))
    group = AgentGroup(agents[0].academy)
    for agent in *agents[:2], agents[0]:
        group.add(agent)
    with pytest.raises(SceneError, match="another group"):
        AgentGroup(agents[0].academy).add(agents[0])
    group.add_reward(9)
    group.set_reward(2)
    agents[1].disable()
    group.add_reward(3)
    assert (len(group), agents[0].cumulative_reward) == (1, 0)
    group.interrupt_episode()
    assert trainer.step().order == "T1 I0 D0 D2"
    assert trainer.steps.group.tolist() == [1, 1, 1, 0]
    assert trainer.steps.group_reward.tolist() == [2, 5, 0, 0]
    group.clear()
    assert trainer.step().steps.group.tolist() == [0, 0]


def test_an_agent_that_joins_a_group_while_disabled_is_in_it_once_enabled():
    trainer = Trainer(adding(agent := Probe()))
    agent.disable()
    AgentGroup(agent.academy).add(agent)
    agent.enable()
    assert (trainer.step().order, trainer.steps.group.tolist()) == ("T0 D1", [0, 1])


@pytest.mark.parametrize("name", ["_reset", "_act", "_observe", "_reward"])
def test_a_users_method_cannot_replace_one_of_the_sdks(name):
    helped = type("Helped", (Probe,), {"_helper": print})
    assert type("Heir", (helped,), {"_helper": repr})._helper is repr
    with pytest.raises(SceneError, match=f"Mine defines {name}.* Rename"):
        type("Mine", (helped,), {name: print})
