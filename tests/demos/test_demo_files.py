import contextlib
import dataclasses
import json
import os
import random
import subprocess
from pathlib import Path

import numpy as np
import pytest
from demo_samples import SPECS, damage, random_recording, write
from hypothesis import given
from hypothesis import strategies as st

from drillyard.cli import main
from drillyard.demos import DemoWriter, demo_info, read_demo, read_demos
from drillyard.errors import DemoError
from drillyard.specs import ActionSpec, BehaviorSpec, ObservationSpec
from drillyard.wire.demo_reader import decode_demo
from drillyard.wire.schema import AgentInfo, Brain, DemoMeta, DemoPair, varint

VECTOR, _, VISUAL = SPECS
ONE_BRANCH = {"discrete": 1, "branches": [9]}


def sample(path, spec=VECTOR, n=8):
    return write(path, spec, *random_recording(spec, n, np.random.default_rng(0)))


def by_hand(path, brain, pairs):
    """Writes pairs of (observation, reward, done, stored action) as Unity does, with the header again at the end."""
    meta = DemoMeta(api_version=1, steps=len(pairs)).SerializeToString()
    messages = [Brain(**brain)]
    for obs, reward, done, action in pairs:
        info = AgentInfo(id=-5, reward=reward, done=done, observations=[{"shape": [1], "floats": {"data": [obs]}}])
        messages.append(DemoPair(agent_info=info.SerializeToString(), action=action))
    body = b"".join(varint(each.ByteSize()) + each.SerializeToString() for each in messages)
    path.write_bytes((varint(len(meta)) + meta).ljust(33, b"\0") + body + meta)
    return path


def table(demo):
    columns = demo.steps.obs[0][:, 0], demo.steps.reward, demo.steps.ended, demo.actions.discrete[:, 0]
    return np.stack(columns, 1).tolist()


def test_each_action_answers_its_own_observation(tmp_path):
    pairs = [(10, 0, 0, 0), (11, 1, 0, 5), (12, 2, 1, 6), (20, 0, 0, 0), (21, 3, 0, 7)]
    pairs = [(*pair[:3], {"discrete": pair[3:]}) for pair in pairs]
    demo = read_demo(by_hand(tmp_path / "a.demo", {"name": "A?team=0", "actions": ONE_BRANCH}, pairs))
    assert table(demo) == [[10, 0, 0, 5], [11, 1, 0, 6], [12, 2, 1, 0], [20, 0, 0, 7], [21, 3, 0, 0]]
    assert demo.answered.tolist() == [True, True, False, True, False]


@pytest.mark.parametrize("stored", [[[0], [5], [6], [7]], [[5], [6], [7], []]], ids=["late", "in place"])
def test_old_variants_come_out_in_the_same_form(tmp_path, stored):
    pairs = [(10, 0, 0), (11, 1, 0), (20, 2, 1), (21, 3, 0)]
    pairs = [(*pair, {"old_values": action}) for pair, action in zip(pairs, stored, strict=True)]
    demo = read_demo(by_hand(tmp_path / "a.demo", {"name": "A", "old_sizes": [9]}, pairs))
    assert table(demo) == [[10, 0, 0, 5], [11, 1, 0, 6], [20, 2, 1, 0], [20, 0, 0, 7], [21, 3, 0, 0]]


def test_actuators_that_the_brain_leaves_out_are_taken_from_the_pairs(tmp_path, caplog):
    pairs = [(0, 0, 0, {"continuous": [0.5], "discrete": [1, 2]})] * 2
    path = by_hand(tmp_path / "a.demo", {"name": "A?team=0", "actions": ONE_BRANCH}, pairs)
    spec = BehaviorSpec((ObservationSpec((1,)),), ActionSpec(1, (9, 4)))
    assert read_demo(path, spec).actions.discrete[0].tolist() == [1, 2] and not caplog.text
    assert read_demo(path).spec.action_spec == ActionSpec(1, (2, 3)) and "suggest [2, 3]" in caplog.text


@pytest.mark.parametrize(
    ("obs", "action", "cause"),
    [(0, [9], "step 1 is missing, or outside"), (0, [], "step 1 is missing"), (np.nan, [0], "Step 1 has a NaN")],
)
def test_what_would_spoil_learning_is_refused(tmp_path, obs, action, cause):
    pairs = [(0, 0, 0, {"discrete": [0]}), (obs, 0, 0, {"discrete": action})]
    with pytest.raises(DemoError, match=f"a.demo.*{cause}"):
        read_demo(by_hand(tmp_path / "a.demo", {"name": "A?team=0", "actions": ONE_BRANCH}, pairs))


@given(st.sampled_from(SPECS), st.integers(1, 20), st.integers(1, 20), st.integers(0, 999))
def test_what_is_written_in_any_pieces_is_read_back(tmp_path_factory, spec, n, piece, seed):
    path = tmp_path_factory.getbasetemp() / "round.demo"
    steps, actions = random_recording(spec, n, np.random.default_rng(seed))
    with DemoWriter(path, "Agent", spec, overwrite=True) as writer:
        for at in range(0, n, piece):
            writer.write(steps[at : at + piece], actions[at : at + piece])
    demo = read_demo(path, spec)
    np.testing.assert_equal(dataclasses.astuple(demo.steps), dataclasses.astuple(steps))
    np.testing.assert_equal(
        dataclasses.astuple(demo.actions[demo.answered]), dataclasses.astuple(actions[demo.answered])
    )
    header = decode_demo(path.read_bytes()).header
    assert (header.steps, header.episodes) == (n, steps.ended.sum() + 1)
    assert header.mean_reward == pytest.approx(steps.reward.sum() / header.episodes, abs=1e-5)


def test_a_recording_that_crashed_is_read_up_to_any_cut(tmp_path, caplog):
    steps, actions = random_recording(VECTOR, 4, np.random.default_rng(0))
    path, ends = tmp_path / "a.demo", []
    with DemoWriter(path, "Agent", VECTOR) as writer:
        for row in range(4):
            writer.write(steps[row : row + 1], actions[row : row + 1])
            ends.append(len(unclosed := path.read_bytes()))
    for data in unclosed, path.read_bytes():
        for cut in range(ends[0], ends[-1]):
            path.write_bytes(data[:cut])
            assert read_demo(path).steps.reward.tolist() == steps.reward[: np.searchsorted(ends, cut, "right")].tolist()
    path.write_bytes(unclosed[: ends[2] + 20] + bytes(4096))
    assert len(read_demo(path).steps) == 3 and "a.demo was cut short" in caplog.text


def test_a_long_name_gives_way_to_large_counts(tmp_path):
    with DemoWriter(tmp_path / "a.demo", "Agent", VECTOR, name="Läufer with a long name") as writer:
        writer.write(*random_recording(VECTOR, 2, np.random.default_rng(0)))
        writer.steps, writer.episodes = 3_000_000, 20_000
    assert demo_info(tmp_path / "a.demo")["name"] == "L?ufer with a "


def test_the_writer_keeps_an_existing_file_and_checks_its_input(tmp_path):
    before = sample(tmp_path / "a.demo").read_bytes()
    with pytest.raises(DemoError, match="Choose another name"):
        DemoWriter(tmp_path / "a.demo", "Agent", VECTOR)
    assert (tmp_path / "a.demo").read_bytes() == before
    with pytest.raises(DemoError, match=r"its spec needs float32\[2, 3\]"):
        write(tmp_path / "b.demo", VECTOR, *random_recording(VISUAL, 2, np.random.default_rng(0)))


@pytest.mark.parametrize(
    ("other", "cause"),
    [
        (BehaviorSpec((ObservationSpec((4,)),), ActionSpec(2)), r"observation 0 \(vector\) has the shape \[4\].*\[3\]"),
        (BehaviorSpec((ObservationSpec((3,)),) * 2, ActionSpec(2)), "it has 2 observations"),
        (BehaviorSpec((ObservationSpec((3,)),), ActionSpec(1, (2,))), r"1 continuous actions.*branches are \[2\]"),
    ],
)
def test_every_file_of_a_folder_must_fit(tmp_path, other, cause):
    sample(tmp_path / "a.demo")
    (tmp_path / "a.demo.meta").touch()
    assert len(read_demos(tmp_path, VECTOR)) == 1
    sample(tmp_path / "b.demo", other)
    for spec in VECTOR, None:
        with pytest.raises(DemoError, match=f"b.demo does not fit.*{cause}"):
            read_demos(tmp_path, spec)


def test_images_take_the_behavior_s_dtype(tmp_path):
    recorded = read_demo(sample(tmp_path / "a.demo", VISUAL)).steps.obs
    swapped = [dataclasses.replace(sensor, compressed=not sensor.compressed) for sensor in VISUAL.observation_specs]
    floats, pixels = read_demo(tmp_path / "a.demo", BehaviorSpec(tuple(swapped), VISUAL.action_spec)).steps.obs
    assert (floats.dtype, pixels.dtype) == (np.float32, np.uint8)
    np.testing.assert_allclose(floats * 255, recorded[0], atol=1e-4)
    np.testing.assert_allclose(pixels, recorded[1] * 255, atol=0.501)


def test_float_images_can_be_read_in_the_order_of_package_3(tmp_path):
    stored = read_demo(sample(tmp_path / "a.demo", VISUAL)).steps.obs[1]
    read = read_demo(tmp_path / "a.demo", floats_hwc=True).steps.obs[1]
    np.testing.assert_equal(read.transpose(0, 2, 3, 1).ravel(), stored.ravel())


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.demo", None, "Cannot read the demonstration"),
        ("", None, "holds no .demo file"),
        ("a.txt", b"", "is not a .demo file"),
        ("a.demo", b"", "does not start with"),
        ("a.demo", bytes(99), "holds no steps"),
        ("a.demo", b"\2\x08\2".ljust(99, b"\0"), "format 2"),
        ("a.demo", b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ],
)
def test_what_is_no_recording_is_refused_by_name(tmp_path, name, content, cause):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(DemoError, match=cause) as caught:
        read_demos(tmp_path / name)
    assert str(tmp_path / name) in str(caught.value)


def test_a_wrong_count_or_length_is_damage_rather_than_a_cut(tmp_path):
    path = by_hand(tmp_path / "a.demo", {"name": "A?team=0", "actions": ONE_BRANCH}, [(0, 0, 0, {"discrete": [1]})] * 9)
    data = path.read_bytes()
    first_pair = 34 + data[33]
    for at, byte in (4, 2), (first_pair, data[first_pair] | 128):
        path.write_bytes(data[:at] + bytes([byte]) + data[at + 1 :])
        with pytest.raises(DemoError, match="damaged"):
            read_demo(path)


@pytest.mark.parametrize(
    "limit", ["demos.MAX_FILE_BYTES", "wire.demo_reader.MAX_PAIRS", "wire.demo_reader.MAX_DECODED_BYTES"]
)
def test_limits_are_enforced(tmp_path, monkeypatch, limit):
    monkeypatch.setattr(f"drillyard.{limit}", 7)
    with pytest.raises(DemoError, match="limit"):
        read_demo(sample(tmp_path / "a.demo"))


def test_decoding_in_batches_changes_nothing(tmp_path, monkeypatch):
    whole = read_demo(sample(tmp_path / "a.demo", VISUAL))
    monkeypatch.setattr("drillyard.wire.records._BATCH_BYTES", 1000)
    np.testing.assert_equal(dataclasses.astuple(read_demo(whole.path).steps), dataclasses.astuple(whole.steps))


@pytest.mark.parametrize("spec", SPECS)
def test_a_damaged_file_is_read_whole_or_refused_plainly(tmp_path, spec):
    path, rng = tmp_path / "a.demo", random.Random(0)
    data = sample(path, spec, 4).read_bytes()
    for _ in range(400):
        path.write_bytes(damage(data, rng))
        with contextlib.suppress(DemoError):
            demo = read_demo(path, spec)
            assert [obs.shape for obs in demo.steps.obs] == [
                (len(demo.actions), *s.shape) for s in spec.observation_specs
            ]


def test_info_prints_text_or_json(tmp_path, capsys):
    path = str(sample(tmp_path / "a.demo"))
    assert main(["demo", "info", path]) == 0 and "vector [3]" in capsys.readouterr().out
    assert main(["demo", "info", path, "--json"]) == 0 and json.loads(capsys.readouterr().out)["steps"] == 8


def checksum(array):
    flat = array.astype(np.float64).ravel() / (255 if array.dtype == np.uint8 else 1)
    return [flat.sum(), flat @ (np.arange(len(flat)) % 97 + 1)]


def test_real_recordings_agree_with_ml_agents(unity_files):
    for name, expected in json.loads((unity_files / "demos/expected.json").read_bytes()).items():
        path = unity_files / "demos" / name
        if "steps" not in expected:
            with pytest.raises(DemoError, match=f"{name}.*too old"):
                read_demo(path)
            continue
        info, demo, stored = demo_info(path), read_demo(path), decode_demo(path.read_bytes())
        for key in "steps", "episodes", "continuous", "branches", "observations":
            assert info[key] == expected[key], name
        assert info["reward_sum"] == pytest.approx(expected["reward_sum"]) and not info["cut_short"]
        assert demo.steps.reward.sum() == pytest.approx(expected["reward_sum"], 1e-5)
        assert stored.actions.continuous.sum() + stored.actions.discrete.sum() == pytest.approx(
            expected["action_sum"], 1e-5
        )
        sums = expected.get("with_0.30.0_parser", expected)
        for row, key in (0, "first_obs"), (-1, "last_obs"):
            obs = [sensor[row] for sensor in demo.steps.obs]
            if sums is not expected:  # That version keeps the channels last.
                obs[0] = obs[0].transpose(1, 2, 0)
            np.testing.assert_allclose([checksum(sensor) for sensor in obs], sums[key], rtol=1e-5, err_msg=name)


@pytest.mark.slow
@pytest.mark.skipif("DRILLYARD_PEER" not in os.environ, reason="needs an installation of ML-Agents")
def test_ml_agents_reads_what_we_write(tmp_path):
    code = (
        "import sys; from mlagents.trainers.demo_loader import demo_to_buffer;"
        "spec, rows = demo_to_buffer(sys.argv[1], 1);"
        "print([s.shape for s in spec.observation_specs], list(spec.action_spec.discrete_branches),"
        "rows.num_experiences)"
    )
    command = [Path(os.environ["DRILLYARD_PEER"], "bin", "python"), "-c", code, sample(tmp_path / "a.demo", VISUAL)]
    assert subprocess.check_output(command, text=True).strip() == "[(5, 4, 6), (3, 4, 3)] [2] 7"
