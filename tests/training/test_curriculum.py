"""Environment parameters and lessons."""

import numpy as np
import pytest
from games import Behavior, Rows, scene, train, vector

from drillyard.config import load_settings
from drillyard.envs.side_channels.formats import ParameterKind
from drillyard.training.curriculum import Curriculum, as_message, with_seeds

UNIFORM = {"sampler_type": "uniform", "sampler_parameters": {"min_value": 1, "max_value": 2}}


def lessons(*thresholds, **criteria):
    """Lesson i has the value i."""
    criteria = {"behavior": "A", "signal_smoothing": False, **criteria}
    ending = [{"value": i, "completion_criteria": criteria | {"threshold": t}} for i, t in enumerate(thresholds)]
    return {"curriculum": [*ending, {"value": len(thresholds)}]}


def parameters(**entries):
    behaviors = {name: {"self_play": {}} for name in "AB"}
    return load_settings({"behaviors": behaviors, "environment_parameters": entries}).environment_parameters


def course(**entries):
    return Curriculum(parameters(**entries), {})


def after(curriculum, *returns, behavior="A", progress=0, elo=None):
    curriculum.note_returns(behavior, returns)
    curriculum.advance(behavior, progress, elo)
    return list(curriculum.lessons.values())


def test_reward_needs_enough_episodes_and_a_mean_of_the_latest_above_the_threshold():
    curriculum = course(size=lessons(1, min_lesson_length=3))
    assert [after(curriculum, value) for value in (9, 9, -15, 9, 9, -15, 10)] == [[0]] * 6 + [[1]]


def test_lessons_pass_one_at_a_time_each_on_its_own_episodes_and_the_last_never_ends():
    curriculum = course(size=lessons(1, 1))
    assert [after(curriculum, *returns) for returns in ([5], [], [5], [5], [-5])] == [[1], [1], [2], [2], [2]]


def test_a_lesson_listens_to_its_own_behavior_and_any_advance_empties_every_behaviors_returns():
    curriculum = course(a=lessons(0), b=lessons(0, behavior="B", min_lesson_length=2))
    assert after(curriculum, 5, behavior="B") == [0, 0]
    assert after(curriculum, 5) == [1, 0]
    assert [after(curriculum, 5, behavior="B") for _ in range(2)] == [[1, 0], [1, 1]]


@pytest.mark.parametrize("measure", ["progress", "elo"])
def test_progress_and_elo_must_exceed_the_threshold_after_enough_episodes(measure):
    curriculum = course(size=lessons(0.5, measure=measure, min_lesson_length=2))
    assert after(curriculum, 9, **{measure: 0.6}) == [0]
    assert after(curriculum, 9, **{measure: 0.5}) == [0]
    assert after(curriculum, **{measure: 0.6}) == [1]


def test_a_statistic_is_averaged_over_its_latest_values():
    curriculum, passed = course(size=lessons(0.5, measure="Game/Won", min_lesson_length=2)), []
    for key, values in ("Game/Lost", [1, 1]), ("Game/Won", [0, 0, 1]), ("Game/Won", [1]):
        curriculum.note_statistic(key, values)
        passed += after(curriculum, 9, 9)
    assert passed == [0, 0, 1]


def test_smoothing_waits_out_a_lucky_episode():
    curriculum = course(size=lessons(0.9, signal_smoothing=True))
    assert [after(curriculum, value) for value in (0, 1, 1)] == [[0], [0], [1]]  # smoothed: 0, 0.75, 0.94


def test_smoothing_never_passes_a_threshold_that_was_not_met():
    curriculum = course(size=lessons(-0.9, 2, signal_smoothing=True))
    assert after(curriculum, -1) == [0]  # From 0, this would be -0.75.
    assert after(curriculum, 100) == [1]
    assert after(curriculum, 1) == [1]  # From the last lesson's 75, this would be 19.


def test_a_saved_lesson_beyond_the_plan_is_its_last():
    assert Curriculum(parameters(a=lessons(1), b=lessons(1)), {"a": 7, "gone": 1}).lessons == {"a": 1, "b": 0}


def test_open_seeds_count_up_from_the_runs_and_given_ones_are_kept():
    given = {"sampler_type": "gaussian", "sampler_parameters": {"seed": 7}}
    seeded = with_seeds(parameters(a=UNIFORM, b=given, c=lessons(1), d=UNIFORM), 100)
    assert [lesson.value.seed for plan in seeded.values() for lesson in plan.curriculum] == [100, 7, 101, 102, 103]


def test_no_two_players_share_a_seed_and_the_first_has_the_configured_one():
    seeded = with_seeds(parameters(a=UNIFORM, b=UNIFORM), 2**31 - 1)
    seeds = [as_message(name, p.curriculum[0].value, player).seed for player in range(9) for name, p in seeded.items()]
    assert seeds[:2] == [2**31 - 1, 0]
    assert len(set(seeds)) == 18
    assert max(seeds) < 2**31


@scene(Behavior("A?team=0", [vector(1)], 1))
def school(world):
    """Each step is an episode, whose group reward is 1 more than `size`. The statistic is ten times that."""
    ids, obs = np.arange(4), [np.zeros((4, 1))]
    while True:
        yield {"A?team=0": [Rows(ids, obs, np.zeros(4), group=np.ones(4))]}
        pay = np.full(4, 1 + world.parameter("size", 0))
        world.stats.append(("Game/Score", 10 * pay[0]))
        yield {"A?team=0": [Rows(ids, obs, np.zeros(4), True, group=np.ones(4), group_reward=pay)]}


def attend(tmp_path, entries, algorithm="ppo", max_steps=100, **flags):
    settings = {"trainer_type": algorithm, "max_steps": max_steps, "summary_freq": 20}
    settings |= {"hyperparameters": {"batch_size": 32, "buffer_size": 64}, "network_settings": {"hidden_units": 4}}
    return train(school, {"behaviors": {"A": settings}, "environment_parameters": entries}, tmp_path, 40, **flags)


def values_sent(trained, key="size"):
    return [parameter.values[0] for parameter in trained.game.parameters if parameter.key == key]


@pytest.mark.parametrize(
    "plan",
    [lessons(0.5, 1.5, 3.5), lessons(5, 15, 35, measure="Game/Score"), lessons(0.1, 0.3, 1, measure="progress")],
    ids=["group reward", "statistic", "progress"],
)
def test_a_game_is_told_each_lesson_that_it_earns(plan, tmp_path):
    for lesson in plan["curriculum"][:-1]:
        lesson["completion_criteria"]["min_lesson_length"] = 8 + 100 * (lesson["value"] == 2)
    trained = attend(tmp_path, {"size": plan})
    assert values_sent(trained) == [0, 1, 2]
    assert trained.curves["A"]["Environment/Lesson Number/size"][-1] == 2
    assert trained.game.resets == 1


def test_only_the_finished_lessons_require_reset_counts(tmp_path):
    plan = lessons(0.5, 1.5, 99, require_reset=True)
    plan["curriculum"][0]["completion_criteria"]["require_reset"] = False
    trained = attend(tmp_path, {"size": plan})
    assert (values_sent(trained), trained.game.resets) == ([0, 1, 2], 2)


def test_samplers_are_sent_once_with_their_seeds(tmp_path):
    ranges = {"sampler_type": "multirangeuniform", "sampler_parameters": {"intervals": [[1, 2], [4, 5]], "seed": 9}}
    gaussian = {"sampler_type": "gaussian", "sampler_parameters": {"mean": 3, "st_dev": 0.5}}
    plan = lessons(0.5, require_reset=True)
    plan["curriculum"][1]["value"] = UNIFORM
    assert attend(tmp_path, {"a": gaussian, "b": ranges, "size": plan}).game.parameters == [
        ("a", ParameterKind.GAUSSIAN, (3, 0.5), 40),
        ("b", ParameterKind.MULTI_RANGE, (1, 2, 4, 5), 9),
        ("size", ParameterKind.CONSTANT, (0,), 0),
        ("size", ParameterKind.UNIFORM, (1, 2), 42),
    ]


def test_a_resumed_run_is_in_its_lesson_with_new_draws_and_an_initialised_one_starts_over(tmp_path):
    entries = {"size": lessons(0.5, 99), "a": UNIFORM}
    first, resumed = attend(tmp_path, entries), attend(tmp_path, entries, max_steps=150, resume=True)
    assert values_sent(resumed) == [1]
    assert resumed.game.parameters[1].seed != first.game.parameters[1].seed
    assert values_sent(attend(tmp_path, entries, run_id="new", initialize_from="run")) == [0, 1]


@pytest.mark.parametrize(("algorithm", "warnings"), [("ppo", 1), ("sac", 1), ("poca", 0)])
def test_only_poca_takes_group_rewards_without_a_warning(algorithm, warnings, tmp_path, caplog):
    attend(tmp_path, {}, algorithm)
    assert caplog.text.count("adds group rewards") == warnings
