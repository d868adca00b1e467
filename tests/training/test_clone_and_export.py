"""`drillyard clone` and `drillyard export`."""

import json
from itertools import cycle
from pathlib import Path

import numpy as np
import pytest
import torch
from games import Behavior, Rows, Sensor, parade, record, scene, score, train, vector
from tasks import mimic, mimic_expert, recall

from drillyard.cli import main

PAID = mimic(paid=True)
SETTINGS = {"trainer_type": "ppo", "hyperparameters": {"batch_size": 64, "buffer_size": 256}, "max_steps": 600}
SETTINGS |= {"network_settings": {"hidden_units": 32, "normalize": True}, "checkpoint_interval": 300}


@pytest.fixture(autouse=True)
def in_a_folder_with_a_demonstration(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    record(PAID, "expert.demo", mimic_expert, exchanges=180)  # 20 episodes of 8 steps


def config(sections=(), **settings):
    Path("config.yaml").write_text(json.dumps({"behaviors": {"Task": SETTINGS | settings}, **dict(sections)}))
    return "config.yaml"


@pytest.fixture
def clone(capsys):
    def run(*words, epochs=150):
        assert main(["clone", "--json", "--seed=0", f"--epochs={epochs}", "--learning-rate=0.01", *words]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def weights(run="clone"):
    return torch.load(f"results/{run}/Task/checkpoint.pt", weights_only=True)["learner"]


@pytest.mark.parametrize("algorithm", ["ppo", "sac"])
def test_a_clone_acts_as_the_expert_and_is_graded_on_episodes_that_it_has_not_seen(algorithm, clone):
    result = clone("expert.demo", config(trainer_type=algorithm), "--learning-rate=0.001", epochs=2000)
    assert result["held_out"] == {"episodes": 2, "steps": 16, "accuracy": 1, "mean_error": pytest.approx(0, abs=0.03)}
    assert (result["training"]["steps"], weights()["actor.normalizer.scales.0.count"][0]) == (144, 145)
    assert Path(result["model"]) == Path("results/clone/Task.onnx").absolute()
    assert score(PAID, result["model"], exchanges=20, deterministic=False) > 0.98


def test_held_out_episodes_expose_a_model_that_has_only_memorised(clone):
    @scene(Behavior("Task?team=0", [vector(30)], 0, (4,)))
    def noise(world):
        for age in cycle(range(5)):
            yield {"Task?team=0": [Rows(np.arange(1), [world.rng.normal(size=(1, 30))], 0, age == 4)]}

    result = clone(record(noise, "noise.demo", exchanges=200), "--holdout=0.5", epochs=50)
    assert result["training"]["accuracy"] > 0.95
    assert result["held_out"]["accuracy"] < 0.45
    assert result["held_out"]["mean_error"] is None


def test_a_recurrent_clone_learns_what_must_be_remembered(clone):
    cues = []

    def expert(obs):
        cues.append(obs[:, :1] if obs[:, 0].any() or not len(obs) else cues[-1])
        return np.zeros((len(obs), 0)), (cues[-1] > 0) & (obs[:, 1:] > 0)

    network = {"hidden_units": 16, "memory": {"sequence_length": 4, "memory_size": 16}}
    result = clone(record(recall, "recall.demo", expert, 160), config(network_settings=network), epochs=40)
    assert result["held_out"]["accuracy"] == score(recall, result["model"], exchanges=20) == 1


def test_training_starts_from_a_clone_made_with_the_same_file(clone):
    """Whose way of starting, and whose missing demonstration, do not concern the clone."""
    start = {"checkpoint_settings": {"run_id": "main", "initialize_from": "clone"}}
    clone("expert.demo", config(start, reward_signals={"gail": {"demo_path": "absent.demo"}}))
    trained = train(PAID, config(start, summary_freq=200), "results")
    assert trained.curves["Task"]["Environment/Cumulative Reward"][0] > 0.98


def test_training_with_auto_starts_from_a_clone_made_with_no_file(clone):
    clone("expert.demo")
    settings = {"default_settings": {"trainer_type": "auto", "max_steps": 300, "summary_freq": 200}}
    trained = train(PAID, settings, "results", initialize_from="clone")
    assert trained.curves["Task"]["Environment/Cumulative Reward"][0] > 0.9


def test_it_prints_its_grades_and_replaces_a_run_only_by_force(capsys):
    words = ["clone", "expert.demo", "--epochs=1"]
    assert main(words) == 0
    assert "Held out 2 episodes, 16 steps. Choices that agree: " in capsys.readouterr().out
    assert main(words) == 1
    assert "There is already a run" in capsys.readouterr().err
    assert main([*words, "--force"]) == 0


def test_a_single_episode_is_learned_whole(clone, caplog):
    result = clone(record(PAID, "one.demo", mimic_expert, exchanges=6), "--behavior=Other", epochs=1)
    assert (result["training"]["steps"], result["held_out"], Path(result["model"]).name) == (5, None, "Other.onnx")
    assert "only one episode" in caplog.text


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["absent.demo"], "Cannot read the demonstration absent.demo"),
        (["expert.demo", "--holdout=1"], "--holdout must be"),
        (["expert.demo", "--epochs=0"], "--epochs must be"),
        (["expert.demo", "--learning-rate=nan"], "--learning-rate must be"),
        (["expert.demo", "config.yaml", "--behavior=Tusk"], "no behavior 'Tusk'; it lists ['Task']"),
        (["image.demo"], "--float-image-order"),
        (["."], "does not fit"),
    ],
)
def test_bad_input_is_refused_by_name(words, complaint, capsys):
    config()
    record(parade([Behavior("Task?team=0", [Sensor("camera", (2, 20, 20))], 1)]), "image.demo")
    assert main(["clone", *words]) == 1
    assert complaint in capsys.readouterr().err
    assert not list(Path().glob("results/*/*.onnx"))


@pytest.mark.parametrize(
    "name", ["discrete-rays", "continuous-stacked", "discrete-buffer-sensor", "visual-channels-last"]
)
def test_unitys_recordings_are_cloned(name, unity_files, clone):
    assert Path(clone(str(unity_files / "demos" / f"{name}.demo"), epochs=1)["model"]).is_file()


@pytest.mark.parametrize("algorithm", ["ppo", "sac"])
def test_an_export_is_the_model_that_training_wrote(algorithm, capsys):
    hyperparameters = {"batch_size": 64, "steps_per_update": 100} if algorithm == "sac" else SETTINGS["hyperparameters"]
    model = train(PAID, config(trainer_type=algorithm, hyperparameters=hyperparameters), "results").model("Task")
    expected, earlier = model.read_bytes(), min(Path("results/run/Task").glob("*.onnx"))
    for words, path in [
        (["results/run"], model),
        (["results/run/Task"], model),
        (["results/run", "--output", "Assets/Brain.onnx"], Path("Assets/Brain.onnx")),
        (["results/run/Task/checkpoint.pt", "--output", "Assets"], Path("Assets/Task-768.onnx")),
    ]:
        path.unlink(missing_ok=True)
        assert main(["export", *words]) == 0
        assert path.read_bytes() == expected
    assert "from step 768." in capsys.readouterr().out
    assert main(["export", str(earlier.with_suffix(".pt")), "--output", "early.onnx"]) == 0
    assert Path("early.onnx").read_bytes() == earlier.read_bytes() != expected


def test_each_behavior_of_a_run_is_exported(capsys):
    behaviors = [Behavior(f"{name}?team=0", [vector(2)], 1) for name in "AB"]
    train(parade(behaviors), {"default_settings": SETTINGS | {"max_steps": 300}}, "results")
    assert main(["export", "results/run", "--output", "one.onnx"]) == 1
    assert "several behaviors: A, B" in capsys.readouterr().err
    assert main(["export", "results/run", "--output", "models"]) == 0
    assert sorted(path.name for path in Path("models").iterdir()) == ["A.onnx", "B.onnx"]


@pytest.mark.parametrize(
    ("source", "complaint"),
    [
        ("results/clon", "Did you mean 'clone'?"),
        ("results/clone/run_logs", "holds no checkpoint"),
        ("expert.demo", "is not a checkpoint"),
        ("edited.pt", "does not match its own description"),
        ("theirs.pt", "is ML-Agents'"),
    ],
)
def test_what_cannot_be_exported_is_refused_by_name(source, complaint, clone, capsys):
    clone("expert.demo", epochs=1)
    state = torch.load("results/clone/Task/checkpoint.pt", weights_only=True)
    torch.save(state | {"network_settings": {"hidden_units": 3}}, "edited.pt")
    torch.save({"Policy": {}}, "theirs.pt")
    assert main(["export", source]) == 1
    assert complaint in capsys.readouterr().err
