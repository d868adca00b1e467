"""Collectors on real Ray clusters, all on this machine's loopback."""

import os
import signal
import sys
from collections import Counter
from importlib.util import find_spec
from unittest import mock

import psutil
import pytest
import yaml
from games import RACE, SCENES, score
from players import closed_port, is_running, wait_until
from runs import FOREVER, descendants, lessons, listening_beyond_loopback, race, scene

import drillyard
from drillyard.config import load_settings
from drillyard.errors import ConfigError, RunError
from drillyard.training.build import Builder
from drillyard.training.interrupts import SIGNALS
from drillyard.training.scale import cluster
from drillyard.training.scale.fleet import Fleet

needs_ray = pytest.mark.skipif(not find_spec("ray"), reason="needs the extra `ray`")


def at_turns(monkeypatch, act):
    """Calls `act(fleet)` before each turn."""
    turn = Fleet.turn
    monkeypatch.setattr(Fleet, "turn", lambda fleet: (act(fleet), turn(fleet))[1])


def test_a_cluster_that_does_not_answer_is_reported(bench):
    with closed_port() as port, pytest.raises(RunError, match=r"No Ray cluster answers at 127\.0\.0\.1:\d+.*ray start"):
        bench.train(ray=f"127.0.0.1:{port}")
    assert not (bench.run / "Dot").exists()


def test_a_configuration_taken_for_the_address_is_reported(bench):
    with pytest.raises(ConfigError, match="goes before --ray"):
        bench.train(ray="config.yaml")


@pytest.fixture
def environment():
    """Ray's settings live in the environment, and must not outlive the test."""
    before = dict(os.environ)
    os.environ |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": "a" * 64, "PYTHONPATH": os.pathsep.join(sys.path)}
    yield
    os.environ.clear()
    os.environ.update(before)


@pytest.mark.slow
@needs_ray
def test_a_local_ray_stays_on_loopback_and_runs_lessons_and_self_play(bench, monkeypatch, environment):
    before, exposed, handlers, commands = set(descendants()), [], set(), []

    def look(fleet):
        if not exposed and all(remote.host for remote in fleet.remotes):
            exposed.append(listening_beyond_loopback())
            handlers.update(signal.getsignal(number).__name__ for number in SIGNALS)
            commands.extend(psutil.Process(pid).as_dict(["cmdline"])["cmdline"] for pid in descendants())

    at_turns(monkeypatch, look)
    self_play = {"save_steps": 500, "swap_steps": 200, "team_change": 1000}
    settings = {"max_steps": 4000, "self_play": self_play}
    bench.train(settings, lessons("Dot", 0.4), env=scene("teams"), ray="local", collectors=1)
    assert (exposed, handlers) == ([[]], {"_handle"})
    assert "gcs_server" in str(commands) and "dashboard.py" not in str(commands)  # That one asks metadata servers.
    returns = list(bench.curve("Environment/Cumulative Reward").values())
    assert (returns[0], returns[-1]) == (0, 5)  # Each of an episode's five decisions pays the lesson's number.
    assert bench.state()["league"]["changed_at"] > 3000
    assert len(bench.state()["league"]["snapshots"]) > 4
    assert bench.curve("Self-play/ELO")
    assert max(bench.curve("Policy/Collector Lag").values()) <= 2
    wait_until(lambda: not any(map(is_running, set(descendants()) - before)))


@pytest.mark.slow
@needs_ray
def test_a_collector_that_hangs_is_replaced_and_one_that_exits_is_reported(bench, monkeypatch, caplog, environment):
    def lose_patience(fleet):
        for remote in fleet.remotes:
            if remote.serial == 0 and (bench.home / "hung").exists():
                remote.hung_at -= fleet.patience

    def replaced(summary):
        """Whether the third collector to start is past meeting the behavior, and plays."""
        return parcels[2] > 5

    parcels, unpack = Counter(), Fleet._unpack
    monkeypatch.setattr(Fleet, "_unpack", lambda f, own, *rest: parcels.update([own.serial]) or unpack(f, own, *rest))
    monkeypatch.chdir(bench.home)
    at_turns(monkeypatch, lose_patience)
    auto = {"default_settings": {"trainer_type": "auto", "max_steps": FOREVER, "summary_freq": 200}}
    with cluster.connected(cluster.LOCAL, 2):
        drillyard.train(auto, env=scene("hanging"), ray="local", collectors=2, seed=0, callback=replaced)
        assert caplog.text.count("was lost") == caplog.text.count("Collector 0 was lost. Another starts") == 1
        # Auto halves the horizon for the 16 agents of both collectors.
        assert load_settings(bench.run / "configuration.yaml").behavior("Dot").time_horizon == 8
        with pytest.raises(RunError, match=r"(?s)Collector 0 on .*SystemExit"):
            bench.train(env=scene("exiting"), ray="local", run_id="exiting")


@pytest.mark.slow
@needs_ray
@pytest.mark.skipif(sys.platform == "win32", reason="Ray's clusters are experimental on Windows")
def test_two_nodes_train_the_squad_to_its_target_although_one_is_lost(bench, monkeypatch, caplog, environment):
    cluster.import_ray(loopback=True)
    from ray.cluster_utils import Cluster

    with cluster.without_api_server():
        nodes = Cluster(initialize_head=True, head_node_args={"include_dashboard": False, "resources": {"TPU": 0}})
    try:
        second = nodes.add_node(resources={"TPU": 0})

        def lose_a_node(fleet):
            side = fleet.sides.get("Squad?team=0")
            if nodes.worker_nodes and side and side.trainer.step > 8000 and all(own.host for own in fleet.remotes):
                assert listening_beyond_loopback() == []
                nodes.remove_node(second, allow_graceful=False)

        at_turns(monkeypatch, lose_a_node)
        flags = {"ray": nodes.address, "results_dir": bench.results, "seed": 1, "torch_device": "cpu"}
        config = yaml.safe_load((RACE / "configs/squad-poca.yaml").read_text())
        config["behaviors"]["Squad"] |= {"max_steps": 200_000, "summary_freq": 5000, "checkpoint_interval": 5000}
        scores = []

        def passed(summary):
            """Such a run does not repeat, so it goes on until a model saved after the loss has the score."""
            if "was lost" in caplog.text:
                scores.append(score(SCENES["squad"], bench.run / "Squad.onnx", deterministic=False))
            return len(scores) > 1 and scores[-1] >= SCENES["squad"].target

        with mock.patch.object(Builder, "trainer", autospec=True, side_effect=Builder.trainer) as built:
            drillyard.train(config, **flags, **race("--scene", "squad"), float_image_order="hwc", callback=passed)
        assert built.call_args.kwargs["floats_hwc"]  # Demonstrations would be read as the distant player writes.
        assert not nodes.worker_nodes
        assert "was lost. Another starts" in caplog.text
        assert scores[-1] >= SCENES["squad"].target

        with bench.unchanged(), pytest.raises(RunError, match=r"(?s)Collector 0 on .*no-such-build.*Every node needs"):
            drillyard.train(config, **flags, env=bench.home / "no-such-build", resume=True)
    finally:
        nodes.shutdown()
