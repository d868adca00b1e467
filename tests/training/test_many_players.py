"""Serving whichever players are ready, learning beside them, and choosing how many there are."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from players import editor, free_port
from runs import FOREVER, descendants, race
from shapes import feed, network_trainer, random_steps

from drillyard.config import EngineSettings, EnvSettings, dump_settings, load_settings
from drillyard.envs import headcount, ports
from drillyard.envs import pool as pools
from drillyard.envs.inbox import Inbox
from drillyard.errors import ConfigError, PlayerLostError
from drillyard.learners.ppo import Ppo
from drillyard.steps import Exchange


class Puppet:
    """A game that answers when the test says so."""

    def __init__(self):
        self.inbox, self.specs = Inbox(), {}

    def send(self, reply):
        pass

    def receive(self):
        if isinstance(message := self.inbox.get(), Exception):
            raise message
        return message

    def close(self):
        self.inbox.put(PlayerLostError("closed"))


@pytest.fixture
def pool(monkeypatch):
    monkeypatch.setattr(pools, "OVERDUE_SECONDS", FOREVER)  # However slowly the test runs.
    settings = EnvSettings(env_path="game", num_envs=3)
    with closing(pools.Pool(lambda *_: Puppet(), settings, EngineSettings(), eager=True)) as pool:
        pool.start(lambda player: None)
        yield pool


def test_an_eager_pool_serves_whoever_has_answered(pool):
    for workers in [2], [2], [0, 1]:
        for worker in workers:
            pool.players[worker].inbox.deliver(Exchange({}))
        assert [player.worker for player, _ in pool.receive()] == workers


def test_an_eager_pool_sleeps_until_someone_answers(pool, monkeypatch):
    looks, ready = [], pools.Player.ready
    monkeypatch.setattr(pools.Player, "ready", property(lambda player: looks.append(1) or ready.fget(player)))
    threading.Timer(0.05, pool.players[1].inbox.deliver, [Exchange({})]).start()
    assert [player.worker for player, _ in pool.receive()] == [1]
    assert len(looks) < 100


def test_a_player_that_hangs_holds_nobody_up_and_is_restarted(pool, monkeypatch):
    monkeypatch.setattr(pools, "OVERDUE_SECONDS", 0)
    hung = pool.players[0]
    pool.players[1].inbox.deliver(Exchange({}))
    assert [player.worker for player, _ in pool.receive()] == [1]
    hung.inbox.put(PlayerLostError("It has hung."))  # A time limit rings no bell.
    assert pool.receive() == []
    assert pool.players[0] is not hung


def test_sac_plays_on_through_a_burst_of_updates_and_then_waits_for_them():
    sac = {"trainer_type": "sac", "hyperparameters": {"buffer_size": 500, "steps_per_update": 6}}
    trainer, rng, go = network_trainer("vector", threaded=True, **sac), np.random.default_rng(0), threading.Event()
    learn = trainer.learner.learn
    trainer.learner.learn = lambda *arguments: go.wait() and learn(*arguments)

    def play(exchanges):  # Six agents finish a burst of 36 steps at every sixth exchange.
        for _ in range(exchanges):
            steps = random_steps(trainer.setup.spec, 6, rng)
            trainer.recorder.record(steps, trainer.policy.act(steps, np.zeros((6, 0), np.float32)).notes)
            trainer.advance()

    with closing(trainer), ThreadPoolExecutor(1) as game:
        try:
            game.submit(play, 18).result(30)
            assert (trainer.step, trainer.updates) == (72, 0)
            third_burst = game.submit(play, 1)
            time.sleep(0.05)
            assert not third_burst.done()
        finally:
            go.set()
        third_burst.result()
        assert trainer.state_dict()["learner"]["optimizer.steps"] == 108 / 6
        assert trainer.stats.take()["Policy/Lag"].total == 12 * 6


@pytest.mark.slow
def test_ctrl_c_in_an_update_does_not_wait_for_the_other_devices():
    """They are left in the middle of that update, and would never read a chunk that does not fit into their pipe."""
    trainer = network_trainer("simple", devices="cpu,cpu")
    learn = trainer.learner.learn
    trainer.learner.learn = lambda *arguments: trainer.setup.stopping.set() or learn(*arguments)
    with ThreadPoolExecutor(1) as game, closing(trainer):
        game.submit(feed, trainer, 30).result(120)
    assert trainer.updates > 1


@pytest.mark.parametrize("part", ["learn", "_train_the_rest"])
def test_an_error_in_the_background_stops_the_run_and_saves(bench, monkeypatch, part):
    monkeypatch.setattr(Ppo, part, lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        bench.train({"threaded": True, "max_steps": FOREVER})
    assert bench.state()["step"] > 256
    assert (bench.run / "Dot.onnx").exists()


def test_threaded_builds_decoded_by_workers_train_and_report_their_lag(bench):
    before = set(descendants())
    result = bench.train({"threaded": True, "max_steps": 1500}, num_envs=2, decoding="workers", **race())
    assert result.behaviors["Balance"].steps > 1500
    # A buffer, the segments that overfill it, and those still open: 24 agents have up to 8 steps in each.
    assert max(bench.curve("Policy/Lag", "Balance").values()) < 256 + 2 * 24 * (8 + 1)
    assert set(descendants()) <= before


def test_attach_waits_for_players_that_someone_else_starts(bench, caplog):
    port = next(port for port in iter(free_port, 0) if ports.loopback_addresses(port + 1))
    with ExitStack() as stack:

        def start_player(record):
            if "Start a player with" in record.getMessage():
                stack.enter_context(editor(record.args[0]))
            return True

        caplog.handler.addFilter(start_player)
        stack.callback(caplog.handler.removeFilter, start_player)
        assert bench.train(env=None, attach=2, base_port=port).behaviors["Balance"].steps > 600
    assert f"--mlagents-port {port + 1}" in caplog.text


@pytest.mark.parametrize(
    ("rates", "free", "best"), [([10, 20, 39, 42], 1000, 4), ([10, 11], 1000, 1), ([10, 20, 40, 80], 70, 2)]
)
def test_players_double_while_that_pays_and_fits(monkeypatch, rates, free, best):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(available=free))
    assert headcount.best_count(lambda count: (rates[count.bit_length() - 1], 10 * count)) == best


@pytest.mark.slow
def test_auto_measures_a_waiting_game_and_records_its_choice(bench, monkeypatch, caplog):
    monkeypatch.setattr(headcount, "MOST_PLAYERS", 2)
    bench.train(num_envs="auto", **race("--wait-ms", 50))
    assert "Using --num-envs 2" in caplog.text
    assert load_settings(bench.run / "configuration.yaml").env_settings.num_envs == 2


def test_auto_is_printed_as_it_was_typed():
    assert "num_envs: auto" in dump_settings(load_settings({"env_settings": {"num_envs": "auto"}}))


@pytest.mark.parametrize(
    ("env", "message"),
    [
        ({"num_envs": 0}, "num_envs"),
        ({"attach": 2, "env_path": "Basic"}, "Leave out --env"),
        ({"attach": 2, "num_envs": 3}, "Leave out --num-envs"),
        ({"ray": "local"}, "Name a build"),
        ({"collectors": 2}, "without --ray"),
    ],
)
def test_settings_that_contradict_each_other_are_refused(env, message):
    with pytest.raises(ConfigError, match=message):
        load_settings({"env_settings": env})
