"""Measuring how many players pay."""

from types import SimpleNamespace

import numpy as np

from drillyard.config import EngineSettings, EnvSettings
from drillyard.envs import headcount
from drillyard.envs.pool import Pool
from drillyard.errors import PlayerError
from drillyard.specs import ActionSpec, BehaviorSpec
from drillyard.steps import Exchange, Steps


class SlowGame:
    """One agent, whose every step takes two seconds of a clock that moves only while someone waits."""

    def __init__(self, clock):
        self.clock, self.specs = clock, {"A": BehaviorSpec((), ActionSpec(1))}

    def send(self, reply):
        self.due = self.clock.now + 2

    def receive(self):
        self.clock.now = max(self.clock.now, self.due)
        zero, no = np.zeros(1), np.zeros(1, bool)
        return Exchange({"A": Steps(zero, (), zero, no, no, np.zeros((1, 0), bool), zero, zero)})

    def close(self):
        pass


def test_a_trial_hears_every_player_of_a_game_whose_steps_outlast_it(monkeypatch):
    clock = SimpleNamespace(now=0, perf_counter=lambda: clock.now)
    monkeypatch.setattr(headcount, "time", clock)
    pool = Pool(lambda *_: SlowGame(clock), EnvSettings(env_path="game", num_envs=4), EngineSettings())
    assert headcount.trial(pool, seconds=1)[0] == 4 / 2


def test_players_that_fail_in_greater_numbers_leave_the_count_that_worked(caplog):
    def measure(count):
        if count > 2:
            raise PlayerError("The player never connected.")
        return 10 * count, 0

    assert headcount.best_count(measure) == 2
    assert "never connected" in caplog.text


def test_a_game_in_which_nobody_decides_gets_one_player():
    assert headcount.best_count(lambda count: (0, 0)) == 1
