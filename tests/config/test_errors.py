import ntpath
import posixpath

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from drillyard.config import load_settings
from drillyard.errors import ConfigError
from drillyard.names import folder_name


def lesson(criteria):
    return f"""behaviors: {{Walker: {{}}}}
environment_parameters:
  wall:
    curriculum:
      - {{name: a, value: 1, completion_criteria: {criteria}}}
      - {{name: b, value: 2}}"""


def test_all_errors_come_at_once_in_order_with_file_line_and_key(refusal):
    message = refusal("""behaviors:
  A:
    max_step: 5
    network_settings:
      normalize: flase
    reward_signals:
      extrinsic: {gamma: 9.9}
    summary_freq: 0
    hyperparameters:
      buffer_size: 100
    time_horizon: 1
    time_horizon: 2
""")
    assert message.splitlines()[1:] == [
        "  c.yaml:3: behaviors.A.max_step is not a setting here. Did you mean 'max_steps'?",
        "  c.yaml:5: behaviors.A.network_settings.normalize must be true or false, but is 'flase'.",
        "  c.yaml:7: behaviors.A.reward_signals.extrinsic.gamma must be at most 1, but is '9.9'.",
        "  c.yaml:8: behaviors.A.summary_freq must be at least 1, but is '0'.",
        "  c.yaml:10: behaviors.A.hyperparameters.batch_size (1024) is more than buffer_size (100), so no batch would "
        "ever fill. Lower the one or raise the other.",
        "  c.yaml:12: time_horizon is set twice, on line 11 and line 12. Keep one.",
    ]


def test_an_inherited_error_is_reported_once_where_it_was_typed(refusal):
    message = refusal("behaviors: {A: {}, B: {}}\ndefault_settings:\n  time_horizon: x")
    assert message == "c.yaml:3: default_settings.time_horizon must be a number, but is 'x'."


def test_a_misread_value_causes_no_second_error(refusal):
    assert "\n" not in refusal("behaviors: {A: {hyperparameters: {batch_size: x, buffer_size: 100}}}")


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ("max_steps: 500.000", "with no point"),
        ("max_steps: '500,000'", "no comma"),
        ("max_steps: 1e999999999", "finite"),
        ("max_steps: ", "has no value"),
        ("max_steps: 5000", "end before its first update"),
        ("time_horizon: 1.5", "whole number"),
        ("time_horizon: true", "must be a number"),
        ("trainer_type: PPO", "Did you mean 'ppo'"),
        ("batch_size: 64", "belongs under hyperparameters"),
        ("hyperparameters: {tau: 0.1}", "with trainer_type sac"),
        ("hyperparameters: {learning_rate: 0}", "more than 0"),
        ("hyperparameters: {learning_rate: 3e4}", "at most 1"),
        ("hyperparameters: {beta: .nan}", "must be a number"),
        ("hyperparameters: 5", "must be a section"),
        ("trainer_type: sac, hyperparameters: {buffer_init_steps: 1e6}", "less than buffer_init_steps"),
        ("trainer_type: poca, network_settings: {hidden_units: 30}", "multiple of 4"),
        ("network_settings: {memory: {memory_size: 7}}", "multiple of 2"),
        ("network_settings: {memory: {sequence_length: 2000}}", "more than batch_size"),
        ("reward_signals: {}", "lists no signal"),
        ("reward_signals: {extrinsic: {strength: 0}}", "nothing to learn from"),
        ("reward_signals: {gail: {}}", "gail.demo_path is required"),
        ('behavioral_cloning: {demo_path: "C:\\temp\\a.demo"}', "single quotes"),
        ('behavioral_cloning: {demo_path: "C:\\Users"}', "single quotes"),
        ("even_checkpoints: true, keep_checkpoints: 0", "needs keep_checkpoints"),
        ("self_play: {opponents: a.onnx}", "must be a list"),
        ("self_play: true", "must be a section"),
    ],
)
def test_a_wrong_behavior_is_refused_with_its_line(refusal, entry, cause):
    message = refusal(f"behaviors:\n  A: {{{entry}}}")
    assert message.startswith("c.yaml:2: ") and cause in message and "\n" not in message


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        ("- a", "does not hold 'key: value' lines"),
        ("behaviors:\n\tA: {}", "c.yaml:2: this is not valid YAML.*tabs"),
        ("behaviors:\n\xa0\xa0A: {}", "c.yaml:2: .*invisible character"),
        ("default_settings:\n  max_steps:\xa0500000", "plain space after the colon"),
        ("default_settings:\n  max_steps:500000", "plain space after the colon"),
        ("debug: true\n# caf\xe9".encode("cp1252"), "c.yaml:2: .*Save the file as UTF-8"),
        ("debug: true\n---\ndebug: false", "c.yaml:3: .*second YAML document"),
        ("debug: !!python/object/apply:os.getcwd []", "tag .* is not supported"),
        ("a: &a [*a]", "refers to no finished"),
        ("behaviors: {'A?team=0': {}}", "Leave out"),
        ("env_settings: {num_envs: 2}", "the Editor is one player"),
        ("env_settings: {num_envs: 2, env_path: a, base_port: 65535}", "no room"),
        ("environment_parameters: {größe: 1}", "c.yaml:1: .*größe needs a name in ASCII"),
        ("environment_parameters: {a: big}", "must be a number"),
        ("environment_parameters: {a: {sampler_type: unifrom, sampler_parameters: {}}}", "Did you mean 'uniform'"),
        ("environment_parameters: {a: {sampler_type: uniform, sampler_parameters: {min_value: 2}}}", "more than max"),
        ("environment_parameters: {a: {curriculum: []}}", "list of lessons"),
        (lesson("null"), "c.yaml:5: .*required in every lesson but the last"),
        (lesson("{behavior: Walker, measure: progress, threshold: 2}"), "from 0 to 1"),
        (lesson("{behavior: Walker, measure: elo}"), "needs self_play"),
        (lesson("{behavior: Walker, measure: progres}"), "Did you mean 'progress'"),
        (lesson("{behavior: Walker, measure: Reward}"), "Did you mean 'reward'"),
        (lesson("{behavior: Walker, measure: eol}"), "Did you mean 'elo'"),
        pytest.param("#" * (2**20 + 1), "limit of 1 MiB", id="size"),
        pytest.param(
            f"default_settings: {{init_path: {'a' * 9999}}}\nbehaviors:\n" + "".join(f"  b{i}:\n" for i in range(200)),
            "once its defaults are written out",
            id="inheritance",
        ),
        pytest.param("a: " + "[" * 200, "32 levels", id="nesting"),
        pytest.param(
            "a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [*a{i}]\n" for i in range(99)), "32 levels", id="chain"
        ),
        pytest.param(
            "a0: &a0 x\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i}, ' * 9}]\n" for i in range(20)), "20,000", id="bomb"
        ),
    ],
)
def test_a_wrong_file_is_refused(load, content, cause):
    with pytest.raises(ConfigError, match=cause):
        load(content)


@pytest.mark.parametrize(
    ("content", "warning"),
    [
        ("behaviors: {A: {network_settings: {hiden_units: 1}}}", "is ignored. Did you mean 'hidden_units'?"),
        ("behaviors: {A: {network_settings: {memory_size: 8}}}", "belongs under network_settings.memory"),
        ("behaviors: {A: {self_play: {windw: 1}}}", "Did you mean 'window'?"),
        ("behaviors: {A: {self_play: }}", "so it is off"),
        ("behaviors: {A: {framework: pytorch}}", "framework is ignored"),
        ("behaviors: {A: {max_steps: 100}}", "before its first update"),
        ("behaviors: {A: {max_steps: 5000, init_path: a.pt}}", "before its first update"),
        (lesson("{behavior: Waker}"), "would never end. Did you mean 'Walker'?"),
        (lesson("{behavior: Walker, measure: score}"), "must record a statistic"),
    ],
)
def test_what_may_be_meant_gets_one_warning(load, caplog, content, warning):
    load(content)
    (message,) = caplog.messages
    assert message.startswith("c.yaml:") and warning in message


def test_a_statistic_with_a_slash_is_a_measure(load, caplog):
    settings = load(lesson("{behavior: Walker, measure: Game/Reward}"))
    assert settings.environment_parameters["wall"].curriculum[0].completion_criteria.measure == "Game/Reward"
    assert not caplog.messages


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (
            "default: {trainer: ppo, beta: 0.1, use_recurrent: false, memory_size: 8, max_steps: 5.0e4}\n"
            "A: {trainer: sac, use_recurrent: true}",
            "default_settings: {hyperparameters: {beta: 0.1}, max_steps: 50000}\n"
            "behaviors: {A: {trainer_type: sac, network_settings: {memory: {memory_size: 8}}}}",
        ),
        ("behaviors: {A: {trainer: ppo, hidden_units: 8}}", "behaviors: {A: {network_settings: {hidden_units: 8}}}"),
        (
            "behaviors: {Walker: {}}\n"
            "curriculum: {Walker: {measure: reward, thresholds: [3], parameters: {wall: [1, 2]}}}",
            lesson("{behavior: Walker, threshold: 3, min_lesson_length: 1, signal_smoothing: false}")
            .replace("name: a", "name: Lesson0")
            .replace("name: b", "name: Lesson1"),
        ),
        (
            "parameter_randomization: {resampling-interval: 5, mass: {sampler-type: gaussian, mean: 3}}",
            "environment_parameters: {mass: {sampler_type: gaussian, sampler_parameters: {mean: 3}}}",
        ),
        (
            "environment_parameters: {wall: {curriculum: [{Low: {value: 1}}]}}",
            "environment_parameters: {wall: {curriculum: [{name: Low, value: 1}]}}",
        ),
    ],
)
def test_an_old_format_is_refused_with_a_new_form_that_works(load, refusal, old, new):
    message, shown = refusal(old).split("\n\n", 1)
    assert "before ML-Agents 1.0" in message
    assert load(shown) == load(new)


@pytest.mark.parametrize("key", ["run_id", "initialize_from"])
@pytest.mark.parametrize(
    "name", ["..", "a/../..", "..\\a", "/a", "\\a", "C:a", "C:\\a", "\\\\host\\a", ".", "a/.. ", "nul", "a/COM1.x", ""]
)
def test_a_run_id_cannot_leave_the_results_folder(key, name):
    with pytest.raises(ConfigError, match=key):
        load_settings({"checkpoint_settings": {key: name}})


def test_a_run_id_may_be_nested():
    assert load_settings({"checkpoint_settings": {"run_id": "a\\b/c/"}}).checkpoint_settings.run_id == "a/b/c"


def test_ordinary_behavior_names_are_their_own_folders():
    names = ["3DBall", "My Behavior", "Läufer", "走る", "v1.2"]
    assert [folder_name(name) for name in names] == names
    assert folder_name("a/b") == "a_b~c14cddc033f6"


@given(st.text("./\\: aN?~\0\ud800") | st.text())
@example("NUL.txt")
@example("run_logs")
@example("走" * 200)
def test_any_behavior_name_gives_one_safe_distinct_file_name(name):
    folder = folder_name(name)
    for system in ntpath, posixpath:
        assert system.split(system.normpath(system.join("results", folder))) == ("results", folder)
    assert folder == folder.rstrip(". ") and not set(folder) & set('<>:"|?*\0') and len(folder.encode()) <= 120
    assert folder.split(".")[0].upper() not in ("NUL", "RUN_LOGS")
    assert folder != folder_name(name + "?") and (folder == name or folder_name(folder) != folder)
