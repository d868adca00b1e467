"""Self-play."""

import json

import numpy as np
import pytest
import torch
from games import Behavior, Rows, scene, spec_of, train, vector
from shapes import CONTINUOUS, MEMORY, VECTOR, make_trainer

from drillyard.errors import ModelError
from drillyard.experience.recorder import Episodes
from drillyard.specs import BehaviorSpec
from drillyard.training.league import League, rating_change

SPEC = BehaviorSpec((VECTOR,), CONTINUOUS)


def games(*last_rewards, decided=True):
    blank, last = np.zeros(len(last_rewards)), np.array(last_rewards, np.float32)
    return Episodes(blank, blank, blank, blank, last, np.broadcast_to(decided, len(last)))


def seated(*names, **self_play):
    """A league with a team for each name, and its trainers."""
    league, trainers = League(None), {}
    settings = {"save_steps": 10, "swap_steps": 5, "team_change": 100, "play_against_latest_model_ratio": 0}
    for team, name in enumerate(names):
        if name not in trainers:
            trainer = trainers[name] = make_trainer(SPEC, self_play=settings | self_play)
            trainer.name = name
            league.enrol(trainer, trainer.settings.self_play, None)
        league.seat(trainers[name], team)
    return league, *trainers.values()


def reach(league, trainer, step, ghost_steps=0):
    """Moves the learner to a step, at which its weights all equal that step."""
    trainer.step = step
    trainer.policy.weights.flat.fill_(step)
    for seat in league.seats:
        seat.side.ghost_steps += ghost_steps * (not seat.side.learning)
    return league.advance(trainer, games())


def fielded_step(seat):
    return seat.side.policy.actor.mean.bias[0].item()


def learning(league):
    return [seat.team for seat in league.seats if seat.side.learning]


def test_a_game_moves_a_rating_by_the_score_less_the_expected_score():
    assert rating_change(1200, 1200, 1) == 0.5
    assert rating_change(1600, 1200, 0.5) == pytest.approx(0.5 - 10 / 11)
    assert rating_change(1200, 1600, 0) == pytest.approx(-1 / 11)


def test_games_are_rated_one_after_another_and_the_opponent_loses_as_much():
    league, trainer = seated("A", "A")
    rewards, own, other = np.random.default_rng(0).choice([-0.1, 0, 2, 2], 300), 1200, 1200
    for reward in rewards:
        change = {-0.1: 0, 0: 0.5, 2: 1}[reward] - 1 / (1 + 10 ** ((other - own) / 400))
        own, other = own + change, other - change
    league.advance(trainer, games(*rewards))
    assert [league.rosters["A"].latest.elo, league.rosters["A"].snapshots[0].elo] == pytest.approx([own, other])
    assert {tag: tally.value for tag, tally in trainer.stats.take().items()} == pytest.approx(
        {
            "Self-play/ELO": own,
            "Self-play/Win Rate": np.mean(rewards > 0),
            "Self-play/Draw Rate": np.mean(rewards == 0),
            "Self-play/Loss Rate": np.mean(rewards < 0),
        }
    )


def test_an_undecided_ending_is_no_game():
    league, trainer = seated("A", "A")
    league.advance(trainer, games(1, -1, decided=[True, False]))
    assert league.rosters["A"].latest.elo == 1200.5


def test_beating_its_own_latest_policy_earns_nothing_but_beating_another_behaviors_does():
    for names, ratings in ("AA", [1200]), ("AB", [1200.5, 1199.5]):
        league, trainer, *_ = seated(*names, play_against_latest_model_ratio=1)
        league.advance(trainer, games(1))
        assert [roster.latest.elo for roster in league.rosters.values()] == ratings


def test_snapshots_are_taken_when_save_steps_is_exceeded_and_the_window_keeps_the_newest():
    league, trainer = seated("A", "A", window=3)
    for step in range(1, 46):
        league.rosters["A"].latest.elo = step
        reach(league, trainer, step)
    kept = [(rated.elo, rated.weights["mean.bias"][0]) for rated in league.rosters["A"].snapshots]
    assert kept == [(22, 22), (33, 33), (44, 44)]


def test_the_latest_policy_is_fielded_as_a_frozen_copy_until_swap_steps_is_exceeded():
    league, trainer = seated("A", "A", play_against_latest_model_ratio=1)
    seen = []
    for step in range(1, 14):
        reach(league, trainer, step, ghost_steps=1)
        seen.append(fielded_step(league.seats[1]))
    assert seen == [0] * 5 + [6] * 6 + [12] * 2


def test_opponents_are_drawn_in_the_configured_shares():
    league, trainer = seated("A", "A", play_against_latest_model_ratio=0.4)
    reach(league, trainer, 11)
    reach(league, trainer, 22)
    drawn = []
    for _ in range(600):
        reach(league, trainer, 25, ghost_steps=6)
        drawn.append(fielded_step(league.seats[1]))
    assert [drawn.count(step) / 600 for step in (0, 11, 22, 25)] == pytest.approx([0.2, 0.2, 0.2, 0.4], abs=0.05)


def test_teams_take_turns_and_each_change_asks_for_a_reset():
    league, trainer = seated("A", "A", "A")
    turns = [(reach(league, trainer, step), *learning(league)) for step in (100, 101, 201, 202, 303)]
    assert turns == [(False, 0), (True, 1), (False, 1), (True, 2), (True, 0)]


def test_a_team_that_has_finished_gives_up_its_turn_for_good():
    league, first, second = seated("A", "B")
    first.settings = first.settings.model_copy(update={"max_steps": 50})
    assert (reach(league, first, 51), learning(league)) == (True, [1])
    assert (reach(league, second, 101), learning(league)) == (False, [1])


def test_one_team_alone_is_warned_of_once(caplog):
    league, trainer = seated("A")
    assert not any(reach(league, trainer, step) for step in (11, 22, 101))
    assert caplog.text.count("Self-play has no opponents") == 1


def contest(*names, sizes=(1, 1), sent=None):
    """Two teams of four push for two steps. The first wins, draws and loses in 2, 1 and 1 of the four games."""
    keys = [f"{name}?team={team}" for team, name in enumerate(names)]

    @scene(*(Behavior(key, [vector(size)], size) for key, size in zip(keys, sizes, strict=True)))
    def play(world):
        ids, result = np.arange(8).reshape(2, 4), np.array([1, 1, 0, -1])
        while True:
            for age in range(3):
                actions = yield {
                    key: [Rows(ids[team], [np.ones((4, sizes[team]))], result * (age == 2) * (1 - 2 * team), age == 2)]
                    for team, key in enumerate(keys)
                }
                if actions and sent is not None:
                    sent.append([actions[key][0].mean() for key in keys])

    return play


def config(*names, max_steps=400, network=(), **self_play):
    settings = {
        "trainer_type": "ppo",
        "hyperparameters": {"batch_size": 32, "buffer_size": 64},
        "network_settings": {"hidden_units": 8, **dict(network)},
        "self_play": {"save_steps": 50, "swap_steps": 20, "team_change": 150, "window": 4} | self_play,
        "max_steps": max_steps,
        "summary_freq": 40,
    }
    return {"behaviors": dict.fromkeys(names, settings)}


def saved(tmp_path, name):
    return torch.load(tmp_path / "run" / name / "checkpoint.pt", weights_only=True)


def test_one_behavior_learns_on_each_team_in_turn(tmp_path):
    trained = train(contest("A", "A"), config("A", network=MEMORY), tmp_path)
    curves = trained.curves["A"]
    assert trained.game.resets == 3
    assert [curves[f"Self-play/{outcome} Rate"][0] for outcome in ("Win", "Draw", "Loss")] == [0.5, 0.25, 0.25]
    assert [curves[f"Self-play/{outcome} Rate"][5] for outcome in ("Win", "Draw", "Loss")] == [0.25, 0.25, 0.5]
    status = json.loads((tmp_path / "run/run_logs/training_status.json").read_text())
    assert status["A"]["elo"] == saved(tmp_path, "A")["league"]["elo"] != 1200


def test_two_behaviors_each_learn_to_their_own_end(tmp_path):
    settings = {"behaviors": config("A", max_steps=200)["behaviors"] | config("B", max_steps=500)["behaviors"]}
    trained = train(contest("A", "B", sizes=(1, 2)), settings, tmp_path)
    assert [result.steps for result in trained.result.behaviors.values()] == [208, 504]
    assert all(curves["Losses/Policy Loss"] for curves in trained.curves.values())
    assert saved(tmp_path, "A")["league"]["elo"] > 1200 > saved(tmp_path, "B")["league"]["elo"]


def test_a_resumed_run_has_its_snapshots_ratings_and_turn(tmp_path):
    train(contest("A", "A"), config("A", max_steps=230), tmp_path)
    before = saved(tmp_path, "A")
    later = config("A", max_steps=290, save_steps=1000, play_against_latest_model_ratio=1)
    trained = train(contest("A", "A"), later, tmp_path, resume=True)
    after = saved(tmp_path, "A")
    assert len({snapshot["elo"] for snapshot in before["league"]["snapshots"]}) == 4
    torch.testing.assert_close(after["league"], before["league"])
    assert (before["run"]["team"], trained.curves["A"]["Self-play/Loss Rate"][-1]) == (1, 0.5)


def test_a_fixed_model_plays_among_the_snapshots_and_is_rated(tmp_path):
    other = make_trainer(spec_of(contest("A", "A").behaviors[0]), network_settings=MEMORY)
    other.policy.actor.mean.bias.fill_(100)
    (model := tmp_path / "pusher.onnx").write_bytes(other.export())
    sent, settings = [], config("A", opponents=[str(model)], window=1, team_change=1000)
    settings["behaviors"]["A"]["self_play"]["play_against_latest_model_ratio"] = 0
    train(contest("A", "A", sent=sent), settings, tmp_path)
    ours, theirs = (np.array(sent) == 1).mean(0)
    assert (ours, theirs) == (0, pytest.approx(0.5, abs=0.3))
    assert saved(tmp_path, "A")["league"]["fixed"][str(model)] < 1200


def test_a_fixed_model_that_does_not_fit_is_refused(tmp_path):
    (model := tmp_path / "other.onnx").write_bytes(make_trainer(SPEC).export())
    with pytest.raises(ModelError, match=r"other.onnx does not fit the behavior: it observes \[\(5,\)\]"):
        train(contest("A", "A"), config("A", opponents=[str(model)]), tmp_path)
