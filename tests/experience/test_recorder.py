from itertools import pairwise

import numpy as np
import pytest
from worlds import Report, SlowRecorder, as_steps, exchanges

from drillyard.experience.chunk import Sequences
from drillyard.experience.recorder import Recorder
from drillyard.experience.returns import discounted_sum, lambda_returns
from drillyard.experience.transitions import outcomes


def play(seed, spoil=0.0):
    """Records a world both ways, linking and taking chunks at random moments."""
    rng = np.random.default_rng(seed)
    horizon = int(rng.choice([1, 2, 5, 64]))
    fast, slow, chunks, episodes = Recorder(horizon, groups=True), SlowRecorder(horizon), [], []
    world = list(exchanges(seed, spoil=spoil))
    for reports in world:
        fast.record(*as_steps(reports))
        slow.record(reports)
        if reports is world[-1] or rng.random() < 0.3:
            ended = fast.link().episodes
            episodes += np.stack([ended.reward, ended.group_reward, ended.length], 1).tolist()
            if fast.finished and (reports is world[-1] or rng.random() < 0.4):
                assert fast.finished == sum(len(s) - 1 for s in slow.segments) - sum(len(c.steps) for c in chunks)
                chunks.append(fast.take())
    return chunks, episodes, slow


def tags(chunk, rows):
    return chunk["obs_0"][rows, 0].astype(int).tolist()


def paired(chunks, slow):
    """Yields each segment's chunk and rows, with the slow version's reports for them."""
    expected = {segment[0].tag: segment for segment in slow.segments}
    for chunk in chunks:
        for start, final in zip(chunk.segments.start, chunk.final, strict=True):
            yield chunk, np.arange(start, final + 1), expected.pop(*tags(chunk, [start]))
    assert not expected


@pytest.mark.parametrize("spoil", [0, 0.03])
@pytest.mark.parametrize("seed", range(40))
def test_segments_episodes_and_groups_match_a_slow_version(seed, spoil):
    chunks, episodes, slow = play(seed, spoil)
    assert episodes == slow.episodes
    for chunk, rows, reports in paired(chunks, slow):
        assert tags(chunk, rows) == [report.tag for report in reports]
        assert chunk["sent"][rows[:-1], 0].tolist() == [-report.tag for report in reports[:-1]]
        assert chunk["mates_reward"][rows[:-1]].tolist() == [report.mates_reward for report in reports[:-1]]
        for row, report in zip(rows, reports, strict=True):
            assert sorted(filter(None, tags(chunk, chunk["mates"][row]))) == sorted(mate.tag for mate in report.mates)
            assert chunk["outlived"][row] == any(not mate.ended for mate in report.mates)


@pytest.mark.parametrize("seed", range(40))
def test_bootstraps_and_advantages_match_a_slow_version(seed):
    chunks, _, slow = play(seed)
    gamma, lambd, advantages = 0.9, 0.8, {}
    for chunk in chunks:
        chunk.columns["discrete"] = np.zeros((len(chunk["sent"]), 0), np.int32)
        columns, value = outcomes(chunk, ()), np.sin(chunk["obs_0"])
        reward, discount = columns["extrinsic"][chunk.steps, None], gamma * (1 - columns["done"][chunk.steps, None])
        found = lambda_returns(chunk, reward, value, discount, lambd) - value[chunk.steps]
        advantages |= dict(zip(tags(chunk, chunk.steps), found[:, 0], strict=True))
    for segment in slow.segments:
        following = 0 if segment[-1].ended and not segment[-1].interrupted else np.sin(segment[-1].tag)
        advantage = 0
        for report, after in reversed(list(pairwise(segment))):
            error = after.reward + after.group_reward + gamma * following - np.sin(report.tag)
            advantage, following = error + gamma * lambd * advantage, np.sin(report.tag)
            assert advantages.pop(report.tag) == pytest.approx(advantage, abs=1e-4)
    assert not advantages


def report(tag, agent=0, ended=False):
    return Report(tag, tag, agent, 0, 1.0, 0.0, ended, False)


def test_a_reset_drops_unfinished_segments_and_keeps_finished_ones():
    recorder = Recorder(time_horizon=2)
    for tag in 1, 2, 3, 4:
        recorder.record(*as_steps([report(tag)]))
    recorder.abandon(lambda agent: agent == 0)
    recorder.link()
    chunk = recorder.take()
    assert tags(chunk, slice(1, None)) == [1, 2, 3]
    assert recorder.tape.size == 1


def test_padding_counts_toward_the_buffer():
    recorder = Recorder(time_horizon=64, sequence_length=4)
    for tag in range(1, 7):
        recorder.record(*as_steps([report(tag, ended=tag == 6)]))
    assert (recorder.link().steps, recorder.finished) == (5, 8)


def test_the_tape_keeps_only_what_open_segments_need():
    recorder, sizes = Recorder(time_horizon=5, groups=True), []
    for tag in range(300):
        recorder.record(*as_steps([Report(tag, tag, agent, 1, 0.0, 0.0, False, False) for agent in range(3)]))
        recorder.link()
        if recorder.finished:
            recorder.take()
            sizes.append(recorder.tape.size)
    assert set(sizes) == {4}


def test_a_sum_stops_at_the_end_of_its_segment():
    assert discounted_sum(np.array([1.0, 2.0, 8.0]), decay=np.array([0.5, 0.0, 0.0])).tolist() == [2.0, 2.0, 8.0]


def test_sequences_are_cut_at_their_length_and_epochs_skip_the_remainder():
    pieces = Sequences(np.array([1, 7]), np.array([5, 2])).cut(2)
    assert (pieces.start.tolist(), pieces.length.tolist()) == ([1, 3, 5, 7], [2, 2, 1, 2])
    assert pieces.rows.tolist() == [1, 2, 3, 4, 5, 7, 8]
    (batch,) = pieces.shuffled(3, np.random.default_rng(0))
    assert len(set(batch.start)) == 3
