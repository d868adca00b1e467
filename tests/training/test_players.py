"""Whole runs against real players: builds, Python workers, the Editor, and recordings of Unity."""

import json
import logging
import socket
import time
from contextlib import ExitStack

import pytest
from players import closed_port, editor, free_port, is_running, wait_until
from runs import FOREVER, descendants, race, scene
from wire_samples import CAPTURES, Client, exchange, floats, hello, read_capture, record

import drillyard
from drillyard.errors import PlayerError
from drillyard.wire import messages

NO_LIMIT = {"max_lifetime_restarts": -1, "restarts_rate_limit_n": -1}
GREETING = [hello(), messages.Message(header={"status": 200}).SerializeToString()]


class Person(logging.Handler):
    """Sits at the Editor, and does the next thing on a list each time that the trainer asks for Play."""

    def __init__(self, port, stack):
        super().__init__()
        self.port, self.stack, self.plans, self.games = port, stack, [], []

    def emit(self, record):
        if "Press Play in" in record.getMessage() and self.plans:
            self.games.append(self.stack.enter_context(self.plans.pop(0)(self.port)))
            if isinstance(game := self.games[-1], Client):  # So that no short time limit has to cover connecting.
                wait_until(lambda: game.replies)


@pytest.fixture
def person(bench, monkeypatch):
    monkeypatch.setattr(messages, "EDITOR_PORT", free_port())
    with ExitStack() as stack:
        person = Person(messages.EDITOR_PORT, stack)
        logging.getLogger("drillyard").addHandler(person)
        stack.callback(logging.getLogger("drillyard").removeHandler, person)
        yield person


def script(bench, code):
    (bench.home / "my game.py").write_text(code)
    return bench.home / "my game.py"


def test_two_builds_train_one_model_through_a_proxy_and_a_busy_port(bench, monkeypatch):
    for name in "no_proxy", "NO_PROXY":
        monkeypatch.delenv(name, raising=False)
    before = set(descendants())
    with socket.create_server(("127.0.0.1", 0)) as taken, closed_port() as proxy:
        for name in "http_proxy", "https_proxy", "grpc_proxy":
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy}")
        monkeypatch.setattr(messages, "BUILD_PORT", taken.getsockname()[1])
        result = bench.train(num_envs=2, **race("--report", bench.home))
    decisions = [json.loads(report.read_text())["decisions"] for report in bench.home.glob("*.json")]
    assert len(decisions) == 2
    assert max(decisions) < result.behaviors["Balance"].steps <= sum(decisions)
    assert not any(map(is_running, set(descendants()) - before))


def test_a_build_that_crashes_is_restarted_up_to_the_limit_and_the_run_is_saved(bench, caplog):
    with pytest.raises(PlayerError, match=r"(?s)exit code 139.*restarts_rate_limit_n allows 1 in 60 s"):
        bench.train({"max_steps": FOREVER}, **race("--scene", "recall", "--crash-after", 30))
    assert caplog.text.count("Restarting it.") == 1
    assert bench.status["Recall"]["final_checkpoint"]["steps"] > 30 * 16


@pytest.mark.slow
def test_a_build_that_hangs_is_killed_and_restarted(bench, caplog):
    before, limits = set(descendants()), NO_LIMIT | {"max_lifetime_restarts": 1}
    with pytest.raises(PlayerError, match=r"(?s)has hung.*max_lifetime_restarts allows 1"):
        bench.train({"max_steps": FOREVER}, timeout_wait=8, **limits, **race("--hang-after", 40))
    assert caplog.text.count("Restarting it.") == 1
    assert not any(map(is_running, set(descendants()) - before))


@pytest.mark.slow
def test_builds_that_all_keep_crashing_still_finish_the_run(bench):
    result = bench.train({"max_steps": 5000}, num_envs=4, **NO_LIMIT, **race("--scene", "recall", "--crash-after", 40))
    assert result.behaviors["Recall"].steps > 5000


def test_the_others_go_on_while_a_worker_restarts(bench, caplog):
    result = bench.train({"max_steps": 1500}, env=scene("dying"), num_envs=2, seed=0)
    assert "(worker 0) exited with code 3" in caplog.text
    assert result.behaviors["Dot"].steps > 1500


def test_a_build_that_sends_a_nan_is_named_and_training_goes_on(bench, caplog):
    result = bench.train({"max_steps": 1000}, **race("--scene", "recall", "--nan-after", 10))
    assert "Recall?team=0: agent 0 sent nan at index [0] of sensor 0" in caplog.text
    assert result.behaviors["Recall"].steps > 1000


def test_a_build_that_never_connects_is_reported_with_its_code_and_log(bench):
    bench.train()
    game = script(bench, "import sys; open(sys.argv[-1], 'w').write('No GPU found'); sys.exit(7)")
    with bench.unchanged(), pytest.raises(PlayerError, match=r"(?s)never connected.*exit code 7.*No GPU found"):
        bench.train(env=game, force=True)


def test_a_resumed_runs_log_ends_up_in_its_folder(bench):
    code = "import runpy, sys; open(sys.argv[-1], 'w').write('{}');"
    code += f"runpy.run_path({race()['env']!r}, None, '__main__')"
    bench.train(env=script(bench, code.format("first")))
    bench.train(env=script(bench, code.format("second")), resume=True)
    assert (bench.run / "run_logs/Player-0.log").read_text() == "second"
    assert not any(bench.results.glob(".drillyard/ppo/logs-*"))


def test_an_editor_that_never_connects_is_an_error(bench, person):
    with pytest.raises(PlayerError, match="never connected"):
        bench.train(env=None, timeout_wait=1)


class Session(Client):
    """One press of Play, for so many decisions. `pause` is called in the middle."""

    def __init__(self, port, decisions, pause=lambda: None):
        super().__init__(port)
        call = self.call

        def pausing(request, timeout):
            if len(self.replies) == decisions // 2:
                pause()
            return call(request, timeout)

        self.call = pausing
        steps = [exchange(record(floats([0.5]), id=1), announce=not number) for number in range(decisions)]
        self.send(*GREETING, *steps, messages.CLOSE)


def test_leaving_play_mode_saves_and_play_goes_on(bench, person):
    saved = []
    person.plans = [lambda port: Session(port, 100, lambda: saved.append((bench.run / "Test.onnx").is_file()))] * 2
    result = bench.train({"max_steps": FOREVER}, env=None, timeout_wait=1)
    assert saved == [False, True]
    assert 150 < result.behaviors["Test"].steps == bench.state("Test")["step"]


def test_a_paused_editor_is_waited_for(bench, person):
    person.plans = [lambda port: Session(port, 200, lambda: time.sleep(1.6))]
    assert bench.train({"max_steps": 150}, env=None, timeout_wait=1).behaviors["Test"].steps > 150


@pytest.mark.slow
def test_an_editor_that_crashes_can_be_started_again(bench, person):
    person.plans = [lambda port: editor(port, "--crash-after", "30"), editor]
    assert bench.train({"max_steps": 2000}, env=None).behaviors["Balance"].steps > 2000
    assert len(person.games) == 2


@pytest.mark.parametrize(
    ("capture", "behaviors"),
    [
        ("3.0.0-lifecycle", {"Turns", "Late Comer"}),
        ("3.0.0-squads", {"Squad"}),
        *(
            pytest.param(name, None, marks=pytest.mark.slow)
            for name in ("3.0.0-ball", "3.0.0-visual-png", "3.0.0-visual-floats", "3.0.0-stacked-grid", "2.0.1-turns")
        ),
    ],
)
def test_a_recording_of_unity_trains_and_exports(bench, person, capture, behaviors, caplog):
    requests = [request for request in read_capture(f"{capture}.bin")[0] if request != messages.CLOSE]
    person.plans = [lambda port: Client(port, [*requests, messages.CLOSE])]
    result = drillyard.train(CAPTURES / f"{capture}.yaml", results_dir=bench.results, timeout_wait=1, seed=0)
    assert {behavior.model.is_file() for behavior in result.behaviors.values()} == {True}
    if behaviors:  # The other recordings may be too short to finish a segment.
        assert result.behaviors.keys() == behaviors
        assert any(behavior.steps for behavior in result.behaviors.values())
    if capture.endswith("lifecycle"):
        assert "the behavior 'Silent', which has asked for no decision" in caplog.text
        assert len(person.games[0].replies) >= len(requests)
    if capture.endswith("squads"):
        assert bench.status["difficulty"] == {"lesson_num": 1}
        tags = {"Self-play/ELO", "Environment/Group Cumulative Reward", "Arena/Alive"}
        assert tags < set(bench.events("Squad").Tags()["scalars"])


def model(bench, name, settings=None, **flags):
    (behavior,) = bench.train(settings, run_id=name, **{"seed": 5, **flags}).behaviors.values()
    return behavior.model.read_bytes()


def test_the_seed_decides_the_model(bench):
    assert model(bench, "first") == model(bench, "again") != model(bench, "other", seed=6)


@pytest.mark.parametrize("players", [2, pytest.param(5, marks=pytest.mark.slow)])
def test_the_model_is_the_same_whichever_player_is_slower(bench, monkeypatch, players):
    models = set()
    for slow in "5", "6":
        monkeypatch.setenv("SLOW_SEED", slow)
        models.add(model(bench, slow, {"max_steps": 500 * players}, env=scene("uneven"), num_envs=players))
    assert len(models) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("game", "players", "settings"),
    [
        ("crowd", 1, {"max_steps": 8000}),
        ("balance", 2, {"trainer_type": "sac", "hyperparameters": {"steps_per_update": 20}}),
        ("duel", 4, {"self_play": {"save_steps": 300, "team_change": 900, "swap_steps": 200}}),
        ("squad", 2, {"trainer_type": "poca"}),
    ],
)
def test_builds_give_the_same_model_at_any_speed(bench, game, players, settings):
    settings = {"max_steps": 3000, **settings}
    fast, slow = (model(bench, ms, settings, num_envs=players, **race("--scene", game, "--wait-ms", ms)) for ms in "02")
    assert fast == slow
