import copy
import subprocess
import sys

import pytest

from drillyard import cli
from drillyard.config import dump_settings, load_settings

FILE = """
behaviors:
  Walker: &walker
    max_steps: 100000
    hyperparameters: {beta: 0.1}
  Walker.v2 fast: *walker
environment_parameters:
  wall.height:
    curriculum:
      - {value: 1, completion_criteria: {behavior: Walker, threshold: 5}}
      - {value: 2}
"""


def setting(*words):
    return {"set": list(words)}


def test_names_may_hold_dots_and_spaces_and_an_alias_is_not_changed_with_them(load):
    behaviors = load(FILE, setting("behaviors.Walker.v2 fast.hyperparameters.beta=3e-4")).behaviors
    assert {name: entry.hyperparameters.beta for name, entry in behaviors.items()} == {
        "Walker": 0.1,
        "Walker.v2 fast": 3e-4,
    }


def test_a_behaviors_key_alone_changes_every_behavior_and_the_last_word_wins(load):
    settings = load(FILE, setting("max_steps=2e4", "behaviors.Walker.max_steps=3e4"))
    assert [entry.max_steps for entry in settings.behaviors.values()] == [30_000, 20_000]


@pytest.mark.parametrize("index", [".0", "[0]"])
def test_a_lesson_is_reached_by_its_index(load, index):
    key = f"environment_parameters.wall.height.curriculum{index}.completion_criteria.threshold"
    lessons = load(FILE, setting(f"{key}=7")).environment_parameters["wall.height"].curriculum
    assert (lessons[0].completion_criteria.threshold, lessons[1].value.value) == (7, 2)


def test_values_are_yaml(load):
    words = "network_settings.memory={memory_size: 8}", "self_play={}", "env_settings.env_args=[-a, x=1]"
    settings = load(FILE, setting(*words, "behaviors.Walker.self_play=null", r"checkpoint_settings.results_dir=C:\a b"))
    walker, other = settings.behaviors.values()
    assert (walker.network_settings.memory.memory_size, walker.self_play, other.self_play.window) == (8, None, 10)
    assert settings.env_settings.env_args == ("-a", "x=1")
    assert settings.checkpoint_settings.results_dir == r"C:\a b"


def test_adding_a_signal_keeps_the_games_reward(load):
    signals = load(FILE, setting("reward_signals.rnd.strength=0.1")).behavior("Walker").reward_signals
    assert list(signals.active()) == ["extrinsic", "rnd"]


def test_with_no_file_the_trainer_is_still_auto():
    settings = load_settings(None, setting("max_steps=5e4", "behaviors.My.Agent.time_horizon=9"))
    agent = settings.behavior("My.Agent")
    assert (agent.trainer_type, agent.max_steps, agent.time_horizon) == ("auto", 50_000, 9)


def test_python_gives_values_by_key_and_keeps_its_mapping():
    config = {"behaviors": {"A": {"hyperparameters": {"beta": 0.1}}}}
    before = copy.deepcopy(config)
    assert load_settings(config, {"set": {"hyperparameters.beta": 0.5}}).behavior("A").hyperparameters.beta == 0.5
    assert config == before


@pytest.mark.parametrize(
    ("word", "complaint"),
    [
        ("hyperparameters.lerning_rate=1", "Did you mean 'learning_rate'"),
        ("network_settings.hiden_units=8", "Did you mean 'hidden_units'"),  # A file would only get a warning.
        ("network_settings={hiden_units: 8}", "Did you mean 'hidden_units'"),
        ("behaviors.Wlaker.max_steps=9", "Did you mean 'Walker'"),
        ("behaviours.Walker.max_steps=9", "Did you mean 'behaviors'"),
        ("beta=1", "It belongs under hyperparameters"),
        ("max_steps=lots", "max_steps must be a number, but is 'lots'"),
        ("max_steps=", "has no value"),
        ("max_steps", "write KEY=VALUE"),
        ("=1", "names with dots between"),
        ("self_play={window: 3", "not valid YAML"),
        ("self_play=!!python/object:os.system {}", "is not supported"),
        ("environment_parameters.wall.height.curriculum.2.value=3", "list of 2, which starts at 0"),
    ],
)
def test_a_bad_override_names_the_flag(refusal, word, complaint):
    message = refusal(FILE, setting(word))
    assert "--set" in message
    assert complaint in message


def test_a_default_that_a_behavior_overrules_gets_a_warning(load, caplog):
    load(FILE, setting("default_settings.max_steps=5e4"))
    assert "does not reach 'Walker'" in caplog.text


def test_check_prints_the_result_and_a_keys_own_flag_wins(load, capfd):
    load(FILE)
    assert cli.main(["check", "c.yaml", "--seed", "4", "--set", "env_settings.seed=5", "--set", "time_horizon=7"]) == 0
    settings = load(capfd.readouterr().out)
    assert (settings.env_settings.seed, settings.behavior("Walker").time_horizon) == (4, 7)


def test_additions_are_written_only_when_used(load):
    keys = "early_stopping", "encoders", "learner", "value_output", "stats_writers", "max_minutes"
    assert not any(key in dump_settings(load(FILE)) for key in keys)
    used = load(
        FILE, setting("early_stopping.plateau_steps=9", "value_output=yes", "checkpoint_settings.max_minutes=2")
    )
    assert load(dump_settings(used)) == used


def test_check_looks_for_no_plug_in_unless_one_is_named(load):
    load(FILE)
    code = (
        "import sys; from drillyard import cli; from drillyard.config import plugins; plugins._entry_points = None;"
        "sys.exit(cli.main(['check', 'c.yaml', '--set', 'max_steps=1e5']) or 'torch' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, capture_output=True)
