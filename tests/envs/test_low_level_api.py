import subprocess
import sys
import uuid

import numpy as np
import pytest
from wire_samples import KEY, exchange, floats, record

from drillyard.envs import (
    ActionSpec,
    ActionTuple,
    RawBytesChannel,
    UnityActionException,
    UnityEnvironment,
    UnityEnvironmentException,
)
from drillyard.wire.messages import ExchangeDecoder
from drillyard.wire.observations import ImageLayout

MIXED = (
    record(floats([1, 2]), id=4, done=True, max_step_reached=True, reward=-1),
    record(floats([3, 4]), id=4, action_mask=[0, 1, 0, 0, 1], group_id=2, group_reward=0.5),
    record(floats([5, 6]), id=9, reward=2),
)


class Script:
    """An environment that reports the given records in turn, then the last ones for ever, and echoes side channels."""

    def __init__(self, *turns):
        self.turns, self.replies = list(turns), []
        self.decoder = ExchangeDecoder(ImageLayout())
        self.specs, self.send = self.decoder.specs, self.replies.append

    def receive(self):
        turn = self.turns.pop(0) if len(self.turns) > 1 else self.turns[0]
        if turn is KeyboardInterrupt:
            raise turn
        result = self.decoder.decode(exchange(*turn, continuous=2, branches=(3, 2)))
        result.side_channel = self.replies[-1].side_channel
        return result

    def close(self):
        pass


def started(*turns, **options):
    env = UnityEnvironment.wrap(Script(*turns), **options)
    env.reset()
    return env


def test_steps_are_split_into_decisions_and_endings_and_indexed_by_id():
    decisions, endings = started(MIXED).get_steps(KEY)
    assert (list(decisions), list(endings), decisions.agent_id_to_index) == ([4, 9], [4], {4: 0, 9: 1})
    assert decisions.obs[0].tolist() == [[3, 4], [5, 6]]
    assert [branch.tolist() for branch in decisions[4].action_mask] == [[False, True, False], [False, True]]
    assert (decisions[4].group_id, decisions[4].group_reward, decisions[9].reward) == (2, 0.5, 2)
    assert (endings[4].obs[0].tolist(), endings[4].reward, endings[4].interrupted) == ([1, 2], -1, True)
    assert 9 not in endings
    with pytest.raises(KeyError, match="Agent 9"):
        endings[9]


def test_a_behavior_with_nothing_to_report_has_empty_steps_of_the_right_shapes():
    env = started(MIXED, ())
    env.step()
    decisions, endings = env.get_steps(KEY)
    assert decisions.obs[0].shape == endings.obs[0].shape == (0, 2)
    assert [branch.shape for branch in decisions.action_mask] == [(0, 3), (0, 2)]
    env.set_actions(KEY, ActionTuple())


def test_a_first_step_resets_and_unset_actions_are_zero():
    env = UnityEnvironment.wrap(Script(MIXED))
    assert not env.behavior_specs
    env.step()
    env.set_action_for_agent(KEY, 9, ActionTuple(np.array([[0.5, -1]]), np.array([[2, 1]])))
    env.step()
    env.step()
    first, second, third = env.environment.replies
    assert (first.reset, second.reset) == (True, False)
    assert second.actions[KEY].continuous.tolist() == [[0, 0], [0.5, -1]]
    assert second.actions[KEY].discrete.tolist() == [[0, 0], [2, 1]]
    assert third.actions[KEY].discrete.tolist() == [[0, 0], [0, 0]]


def test_setting_one_agents_action_leaves_the_users_array_alone():
    env, action = started(MIXED), ActionTuple(np.ones((2, 2), np.float32))
    action.add_discrete(np.ones((2, 2)))
    env.set_actions(KEY, action)
    env.set_action_for_agent(KEY, 4, env.behavior_specs[KEY].action_spec.empty_action(1))
    env.step()
    assert env.environment.replies[-1].actions[KEY].continuous.tolist() == [[0, 0], [1, 1]]
    assert action.continuous.all()


def test_an_interrupted_step_is_finished_rather_than_sent_twice():
    env = started(MIXED, KeyboardInterrupt, MIXED)
    with pytest.raises(KeyboardInterrupt):
        env.step()
    env.step()
    assert len(env.environment.replies) == 2


def test_side_channels_ride_along():
    channel = RawBytesChannel(uuid.UUID(int=1))
    channel.send_raw_data(b"before the first reset")
    started(MIXED, side_channels=[channel])
    assert channel.get_and_clear_received_messages() == [b"before the first reset"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda env: env.get_steps("Test"), r"no behavior 'Test'. Expected one of \['Test\?team=0'\]"),
        (lambda env: env.set_actions(KEY, np.zeros((2, 2))), "Expected an ActionTuple.*ndarray"),
        (lambda env: env.set_actions(KEY, ActionTuple(np.zeros((3, 2)))), r"continuous.*\(2, 2\).*\(3, 2\)"),
        (lambda env: env.set_actions(KEY, ActionTuple(np.zeros((2, 2)))), r"discrete.*\(2, 2\).*\(2, 0\)"),
        (lambda env: env.set_actions(KEY, ActionTuple(0.5)), r"continuous.*\(2, 2\).*\(\)"),
        (lambda env: ActionTuple([["left"]]), "Expected arrays of numbers"),
        (lambda env: env.set_action_for_agent(KEY, 5, ActionTuple([[0, 0]], [[0, 0]])), "Agent 5.*did not ask"),
    ],
)
def test_bad_input_says_what_was_expected(call, message):
    with pytest.raises(UnityActionException, match=message):
        call(started(MIXED))


def test_calls_after_close_say_so():
    with started(MIXED) as env:
        pass
    env.close()
    for call in env.reset, env.step, lambda: env.get_steps(KEY), lambda: env.set_actions(KEY, ActionTuple()):
        with pytest.raises(UnityEnvironmentException, match="closed"):
            call()


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        (record(floats([0, np.nan], name="Rays"), id=3), r"Agent 3 .* nan in its sensor 'Rays' at \[1\]"),
        (record(floats([0, 0]), group_reward=np.inf), "inf in its group reward"),
    ],
)
def test_a_non_finite_value_is_located(bad, message):
    with pytest.raises(RuntimeError, match=message):
        started([bad])


def test_random_actions_cover_their_ranges():
    np.random.seed(0)
    action = ActionSpec(1, (2, 4)).random_action(200)
    assert (action.continuous.dtype, action.discrete.dtype) == (np.float32, np.int32)
    assert -1 <= action.continuous.min() < -0.9 < 0.9 < action.continuous.max() <= 1
    assert [set(branch) for branch in action.discrete.T.tolist()] == [{0, 1}, {0, 1, 2, 3}]


def test_importing_needs_neither_torch_nor_grpc():
    source = "import sys, drillyard.envs; sys.exit('torch' in sys.modules or 'grpc' in sys.modules)"
    subprocess.run([sys.executable, "-c", source], check=True)
