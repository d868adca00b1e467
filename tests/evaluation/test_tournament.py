import itertools
import json
import math
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from drillyard.cli import main
from drillyard.errors import DrillyardError
from drillyard.evaluation.games import Games
from drillyard.evaluation.ratings import bradley_terry, wilson
from drillyard.evaluation.tournament import Tally, tournament
from drillyard.steps import Steps

ARENA = '''
from drillyard.sdk import Agent, AgentGroup, Behavior, DecisionRequester


class Bidder(Agent):
    requester = DecisionRequester(1)

    def __init__(self, team, name="Bid", sees=1):
        self.behavior = Behavior(name, observation_size=sees, continuous_size=1, team=team)

    def collect_observations(self, sensor):
        sensor.add(*[0] * self.behavior.observation_size)

    def on_action_received(self, actions):
        self.bids.append(float(actions.continuous[0]))


def table(academy, teams, rounds=2, head_start=0, grouped=False, limit=False):
    """The higher sum of bids over a whole game wins."""
    bids, groups = [[], []], [AgentGroup(academy), AgentGroup(academy)]
    for team, group, own in zip(teams, groups, bids):
        for agent in team:
            academy.add(agent).bids = own
            if grouped:
                group.add(agent)

    def judge():
        if len(bids[0]) < rounds * len(teams[0]):
            return
        lead = sum(bids[0]) + head_start - sum(bids[1])
        for team, group, own, reward in zip(teams, groups, bids, (lead, -lead)):
            own.clear()
            if grouped:
                group.add_reward(reward)
                group.interrupt_episode() if limit else group.end_episode()
            else:
                team[0].add_reward(reward)
                team[0].end_episode()

    academy.after_step.append(judge)


def pair(first=0, second=1):
    return [[Bidder(first)], [Bidder(second)]]


def fair(academy):
    print("building")
    for rounds in 2, 3, 7:
        table(academy, pair(), rounds)


def tilted(academy):
    table(academy, pair(), head_start=academy.parameters.get("tilt", 100))


def short_wins(academy):
    table(academy, pair(), rounds=1, head_start=1000)
    table(academy, pair(), rounds=40, head_start=-1000)


def squads(academy, limit=False):
    table(academy, [[Bidder(team) for _ in range(3)] for team in (0, 1)], grouped=True, limit=limit)


def timed(academy):
    squads(academy, limit=True)


def roles(academy):
    table(academy, [[Bidder(0, "Striker")], [Bidder(1, "Goalie")]])


def unlike(academy):
    table(academy, [[Bidder(0, "Striker")], [Bidder(1, "Goalie", sees=2)]])


def alone(academy):
    table(academy, pair(0, 0))


def crowd(academy):
    table(academy, pair())
    table(academy, pair(2, 0))


def endless(academy):
    table(academy, pair(), rounds=10**9)
'''


@pytest.fixture
def bidders(make_model):
    Path("arena.py").write_text(ARENA)
    return [make_model(f"{name}.onnx", offset) for offset, name in enumerate(["low", "mid", "top"], 1)]


def results(outcome):
    return {(pair.model, pair.opponent): (pair.wins, pair.draws, pair.losses) for pair in outcome.pairs}


@pytest.mark.parametrize("seed", range(10))
def test_games_agree_with_following_each_agent(seed):
    rng = np.random.default_rng(seed)
    games, living, started, seen = Games(), {}, 0, []
    for _ in range(80):
        n = rng.integers(1, 9)
        agent, ended, interrupted = rng.integers(7, size=n), rng.random(n) < 0.5, rng.random(n) < 0.1
        group, (own, shared) = np.array([0, 0, 1, 1, 1, 2, 2])[agent], rng.integers(-1, 2, (2, n)).astype(np.float32)
        steps = Steps(agent, (), own, ended, interrupted, np.zeros((n, 0), bool), group, shared)
        last_rows = {}
        for row in np.flatnonzero(ended):
            if agent[row] in living:
                last_rows.setdefault(living.pop(agent[row])[1], []).append(row)
        expected = {
            game: 0 if interrupted[rows].any() else np.sign((own + shared)[rows].sum())
            for game, rows in last_rows.items()
            if game not in dict(living.values()).values()
        }
        parties = {a: 2 * group[row] + 1 if group[row] else 2 * a for a, row in zip(agent, range(n), strict=True)}
        for a, is_over in sorted(dict(zip(agent, ended, strict=True)).items(), key=lambda item: parties[item[0]]):
            if not is_over and a not in living:
                living[a] = parties[a], dict(living.values()).get(parties[a], started)
                started += living[a][1] == started
        assert dict(zip(*games.add([steps[: n // 2], steps[n // 2 :]]), strict=True)) == expected
        seen += expected.values()
    assert games.started == started and set(seen) == {-1, 0, 1}


def test_two_players_are_rated_by_their_score_with_half_a_game_each_way_added():
    rating, _ = bradley_terry(np.array([[0, 70], [20, 0]]), np.array([[0, 10], [10, 0]]))
    assert rating.mean() == pytest.approx(1200)
    assert rating[0] - rating[1] == pytest.approx(400 * math.log10(75.5 / 25.5))


def test_ratings_are_finite_and_ignore_the_order_when_every_game_is_one_sided():
    wins, order = np.triu(np.full((30, 30), 10**7), 1), np.random.default_rng(0).permutation(30)
    rating, margin = bradley_terry(wins, 0 * wins)
    assert np.isfinite([rating, margin]).all() and (np.diff(rating) < 0).all()
    assert np.allclose(bradley_terry(wins[order][:, order], 0 * wins), [rating[order], margin[order]], atol=1e-3)


@pytest.mark.parametrize("drawn", [0, 0.5])
def test_intervals_hold_the_true_rating_19_times_in_20(drawn):
    rng, truth, inside = np.random.default_rng(0), np.array([1100, 1200, 1220, 1280]), []
    for _ in range(400):
        table = np.zeros((4, 4, 3))
        for i, j in itertools.combinations(range(4), 2):
            score = 1 / (1 + 10 ** ((truth[j] - truth[i]) / 400))
            table[i, j] = rng.multinomial(100, [score - drawn / 2, drawn, 1 - score - drawn / 2])
            table[j, i] = table[i, j, ::-1]
        rating, margin = bradley_terry(table[..., 0], table[..., 1])
        inside.append(abs(rating - truth) < margin)
    assert 0.93 < np.mean(inside) < 0.97


def test_wilsons_interval_has_its_known_values():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)


def test_the_higher_bid_wins_every_game_since_none_is_shared_between_pairs(bidders):
    low, mid, top = bidders
    outcome = tournament([mid, top, low], "arena.py:fair", 11)
    assert results(outcome) == dict.fromkeys([(top, mid), (top, low), (mid, low)], (12, 0, 0))
    assert [rating.model for rating in outcome.ratings] == [top, mid, low]
    assert outcome.first_team == Tally(18, 0, 18)


def test_a_side_that_always_wins_favours_nobody(bidders):
    outcome = tournament(bidders[:2], "arena.py:tilted", 10)
    assert list(results(outcome).values()) == [(5, 0, 5)] and outcome.first_team == Tally(10, 0, 0)
    assert [rating.rating for rating in outcome.ratings] == pytest.approx([1200, 1200])


def test_a_long_game_is_waited_for_while_short_ones_end(bidders):
    assert tournament(bidders[:2], "arena.py:short_wins", 4).first_team.losses >= 1


def test_a_group_plays_one_game_and_an_interrupted_one_is_a_draw(bidders, caplog):
    assert list(results(tournament(bidders[:2], "arena.py:squads", 6)).values()) == [(6, 0, 0)]
    assert "draw" not in caplog.text
    assert list(results(tournament(bidders[:2], "arena.py:timed", 6)).values()) == [(0, 6, 0)]
    assert "Every game was a draw" in caplog.text


def test_runs_field_their_own_model_for_each_role(bidders, make_model):
    for name, offset in ("a/Striker", 4), ("a/Goalie", 1), ("b/Striker", 1), ("b/Goalie", 3):
        make_model(f"{name}.onnx", offset)
    lesson = {"value": 1, "completion_criteria": {"behavior": "Striker", "measure": "elo", "threshold": 1300}}
    parameters = {"level": {"curriculum": [lesson, {"value": 2}]}}
    Path("b/configuration.yaml").write_text(json.dumps({"environment_parameters": parameters}))
    Path("b/run_logs").mkdir()
    Path("b/run_logs/training_status.json").write_text('{"level": {"lesson_num": 1}}')
    assert results(tournament(["b", "a"], "arena.py:roles", 4)) == {("a", "b"): (2, 2, 0)}


def test_a_seed_repeats_a_tournament(bidders, make_model):
    noisy = [make_model(f"{i}.onnx", noise=1) for i in range(3)]
    first, again, other = (tournament(noisy, "arena.py:fair", 20, seed=seed) for seed in (1, 1, 2))
    assert first == again and first.pairs != other.pairs


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("low.onnx top.onnx --env arena.py:alone", "every agent has Team Id 0.*drillyard evaluate"),
        ("low.onnx top.onnx --env arena.py:crowd", r"Team Ids \[0, 1, 2\]"),
        ("low.onnx top.onnx --env arena.py:unlike", "does not fit.*give runs' folders"),
        ("low.onnx top.onnx --env arena.py:endless --patience 20", "No game that counts has ended in 20 steps"),
        ("low.onnx top.onnx arena.py --env arena.py:endless", "arena.py is damaged or is not an ONNX model"),
        ("low.onnx --env arena.py:fair", "from 2 to 200 models"),
        ("low.onnx ./low.onnx --env arena.py:fair", "named twice"),
        ("low.onnx gone.onnx --env arena.py:fair", "no model or run at gone.onnx"),
        ("low.onnx top.onnx --env arena.py:fair --games 0", "--games must be"),
    ],
)
def test_faults_are_explained(bidders, capsys, words, message):
    assert main(["tournament", *words.split()]) == 1
    assert re.search(message, capsys.readouterr().err)


def test_a_reward_that_is_not_a_number_is_refused(bidders, make_model):
    with pytest.raises(DrillyardError, match=r"(?i)nan"):
        tournament([bidders[0], make_model("nan.onnx", math.nan)], "arena.py:fair", 2)


def test_the_command_prints_tables(bidders, make_model, capsys):
    make_model("results/first/Bid.onnx", 1), make_model("results/second/Bid.onnx", 2)
    assert main(["tournament", "results/first", "results/second", "--env", "arena.py:fair"]) == 0
    assert re.search(r"results/second +results/first +100.0% +0.0% +0.0% +96% to 100%", capsys.readouterr().out)


def test_json_stands_alone_wildcards_expand_and_torch_is_not_imported(bidders):
    script = "import sys; from drillyard.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    words = ["tournament", "*.onnx", "--env", "arena.py:fair", "--games", "2", "--json"]
    done = subprocess.run([sys.executable, "-c", script, *words], capture_output=True, check=True)
    assert [rating["model"] for rating in json.loads(done.stdout)["ratings"]] == bidders[::-1]
