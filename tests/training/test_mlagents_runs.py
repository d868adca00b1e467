"""Runs that ML-Agents wrote, taken over by --resume and --initialize-from."""

import json
import re
import shutil
from dataclasses import replace
from itertools import islice
from unittest import mock

import numpy as np
import pytest
import torch
import yaml
from games import RACE, SCENES, Behavior, Sensor, parade, scene, spec_of, train
from peer_runs import copy_run, race_config, race_run, zoo_config, zoo_run
from runs import curve, events
from shapes import random_steps
from zoo import ANIMALS, BEHAVIORS, alone

from drillyard.errors import RunError
from drillyard.inference import OnnxPolicy
from drillyard.nets.normalizer import Normalizer

# run: behavior, vector sizes, continuous actions, branches, step
USERS = {
    "ppo-hybrid-normalized": ("PreyAgent", [77, 6], 2, (1,), 8793417),
    "ppo-lstm-self-play": ("FPSBot", [22], 3, (1,), 359796),
    "sac-discrete": ("CarBehavior", [6], 0, (3,), 6583),
}


def behavior_of(run, **changes):
    name, sizes, continuous, branches, _ = USERS[run]
    fields = {"sensors": [Sensor("", (size,)) for size in sizes], "continuous": continuous, "branches": branches}
    return Behavior(f"{name}?team=0", **fields | changes)


def config_of(folder):
    return {"behaviors": yaml.safe_load((folder / "configuration.yaml").read_text())["behaviors"]}


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def status_of(run):
    return json.loads((run / "run_logs/training_status.json").read_text())


def assert_same_actions(ours, theirs, behavior, *, squashed=False):
    assert ours.read_bytes() != theirs.read_bytes()
    spec, rng = spec_of(behavior), np.random.default_rng(0)
    ours, theirs = (OnnxPolicy(path, spec, deterministic=True) for path in (ours, theirs))
    steps, memory = random_steps(spec, 64, rng), rng.uniform(-1, 1, (64, theirs.memory_size)).astype(np.float32)
    found, expected = ours.act(steps, memory), theirs.act(steps, memory)
    sent = np.tanh(expected.actions.continuous) if squashed else expected.actions.continuous  # ML-Agents omits it.
    np.testing.assert_allclose(found.actions.continuous, sent, atol=2e-4)
    np.testing.assert_array_equal(found.actions.discrete, expected.actions.discrete)
    np.testing.assert_allclose(found.memory, expected.memory, atol=2e-4)


def take_over(config, behaviors, results, **flags):
    """Plays one episode of 4 steps, too few for an update, with the normalisers held still. Then stops the run."""
    for behavior in config["behaviors"].values():
        behavior |= {"max_steps": 10**9, "summary_freq": 4}

    @scene(*behaviors)
    def one_episode(world):
        yield from (exchange for exchange in islice(parade(behaviors, agents=1).play(world), 6))
        raise KeyboardInterrupt

    with mock.patch.object(Normalizer, "update"):
        return train(one_episode, config, results, **flags).result


@pytest.fixture
def user_run(unity_files, tmp_path):
    return lambda name: copy_run(unity_files / "models/runs" / name, tmp_path)


@pytest.mark.parametrize("name", USERS)
def test_a_users_run_resumes_at_its_step_and_acts_as_its_own_model(name, user_run, tmp_path, caplog):
    run, (behavior, *_, step) = user_run(name), USERS[name]
    before = files_in(run)
    result = take_over(config_of(run), [behavior_of(name)], tmp_path, resume=True).behaviors[behavior]
    assert result.steps == step + 4
    assert files_in(run / "mlagents-originals") == before
    assert "afresh" not in caplog.text
    assert_same_actions(result.model, run / "mlagents-originals" / f"{behavior}.onnx", behavior_of(name))


@pytest.mark.parametrize("name", USERS)
def test_a_users_run_starts_another_and_is_left_alone(name, user_run, tmp_path):
    run, behavior = user_run(name), USERS[name][0]
    before = files_in(run)
    result = take_over(config_of(run), [behavior_of(name)], tmp_path, run_id="new", initialize_from="run")
    assert result.behaviors[behavior].steps == 4
    assert files_in(run) == before
    assert_same_actions(result.behaviors[behavior].model, run / f"{behavior}.onnx", behavior_of(name))


@pytest.mark.parametrize("name", USERS)
def test_a_users_run_goes_on_learning_and_resumes_again(name, user_run, tmp_path):
    run, (behavior, *_, step) = user_run(name), USERS[name]
    before, config = files_in(run), config_of(run)
    config["behaviors"][behavior]["hyperparameters"] |= {"batch_size": 32, "buffer_size": 64}
    for more in 100, 200:
        config["behaviors"][behavior] |= {"max_steps": step + more, "summary_freq": 20}
        trained = train(parade([behavior_of(name)]), config, tmp_path, resume=True)
        assert step + more < trained.result.behaviors[behavior].steps < step + more + 50
        last, loss = curve(run / behavior, "Losses/Value Loss").popitem()
        assert last > step + more - 60 and np.isfinite(loss)
    assert [files_in(kept) for kept in run.glob("mlagents-originals*")] == [before]


def test_the_rating_and_the_lesson_are_taken_over(user_run, tmp_path):
    run = user_run("ppo-lstm-self-play")
    (run / "run_logs/training_status.json").write_text(json.dumps(status_of(run) | {"size": {"lesson_num": 1}}))
    lessons = [{"value": value, "completion_criteria": {"behavior": "FPSBot", "threshold": 99}} for value in (5, 6, 7)]
    config = config_of(run) | {"environment_parameters": {"size": {"curriculum": lessons}}}
    take_over(config, [behavior_of("ppo-lstm-self-play")], tmp_path, resume=True)
    assert status_of(run)["FPSBot"]["elo"] == 1965.7083711710575
    assert status_of(run)["size"] == {"lesson_num": 1}


def test_what_mlagents_writes_into_the_run_later_is_kept_too(user_run, tmp_path):
    name, run = "sac-discrete", user_run("sac-discrete")
    before, config = files_in(run), config_of(run)
    take_over(config, [behavior_of(name)], tmp_path, resume=True)
    shutil.copytree(run / "mlagents-originals", run, dirs_exist_ok=True)
    (run / "CarBehavior.onnx").write_bytes(b"a later model")
    take_over(config, [behavior_of(name)], tmp_path, resume=True)
    assert files_in(run / "mlagents-originals") == before
    assert (run / "mlagents-originals-2/CarBehavior.onnx").read_bytes() == b"a later model"


@pytest.mark.parametrize("flags", [{"resume": True}, {"run_id": "new", "initialize_from": "run"}], ids=str)
@pytest.mark.parametrize(
    ("game", "network", "complaint"),
    [
        ({"sensors": [Sensor("", (6,)), Sensor("", (1,))]}, {}, r"\[128, 6\] there and \[128, 7\] here.*their names"),
        ({}, {"hidden_units": 64}, r"\[128\] there and \[64\] here"),
        ({}, {"num_layers": 1}, "absent here"),
        ({}, {"normalize": True}, "normalizer.* absent there"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_refused(game, network, complaint, flags, user_run, tmp_path):
    run = user_run("sac-discrete")
    before, config = files_in(run), config_of(run)
    config["behaviors"]["CarBehavior"]["network_settings"] |= network
    with pytest.raises(RunError, match=complaint):
        take_over(config, [behavior_of("sac-discrete", **game)], tmp_path, **flags)
    assert files_in(run) == before


@pytest.mark.parametrize(
    ("name", "sizes", "actions"),
    [("sac-discrete", [8], {"continuous": 1}), ("ppo-hybrid-normalized", [80, 7], {"branches": (2, 3)})],
)
def test_a_changed_game_cannot_resume_but_starts_with_the_same_actions(name, sizes, actions, user_run, tmp_path):
    run, changed = user_run(name), behavior_of(name, sensors=[Sensor("", (size,)) for size in sizes], **actions)
    with pytest.raises(RunError, match="--initialize-from"):
        take_over(config_of(run), [changed], tmp_path, resume=True)
    (result,) = take_over(config_of(run), [changed], tmp_path, run_id="new", initialize_from="run").behaviors.values()
    old, new, rng = spec_of(behavior_of(name)), spec_of(changed), np.random.default_rng(0)
    steps, memory = random_steps(new, 64, rng), np.zeros((64, 0), np.float32)
    obs = tuple(sensor[:, :size] for sensor, size in zip(steps.obs, USERS[name][1], strict=True))
    before = replace(steps, obs=obs, allowed=steps.allowed[:, : old.action_spec.mask_size])
    expected = OnnxPolicy(run / result.model.name, old, deterministic=True).act(before, memory).actions
    found = OnnxPolicy(result.model, new, deterministic=True).act(steps, memory).actions
    if name == "sac-discrete":
        np.testing.assert_array_equal(found.discrete, expected.discrete)
    else:
        np.testing.assert_allclose(found.continuous, expected.continuous, atol=2e-4)


def test_a_critic_that_now_shares_the_actors_body_does_not_overwrite_it(user_run, tmp_path):
    name, run = "ppo-hybrid-normalized", user_run("ppo-hybrid-normalized")
    config = config_of(run)
    config["behaviors"]["PreyAgent"]["hyperparameters"]["shared_critic"] = True
    result = take_over(config, [behavior_of(name)], tmp_path, run_id="new", initialize_from="run")
    assert_same_actions(result.behaviors["PreyAgent"].model, run / "PreyAgent.onnx", behavior_of(name))


def test_a_checkpoint_of_another_layout_is_refused(user_run, tmp_path):
    run = user_run("sac-discrete")
    state = torch.load(run / "CarBehavior/checkpoint.pt", map_location="cpu", weights_only=True)
    torch.save(state | {"Optimizer:q_network": [1]}, run / "CarBehavior/checkpoint.pt")
    with pytest.raises(RunError, match="not laid out"):
        take_over(config_of(run), [behavior_of("sac-discrete")], tmp_path, resume=True)


@pytest.mark.slow
@pytest.mark.parametrize("case", sorted(path.stem for path in (RACE / "configs").glob("*.yaml")))
def test_the_peers_run_of_a_race_case_resumes_and_acts_as_its_own_model(case, tmp_path):
    theirs, behaviors = race_run(case), SCENES[case.split("-")[0]].behaviors
    run = copy_run(theirs, tmp_path)
    ((name, result),) = take_over(race_config(case, 0), behaviors, tmp_path, resume=True).behaviors.items()
    assert result.steps == status_of(theirs)[name]["final_checkpoint"]["steps"] + 4
    assert status_of(run)[name].get("elo") == pytest.approx(status_of(theirs)[name].get("elo"), abs=1e-9)
    assert_same_actions(result.model, theirs / f"{name}.onnx", behaviors[0], squashed=case.endswith("sac"))


def zoo_copy(name, tmp_path):
    run = copy_run(zoo_run(), tmp_path, ignore=lambda *_: ANIMALS.keys() - {name})
    return run, zoo_config(tmp_path, 700, 1e-10, [name])


@pytest.mark.slow
@pytest.mark.parametrize("name", ANIMALS)
def test_every_kind_of_network_that_the_peer_saves_acts_as_its_own_model(name, tmp_path, caplog):
    run, config = zoo_copy(name, tmp_path)
    model = take_over(config, [BEHAVIORS[name]], tmp_path, resume=True).behaviors[name].model
    assert "afresh" not in caplog.text
    assert status_of(run)["level"] == {"lesson_num": 1}
    assert_same_actions(model, zoo_run() / f"{name}.onnx", BEHAVIORS[name], squashed=name.startswith("sac"))


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name, animal in ANIMALS.items() if "normalize" not in animal[2]])
def test_imported_critics_and_reward_modules_give_the_figures_that_the_peer_logged(name, tmp_path):
    """With the weights frozen and every episode alike, these are the same in every update."""
    _, config = zoo_copy(name, tmp_path)
    ours = train(alone(name), config, tmp_path, resume=True).curves[name]
    theirs = events(zoo_run() / name)
    steady = r"Policy/\w+ (Reward|(Value|Baseline) Estimate)|Losses/(Value|Baseline) Loss"
    tags = [tag for tag in theirs.Tags()["scalars"] if re.fullmatch(steady, tag)]
    tags = ["Policy/Extrinsic Value", "Policy/Extrinsic Reward"] if name.startswith("sac") else tags
    assert len(tags) >= 2
    for tag in tags:
        tolerance = 0.05 if name.startswith("sac") else 1e-4  # SAC's figures come from random batches.
        assert ours[tag][-1] == pytest.approx(theirs.Scalars(tag)[-1].value, rel=tolerance), tag


@pytest.mark.slow
def test_a_reward_module_of_another_shape_starts_afresh_and_the_run_resumes(tmp_path, caplog):
    run, config = zoo_copy("signals", tmp_path)
    signals = config["behaviors"]["signals"]["reward_signals"]
    signals["gail"]["use_actions"] = False
    del signals["rnd"]
    take_over(config, [BEHAVIORS["signals"]], tmp_path, resume=True)
    assert [record.args[0] for record in caplog.records if "afresh" in record.msg] == ["gail"]
    ours, theirs = (torch.load(path / "signals/checkpoint.pt", weights_only=True) for path in (run, zoo_run()))
    heads = [f"value_heads.value_heads.{signal}.bias" for signal in ("extrinsic", "curiosity", "gail")]
    assert ours["learner"]["critic.head.bias"].tolist() == [theirs["Optimizer:critic"][key].item() for key in heads]
