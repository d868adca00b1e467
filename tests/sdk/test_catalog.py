import subprocess
import sys
from contextlib import closing

import pytest
from players import is_running, wait_until
from sdk_probes import Trainer

from drillyard.catalog import SCENES, built_in_config, is_python, load_scene, open_environment
from drillyard.config import load_settings
from drillyard.demos import read_demo
from drillyard.errors import PlayerError, PlayerLostError, SceneError

GAME = """
import os, time
from sdk_probes import Probe

class Faulty(Probe):
    def on_action_received(self, actions):
        print("a game may print")
        {fault}

def build(academy):
    academy.add(Faulty())
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())
    return tmp_path


def game(folder, fault="pass"):
    (folder / "my_game.py").write_text(GAME.format(fault=fault))
    return f"{folder / 'my_game.py'}:build"


@pytest.mark.parametrize("name", SCENES)
def test_each_scene_has_a_configuration_for_its_behaviors(name):
    with closing(open_environment(name.lower(), num_areas=2)) as env:
        Trainer(env).step(20)
        assert {key.partition("?")[0] for key in env.specs} == load_settings(built_in_config(name)).behaviors.keys()


def test_the_shipped_demonstration_is_found_from_any_folder_and_fits():
    path = load_settings(built_in_config("Pyramids")).behaviors["Pyramids"].reward_signals.gail.demo_path
    spec = Trainer(open_environment("Pyramids")).env.specs["Pyramids?team=0"]
    assert read_demo(path, spec).steps.ended.sum() > 10


@pytest.mark.parametrize("target", ["my_game.py:build", "my_game.py", "my_game:build"])
def test_a_scene_is_found_by_file_or_module(folder, target):
    game(folder)
    assert Trainer(open_environment(target)).step().order == "D0"
    assert built_in_config(target) is None
    sys.modules.pop("my_game", None)


def test_a_file_wins_over_a_built_in_name_but_a_mere_folder_does_not(folder):
    (folder / "Basic").touch()
    (folder / "Soccer").mkdir()
    assert (is_python("Basic"), built_in_config("Basic"), is_python("Soccer")) == (False, None, True)


@pytest.mark.parametrize(
    ("target", "error", "message"),
    [
        ("3DBal", PlayerError, "Did you mean '3DBall'"),
        ("builds/nothing", PlayerError, "no build at"),
        ("nothing.py:build", SceneError, "no Python file"),
        ("no.such.module:build", SceneError, "no module"),
        ("my_game.py:biuld", SceneError, "Did you mean 'build'"),
    ],
)
def test_a_wrong_target_says_what_is_missing(folder, target, error, message):
    game(folder)
    with pytest.raises(error, match=message):
        open_environment(target)


def test_a_scene_says_how_to_get_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pymunk", None)
    monkeypatch.delitem(sys.modules, "drillyard.examples.soccer", raising=False)
    with pytest.raises(SceneError, match=r"drillyard\[scenes\]"):
        load_scene("Soccer")


@pytest.mark.parametrize("target", ["GridWorld", "gym:CartPole-v1"])
def test_a_worker_plays_just_as_this_process_does(target):
    seen = []
    for separate in False, True:
        with closing(open_environment(target, seed=3, num_areas=4, separate_process=separate)) as env:
            [steps] = Trainer(env).step(30).exchange.steps.values()
            seen.append((dict(env.specs), steps.obs[0].tolist()))
    assert seen[0] == seen[1]
    assert env.process.returncode == 0


def test_in_process_a_hooks_exception_propagates(folder):
    with pytest.raises(ZeroDivisionError):
        Trainer(open_environment(game(folder, "1 / 0"))).step()


@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("1 / 0", SceneError, r"(?s)my_game.py\", line 8, in on_action_received.*ZeroDivisionError"),
        ("self.add_reward(float('nan'))", SceneError, "^Agent 0"),
        ("os._exit(3)", PlayerLostError, "worker 2.* code 3"),
        ("time.sleep(99)", PlayerLostError, "not answered"),
    ],
)
def test_a_workers_fault_is_reported_and_it_ends(folder, fault, error, message):
    with closing(open_environment(game(folder, fault), worker_id=2, separate_process=True)) as env:
        trainer = Trainer(env)
        env._timeout = 0.3 if "sleep" in fault else 60  # Starting may be slow, so the limit is lowered only now.
        with pytest.raises(error, match=message):
            trainer.step()
    assert not is_running(env.process.pid)


def test_a_busy_worker_does_not_outlive_a_killed_parent(folder):
    script = f"""
import sys, time
sys.path[:] = {sys.path!r}
from drillyard.catalog import open_environment
from drillyard.steps import Reply
from sdk_probes import Trainer
env = Trainer(open_environment({game(folder, "time.sleep(99)")!r}, separate_process=True)).env
env.send(Reply())
print(env.process.pid, flush=True)
time.sleep(99)
"""
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) as parent:
        worker = int(parent.stdout.readline())
        assert is_running(worker)
        parent.kill()
    wait_until(lambda: not is_running(worker))
