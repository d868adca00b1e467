"""A population must report just what as many objects would."""

import numpy as np
import pytest
from sdk_probes import KEY, Trainer

from drillyard.errors import SceneError
from drillyard.sdk import Academy, Agent, AgentGroup, Behavior, BufferSensor, DecisionRequester, Population, Sensor
from drillyard.steps import Actions, Reply

COUNT = 4
BEHAVIOR = Behavior("Probe", observation_size=4, stacked_vectors=2, continuous_size=1, discrete_branches=[2])


class Counting:
    behavior = BEHAVIOR

    def initialize(self):
        self.total, self.sensors = np.zeros(np.shape(self.id)), [BufferSensor(2, 1)]

    def on_episode_begin(self, rows=...):
        self.total[rows] = 0

    def collect_observations(self, sensor):
        sensor.add(self.total, self.step_count)
        sensor.add_one_hot(self.id % 3, 2)
        self.sensors[0].append(np.expand_dims(self.cumulative_reward, -1))

    def write_discrete_action_mask(self, mask):
        mask.set_action_enabled(0, 1, self.total < 3)

    def on_action_received(self, actions):
        earned = actions.continuous[..., 0] * getattr(self, "acting", True)
        self.total += earned
        self.add_reward(earned)


class One(Counting, Agent):
    pass


class Many(Counting, Population):
    pass


def play(arrays, events, requester, max_step):
    academy = Academy(connected=True)
    agents, group = [Many(COUNT)] if arrays else [One() for _ in range(COUNT)], AgentGroup(academy)
    for agent in agents:
        agent.requester, agent.max_step = requester, max_step
        group.add(academy.add(agent))
    history = []
    for name, rows in events:
        steps = academy.begin_step().get(KEY)
        reply = Reply(reset=name == "reset")
        if steps:
            ordered = steps[steps.agent.argsort(kind="stable")]
            history.append([[obs.tolist() for obs in ordered.obs], ordered.agent.tolist(), ordered.allowed.tolist()])
            history += [getattr(ordered, column).tolist() for column in ("reward", "ended", "interrupted", "group")]
            history.append(ordered.group_reward.tolist())
            asking = steps.deciding().agent[:, None]
            reply.actions = {KEY: Actions(asking + 1.0, asking * 0)}
        academy.finish_step(reply)
        if name == "group":
            group.add_reward(1)
        elif name != "reset":
            values = [0.5] * name.endswith("reward")
            for agent, who in [(agents[0], [rows])] if arrays else [(agents[row], []) for row in rows]:
                getattr(agent, name)(*values, *who)
    return [*history, np.ravel([agent.completed_episodes for agent in agents]).tolist()]


NAMES = "end_episode interrupt_episode disable enable request_decision request_action set_reward group reset"
REQUESTERS = [
    None,
    DecisionRequester(1),
    DecisionRequester(3, offset=1),
    DecisionRequester(2, take_actions_between_decisions=False),
    DecisionRequester(3, sync_dones_with_decisions=True),
]


@pytest.mark.parametrize("requester", REQUESTERS)
@pytest.mark.parametrize("max_step", [0, 4])
def test_a_population_reports_what_its_agents_would_as_objects(requester, max_step):
    rng = np.random.default_rng(max_step)
    events = [(rng.choice(NAMES.split()), np.flatnonzero(rng.random(COUNT) < 0.4)) for _ in range(600)]
    arrays, objects = (play(kind, events, requester, max_step) for kind in (True, False))
    assert len(objects) > 500
    for ours, theirs in zip(arrays, objects, strict=True):
        assert ours == theirs


def test_objects_and_arrays_can_share_a_behavior():
    agents = [One(), Many(2), One()]
    trainer = Trainer(lambda academy: [academy.add(agent) for agent in agents])
    assert trainer.order == "D0 D1 D2 D3"
    trainer.send(Reply({KEY: Actions(np.arange(4.0)[:, None], np.zeros((4, 1), int))}))
    assert trainer.steps.reward.tolist() == [0, 1, 2, 3]


def test_a_bad_reward_names_its_agent():
    population = Academy().add(Many(3))
    with pytest.raises(SceneError, match="Many gave agent 2 a reward of nan"):
        population.add_reward([1, np.nan], [1, 2])
    assert not population.cumulative_reward.any()


def test_an_observation_needs_a_row_for_each_agent():
    population = Many(3)
    population.collect_observations = lambda sensor: sensor.add(np.zeros((4, 3)))
    with pytest.raises(SceneError, match=r"Many does not fit its sensor .*size4.* each of 3 agents"):
        Trainer(lambda academy: academy.add(population))


def test_an_index_that_is_given_twice_is_paid_twice():
    population = Academy().add(Many(3))
    population.add_reward([1, 2, 4], [2, 0, 2])
    population.add_reward(8, np.array([False, True, False]))
    population.add_reward(9, [])
    assert population.cumulative_reward.tolist() == [2, 8, 5]
    population.set_reward(1, [2, 2])
    assert population.cumulative_reward.tolist() == [2, 8, 1]


@pytest.mark.parametrize(("reward", "who"), [(np.ones((3, 1)), ...), (np.ones(3), np.array([True, False, True]))])
def test_rewards_must_match_their_agents(reward, who):
    with pytest.raises(SceneError, match=r"Many gave rewards of shape \(3,.* to [23] agents"):
        Academy().add(Many(3)).add_reward(reward, who)


def test_a_sensor_that_ignores_its_rows_is_refused():
    class Everyone(Sensor):
        def read(self, rows):
            return np.zeros((3, 1), np.float32)

    population = Many(3)
    population.initialize = lambda: (Many.initialize(population), population.sensors.append(Everyone("Own", (1,))))
    Trainer(lambda academy: academy.add(population))
    with pytest.raises(SceneError, match="sensor Own: it got 3 rows, and was asked for 1"):
        population.end_episode([2])


@pytest.mark.parametrize("seed", range(5))
def test_groups_keep_track_of_their_own_rows_as_members_come_and_go(seed):
    rng, academy = np.random.default_rng(seed), Academy(connected=True)
    crowd, groups = academy.add(Many(12)), [AgentGroup(academy) for _ in range(3)]
    owner = np.zeros(12, int)
    academy.step()  # The first step resets the rewards.
    for _ in range(60):
        group, chosen, deed = rng.choice(groups), rng.random(12) < 0.3, rng.integers(8)
        if deed < 4:
            chosen &= np.isin(owner, [0, group.id])
            group.add(crowd, chosen if deed % 2 else (np.flatnonzero(chosen) - 12).repeat(2))
            owner[chosen] = group.id
        elif deed < 6:
            group.remove(crowd, chosen)
            owner[chosen & (owner == group.id)] = 0
        elif deed == 6:
            crowd.disable(chosen)
            crowd.enable(chosen)
            owner[chosen] = 0
        else:
            group.clear()
            owner[owner == group.id] = 0
        for group in groups:
            group.set_reward(0)
            group.add_reward(group.id)
            assert len(group) == np.count_nonzero(owner == group.id)
        steps = academy.begin_step()[KEY].deciding()
        academy.finish_step(Reply())
        assert steps.group.tolist() == steps.group_reward.tolist() == owner.tolist()
