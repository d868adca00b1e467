import argparse
import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from drillyard.cli import main
from drillyard.config import add_flags, dump_settings, flag_overrides, load_settings
from drillyard.errors import ConfigError

EVERYTHING = """
default_settings: {max_steps: 1e6, hyperparameters: {learning_rate: 1e-5}}
behaviors:
  'on': {trainer_type: poca, self_play: {save_steps: 7}}
  '007': {trainer_type: sac, reward_signals: {gail: {demo_path: a.demo, encoding_size: 32}}}
environment_parameters:
  mass: 2
  size: {sampler_type: multirangeuniform, sampler_parameters: {intervals: [[1, 2], [3, 4]]}}
  wall:
    curriculum:
      - {name: low, value: 1, completion_criteria: {behavior: 'on', measure: progress, threshold: 0.5}}
      - {name: high, value: {sampler_type: gaussian, sampler_parameters: {mean: 3}}}
checkpoint_settings: {run_id: 1.10}
"""


def flags(*words):
    parser = argparse.ArgumentParser()
    add_flags(parser)
    return flag_overrides(parser.parse_args(words))


def test_a_flag_beats_the_file_and_the_file_beats_the_default(load):
    text = "env_settings: {seed: 3, base_port: 6000}\nengine_settings: {no_graphics: true}"
    settings = load(text, flags("--seed", "0", "--run=x", "--torch-device", "cpu", "--debug"))
    assert (settings.env_settings.seed, settings.env_settings.base_port, settings.env_settings.num_envs) == (0, 6000, 1)
    assert settings.engine_settings.no_graphics and settings.debug
    assert (settings.checkpoint_settings.run_id, settings.torch_settings.device) == ("x", "cpu")


def test_env_args_takes_the_rest_of_the_line():
    env = load_settings(None, flags("--env", "Game", "--env-args", "--seed", "007", "")).env_settings
    assert (env.env_path, env.env_args, env.seed) == ("Game", ("--seed", "007", ""), -1)


def test_a_bad_flag_is_named():
    with pytest.raises(ConfigError, match=r"^--num-envs: .* must be at least 1"):
        load_settings(None, flags("--num-envs", "0"))


@pytest.mark.parametrize(
    ("file", "words", "expected"),
    [
        ("{resume: true, initialize_from: a}", [], (True, None, False)),
        ("{resume: true}", ["--initialize-from", "a"], (False, "a", False)),
        ("{initialize_from: a}", ["--resume"], (True, None, False)),
        ("{}", ["--resume", "--initialize-from", "a"], (True, None, False)),
        ("{}", ["--load"], (True, None, False)),
        ("{force: true}", ["--resume"], (True, None, False)),
    ],
)
def test_a_run_starts_in_one_way(load, file, words, expected):
    start = load(f"checkpoint_settings: {file}", flags(*words)).checkpoint_settings
    assert (start.resume, start.initialize_from, start.force) == expected


def test_deterministic_reaches_listed_and_unlisted_behaviors(load):
    for settings in load(EVERYTHING, flags("--deterministic")), load_settings(None, flags("--deterministic")):
        assert all(settings.behavior(name).network_settings.deterministic for name in ("on", "other"))


def test_an_unlisted_behavior_is_an_error_unless_there_are_defaults_or_no_file(load):
    assert load_settings().behavior("Any").max_steps == 500000
    assert load("default_settings: {max_steps: 1e5}").behavior("Any").max_steps == 100000
    settings = load("behaviors: {Walker: {max_steps: 2e5}}")
    assert settings.behavior("Walker?team=1").max_steps == 200000
    with pytest.raises(ConfigError, match="Did you mean 'Walker'"):
        settings.behavior("walker")


def test_defaults_need_only_be_able_to_learn_when_a_behavior_takes_them_whole(load):
    settings = load(
        "default_settings: {hyperparameters: {buffer_size: 512}}\nbehaviors: {A: {hyperparameters: {batch_size: 64}}}"
    )
    assert settings.behavior("A").hyperparameters.buffer_size == 512
    with pytest.raises(ConfigError, match=r"'B' takes default_settings.*batch_size"):
        settings.behavior("B")


def test_derived_defaults_follow_the_behavior_rather_than_default_settings(load):
    settings = load("""
default_settings: {hyperparameters: {beta: 0.1, batch_size: 32}, even_checkpoints: true}
behaviors:
  A: {hyperparameters: {learning_rate_schedule: constant, epsilon_schedule: linear}, self_play: {save_steps: 7}}
  B: {trainer_type: sac, hyperparameters: {steps_per_update: 8}, max_steps: 1003}
""")
    a, b = settings.behaviors.values()
    assert (a.hyperparameters.beta_schedule, a.hyperparameters.epsilon_schedule) == ("constant", "linear")
    assert (a.hyperparameters.beta, a.self_play.team_change) == (0.1, 35)
    assert (b.hyperparameters.batch_size, b.hyperparameters.buffer_size) == (32, 50000)
    assert (b.hyperparameters.reward_signal_steps_per_update, b.checkpoint_interval) == (8, 200)


@pytest.mark.parametrize(
    ("defaults", "own", "signals"),
    [
        ("null", "{rnd: {}}", ["rnd"]),
        ("{}", "{rnd: {}}", ["extrinsic", "rnd"]),
        ("{}", "{rnd: {}, extrinsic: null}", ["rnd"]),
        ("{reward_signals: {curiosity: {}}}", "{rnd: {}}", ["curiosity", "rnd"]),
        ("null", "{extrinsic: }", ["extrinsic"]),
        ("null", "", ["extrinsic"]),
    ],
)
def test_which_reward_signals_are_inherited(load, defaults, own, signals):
    settings = load(f"default_settings: {defaults}\nbehaviors:\n  A:\n    reward_signals: {own}")
    assert list(settings.behavior("A").reward_signals.active()) == signals
    assert load(dump_settings(settings)) == settings


def test_encoding_size_counts_only_without_network_settings(load):
    signals = "{curiosity: {encoding_size: 32}, rnd: {encoding_size: 32, network_settings: {num_layers: 1}}}"
    signals = load(f"behaviors: {{A: {{reward_signals: {signals}}}}}").behavior("A").reward_signals
    assert (signals.curiosity.network_settings.hidden_units, signals.rnd.network_settings.hidden_units) == (32, 128)


def test_every_parameter_is_a_curriculum_of_samplers(load):
    mass, size, wall = load(EVERYTHING).environment_parameters.values()
    assert [(lesson.name, lesson.value.value, lesson.value.seed) for lesson in mass.curriculum] == [("mass", 2, -1)]
    assert size.curriculum[0].value.intervals == ((1, 2), (3, 4))
    assert [lesson.value.sampler_type for lesson in wall.curriculum] == ["constant", "gaussian"]


def test_a_dump_loads_as_the_same_settings_and_keeps_its_types_in_yaml_1_1(load):
    settings = load(EVERYTHING)
    text = dump_settings(settings)
    assert load(text) == settings
    content = yaml.safe_load(text)
    assert list(content["behaviors"]) == ["on", "007"] and content["checkpoint_settings"]["run_id"] == "1.10"
    assert content["default_settings"]["hyperparameters"]["learning_rate"] == 1e-5


def test_our_additions_are_dumped_only_when_used(load):
    additions = ["opponents", "float_image_order", "checkpoint_minutes"]
    assert not any(key in dump_settings(load(EVERYTHING)) for key in additions)
    words = flags("--float-image-order", "hwc", "--checkpoint-minutes", "0.5")
    settings = load("behaviors: {A: {self_play: {opponents: [a.onnx]}}}", words)
    assert all(key in dump_settings(settings) for key in additions)
    assert load(dump_settings(settings)) == settings


@pytest.mark.parametrize(
    ("used", "unused"),
    [
        ("{early_stopping: {plateau_steps: 9}}", "{early_stopping: null}"),
        ("{hyperparameters: {target_kl: 0.1}}", "{hyperparameters: {target_kl: null}}"),
        ("{self_play: {opponents: [a.onnx]}}", "{self_play: {opponents: []}}"),
        ("{value_output: true}", "{value_output: false}"),
    ],
)
def test_an_addition_that_one_behavior_turns_off_stays_off_in_a_dump(load, used, unused):
    settings = load(f"default_settings: {used}\nbehaviors: {{A: {unused}}}")
    assert settings.behavior("A") != settings.default_settings
    assert load(dump_settings(settings)) == settings


def test_a_dump_of_default_settings_leaves_auto_its_choices(load):
    settings = load("default_settings: {hyperparameters: {beta: 0.1}}\nbehaviors: {A: {trainer_type: auto}}")
    again = load(dump_settings(settings)).behavior("A")
    assert (again.hyperparameters.model_fields_set, again.network_settings.model_fields_set) == ({"beta"}, set())
    assert "time_horizon" not in again.model_fields_set


def test_schedules_follow_the_learning_rates_under_auto_too(load):
    settings = load("behaviors: {A: {trainer_type: auto, hyperparameters: {learning_rate_schedule: constant}}}")
    hyper = settings.behavior("A").hyperparameters
    assert (hyper.beta_schedule, hyper.epsilon_schedule) == ("constant", "constant")


@pytest.mark.slow
@pytest.mark.skipif("DRILLYARD_PEER" not in os.environ, reason="needs an installation of ML-Agents")
def test_ml_agents_reads_a_dump(load):
    # ML-Agents cannot read any file in which a behavior's algorithm differs from that of default_settings.
    Path("dump.yaml").write_text(dump_settings(load(re.sub("default_settings.*", "", EVERYTHING))))
    command = [Path(os.environ["DRILLYARD_PEER"], "bin", "mlagents-learn"), "dump.yaml", "--resume"]
    # It looks for the run to resume once it has accepted the file, and before it listens for a player.
    assert (
        "Previous data from this run ID was not found" in subprocess.run(command, capture_output=True).stderr.decode()
    )


def test_real_configs_resolve_as_in_ml_agents_or_are_refused_with_their_cause(unity_files):
    causes = {
        "gail-and-cloning": "behavioral_cloning is set twice, on line 36 and line 48",
        "empty-reward-signal": "gamma is not a setting here. It belongs under a reward signal's name",
        "empty-section": "run_id is not a setting here. It belongs under checkpoint_settings",
        "misindented-reward-signal": "strength is not a setting here",
        "misspelt-buffer-init-steps": "Did you mean 'buffer_init_steps'",
        "misspelt-no-graphics": "Did you mean 'no_graphics'",
        "old-format": "old format",
        "old-keys-under-behaviors": "old format",
        "plugin-trainer": "'a2c'",
        "sequence-longer-than-batch": "is more than batch_size",
        "yaml-syntax-error": ":21: this is not valid YAML",
    }
    expected = json.loads((unity_files / "configs/expected.json").read_bytes())
    expected["derived/utf16-crlf.yaml"] = expected["official/ppo/3DBall.yaml"]
    for name, entry in expected.items():
        path = unity_files / "configs" / name
        if path.stem in causes:
            with pytest.raises(ConfigError, match=causes[path.stem]):
                load_settings(path)
        else:
            assert yaml.safe_load(dump_settings(load_settings(path))) == entry["resolved"], name


def test_check_prints_the_resolved_file_without_importing_numpy(load):
    load("behaviors: {Läufer: {}}")
    code = "import sys, drillyard.cli as c; c.main(['check', 'c.yaml', '--seed=4']); sys.exit('numpy' in sys.modules)"
    content = yaml.safe_load(subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stdout)
    assert (content["behaviors"]["Läufer"]["max_steps"], content["env_settings"]["seed"]) == (500000, 4)


def test_check_fails_plainly(tmp_path, capsys):
    assert main(["check", str(tmp_path / "missing.yaml")]) == 1
    assert "Cannot read the configuration file" in capsys.readouterr().err
