import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from players import free_port, race_build

from drillyard.cli import main
from drillyard.demos import demo_info, read_demo
from drillyard.errors import DrillyardError
from drillyard.evaluation import evaluate, record_demo
from drillyard.evaluation.episodes import Scoreboard
from drillyard.evaluation.scores import student_t
from drillyard.steps import Steps

CURRICULUM = """environment_parameters:
  scale:
    curriculum:
      - {name: a, value: 2, completion_criteria: {behavior: Counter}}
      - {name: b, value: 10, completion_criteria: {behavior: Counter}}
      - {name: c, value: 100}
"""


def rows(agent, ended, reward=None, group_reward=None):
    zeros = np.zeros(len(agent), np.float32)
    ended, agent = np.array(ended, bool), np.array(agent, np.int64)
    rewards = [zeros if given is None else np.float32(given) for given in (reward, group_reward)]
    return Steps(agent, (), rewards[0], ended, ended, zeros[:, None], agent, rewards[1])


def make_run(make_model, *behaviors):
    for offset, name in enumerate(behaviors, 1):
        make_model(f"run/{name}.onnx", offset)
        Path("run", name).mkdir()
    return "run"


@pytest.mark.parametrize("seed", range(20))
def test_the_scoreboard_agrees_with_following_each_agent(seed):
    rng = np.random.default_rng(seed)
    board, living, episodes = Scoreboard(25), {}, []
    for _ in range(60):
        n = rng.integers(1, 8)
        steps = rows(rng.integers(6, size=n), rng.random(n) < 0.3, *rng.integers(9, size=(2, n)))
        (numbers,) = board.add([steps])
        # Starts within one exchange are simultaneous, so an id's second row may be taken after others' first.
        repeats = [list(steps.agent[:row]).count(agent) for row, agent in enumerate(steps.agent)]
        for row in np.argsort(repeats, kind="stable"):
            agent = steps.agent[row]
            if agent in living:
                episodes[living[agent]][0] += steps.reward[row] + steps.group_reward[row]
            elif not steps.ended[row]:
                living[agent] = len(episodes)
                episodes.append([0, 0])
            number = living.pop(agent, -1) if steps.ended[row] else living[agent]
            if not steps.ended[row]:
                episodes[number][1] += 1
            assert numbers[row] == (number if number < 25 else -1)
    assert np.stack([board.returns, board.lengths], 1).tolist() == episodes[:25]


def test_teams_share_the_places():
    first, second = Scoreboard(4).add([rows([1, 2, 3, 4], [0] * 4), rows([5, 6, 7, 8], [0] * 4)])
    assert (first.tolist(), second.tolist()) == ([0, 2, -1, -1], [1, 3, -1, -1])


@pytest.mark.parametrize(("freedom", "t"), [(1, 12.706), (2, 4.303), (9, 2.262), (99, 1.984), (10**7, 1.960)])
def test_student_s_t_agrees_with_the_tables(freedom, t):
    assert student_t(freedom) == pytest.approx(t, abs=6e-4)


def test_a_long_episode_counts_although_many_short_ones_end_first(make_model):
    result = evaluate(make_model("a.onnx"), "game.py:uneven", 4)
    # Three episodes earn 1 + 2, and one 1 + ... + 50. Their deviation is 636.
    assert (result.mean_return, result.episodes, result.mean_length) == (321, 4, 14)
    assert result.interval == pytest.approx((321 - 3.1824 * 318, 321 + 3.1824 * 318), abs=0.1)
    assert evaluate("a.onnx", "game.py:uneven", 1).interval is None


def test_a_seed_repeats_the_model_s_noise_and_deterministic_removes_it(make_model):
    make_model("a.onnx", noise=1)
    first, again, other = (evaluate("a.onnx", "game.py:uneven", 4, seed=seed).mean_return for seed in (0, 0, 1))
    assert first == again != other
    assert evaluate("a.onnx", "game.py:uneven", 4, deterministic=True).mean_return == 321


def test_a_run_scores_each_behavior_with_its_own_model_even_if_it_comes_late(make_model):
    result = evaluate(make_run(make_model, "Counter", "Other"), "game.py:two", 3)
    assert {name: score.mean_return for name, score in result.behaviors.items()} == {"Counter": 3, "Other": 9}
    assert (result.mean_return, result.episodes) == (6, 6)


def test_a_behavior_that_never_comes_is_left_out_with_a_warning(make_model, caplog):
    result = evaluate(make_run(make_model, "Counter", "Other"), "game.py:uneven", 2, patience=99)
    assert list(result.behaviors) == ["Counter"] and "No agent of Other" in caplog.text


def test_a_run_is_played_in_the_lesson_that_it_reached(make_model):
    make_run(make_model, "Counter")
    Path("run/configuration.yaml").write_text(CURRICULUM)
    with pytest.raises(DrillyardError, match="which lessons"):
        evaluate("run", "game.py:uneven", 1)
    Path("run/run_logs").mkdir()
    Path("run/run_logs/training_status.json").write_text('{"scale": {"lesson_num": 1}}')
    for model in "run", "run/Counter.onnx", make_model("run/Counter/Counter-9.onnx"):
        assert evaluate(model, "game.py:uneven", 1).mean_return == 30


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("run --env game.py:endless --patience 50", "Only 0 of 100 episodes of 'Counter' have ended"),
        ("run --env game.py:two", "has models only for Counter"),
        ("run --env Basic", "has models only for Counter"),
        ("run/Counter.onnx --env Basic", "does not fit the behavior"),
        ("run/Counter --env Basic", "holds no .onnx file"),
        ("nothing --env Basic", "no model or run at nothing"),
        ("run --env Basic --episodes 0", "--episodes must be"),
        ("run --env Basic --num-areas 0", "--num-areas: "),
    ],
)
def test_what_cannot_be_scored_gets_a_message(make_model, capsys, words, cause):
    make_run(make_model, "Counter")
    assert main(["evaluate", *words.split()]) == 1
    assert cause in capsys.readouterr().err


def test_the_game_gets_the_run_s_engine_settings_unless_overridden(make_model):
    make_run(make_model, "Counter")
    Path("run/configuration.yaml").write_text("engine_settings: {time_scale: 7}")
    slower = {"engine_settings": {"time_scale": 2}}
    fast, slow = (evaluate("run", "game.py:timed", 1, overrides=given).mean_return for given in (None, slower))
    assert (fast, slow) == (3 + 7, 3 + 2)  # The second step's share is earned after the ending.


def test_a_unity_model_is_scored_and_recorded_in_a_build(unity_files, tmp_path, capsys):
    game = [str(unity_files / "models/continuous.onnx"), "--env", race_build(), "--episodes=20", "--seed=1"]
    rest = ["--no-graphics", "--base-port", str(free_port()), "--env-args", "--scene", "balance"]
    assert main(["evaluate", *game, "--json", *rest]) == 0
    result = json.loads(capsys.readouterr().out)
    assert main(["demo", "record", *game, "-o", str(tmp_path / "a.demo"), *rest]) == 0
    info = demo_info(tmp_path / "a.demo")
    assert (info["episodes"], info["steps"]) == (20, pytest.approx(20 * (result["mean_length"] + 1)))
    assert info["reward_sum"] == pytest.approx(20 * result["mean_return"], abs=1e-3)


def test_the_command_prints_only_json_and_needs_no_torch(make_model):
    code = "import sys, drillyard.cli; sys.exit(drillyard.cli.main() or 'torch' in sys.modules)"
    words = ["evaluate", make_model("a.onnx"), "--env", "game.py:uneven", "--episodes", "4", "--json"]
    result = json.loads(subprocess.check_output([sys.executable, "-c", code, *words]))
    assert (result["mean_return"], result["episodes"], len(result["interval"])) == (321, 4, 2)


@pytest.mark.parametrize(("model", "answer"), [(["a.onnx"], lambda obs: obs + 1), ([], lambda obs: -obs)])
def test_a_recording_holds_whole_episodes_one_after_another(make_model, model, answer):
    make_model("a.onnx")
    assert main(["demo", "record", *model, "--env", "game.py:uneven", "--episodes", "3", "-o", "a.demo"]) == 0
    demo = read_demo("a.demo")
    assert demo.steps.obs[0].ravel().tolist() == [*range(3), *range(3), *range(51)]
    assert np.flatnonzero(demo.steps.ended).tolist() == [2, 5, 56]
    np.testing.assert_equal(demo.actions.continuous[demo.answered], answer(demo.steps.obs[0][demo.answered]))


def test_a_recording_that_is_cut_short_has_every_episode_that_ended(make_model):
    with pytest.raises(KeyboardInterrupt):
        record_demo("a.demo", None, "game.py:interrupted")
    assert read_demo("a.demo").steps.obs[0].ravel().tolist() == [*range(21), *range(22), *range(23)]


def test_recording_takes_one_behavior_and_replaces_a_file_only_when_told(make_model):
    run = make_run(make_model, "Counter", "Other")
    with pytest.raises(DrillyardError, match="Choose from Counter, Other"):
        record_demo("a.demo", run, "game.py:two", 50)
    with pytest.raises(DrillyardError, match="exists"):
        record_demo("a.demo", run, "game.py:two", behavior="Other")
    record_demo("a.demo", run, "game.py:two", 2, behavior="Other", overwrite=True)
    assert demo_info("a.demo").items() >= {"behavior": "Other?team=0", "steps": 8, "reward_sum": 18}.items()


@pytest.mark.parametrize(
    ("words", "cause"),
    [(["evaluate", "a" * 300], "no model or run"), (["demo", "record", "-o", "a" * 300 + ".demo"], "Cannot record")],
    ids=["model", "demo"],
)
def test_a_path_that_cannot_be_looked_up_gets_a_plain_message(words, cause, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main([*words, "--env", "Basic"]) == 1
    assert cause in capsys.readouterr().err
