import socket
import subprocess
import sys
from contextlib import closing

import pygame
import pytest
from PIL import Image
from players import free_port
from sdk_probes import Probe, Trainer, adding

from drillyard.catalog import SCENES, load_scene
from drillyard.cli import main
from drillyard.demos import read_demo
from drillyard.envs.player import UnityPlayer
from drillyard.errors import SceneError
from drillyard.sdk import Academy, DemonstrationRecorder, SceneEnvironment
from drillyard.sdk.window import Window


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", SCENES)
def test_each_scene_paints_and_takes_keys(name):
    assert main(["watch", "--env", name, "--save", "still.png", "--steps", "2"]) == 0
    with Image.open("still.png") as picture:
        assert len(picture.getcolors()) > 3
    played = []
    with Academy(load_scene(name)) as academy:
        academy.keys = {"up", "right"}
        academy.on_records.append(lambda key, steps, actions: played.append(actions[0]))
        academy.step()
    assert played[0].continuous.tolist() == [1, 1] or played[0].discrete[0] == 2


def test_watch_saves_a_gif_at_the_scenes_speed(capsys):
    assert main(["watch", "--env", "Basic", "--save", "new/basic.gif", "--steps", "8"]) == 0
    with Image.open("new/basic.gif") as gif:
        assert (gif.n_frames, gif.info["duration"]) == (8, 150)
    assert "mean return 0.930, episodes 1" in capsys.readouterr().out


def test_the_keyboard_plays_and_is_recorded(monkeypatch):
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    down, up = pygame.KEYDOWN, pygame.KEYUP
    script = iter([[(down, "right"), (up, "right")], [(down, "left")], [], [], [], [(up, "left")], [(down, "escape")]])
    show = Window.show

    def press_and_show(window, picture, seconds):
        for kind, name in next(script):
            pygame.event.post(pygame.event.Event(kind, key=pygame.key.key_code(name)))
        return show(window, picture, 0)

    monkeypatch.setattr(Window, "show", press_and_show)
    assert main(["watch", "--env", "Basic", "--record", "mine.demo"]) == 0
    demo = read_demo("mine.demo")
    assert demo.steps.obs[0].argmax(1).tolist() == [10, 10, 11, 10, 9, 8, 7, 10]
    assert demo.actions.discrete[demo.answered, 0].tolist() == [0, 2, 1, 1, 1, 1]


def test_a_recorder_follows_one_agent_stops_at_its_limit_and_overwrites_nothing():
    for name in "Probe.demo", "Probe_0.demo":
        with Academy(adding(Probe(max_step=1), agent := Probe(max_step=2))) as academy:
            recorder = DemonstrationRecorder(agent, max_steps=6)
            for step in range(9):
                academy.step()
                if step == 2:
                    agent.disable()
                    agent.enable()
        assert recorder.path.as_posix() == f"Demonstrations/{name}"
        steps = read_demo(recorder.path).steps
        assert (steps.obs[0].ravel().tolist(), steps.ended.tolist()) == ([1, 2, 2, 1, 1, 1], [0, 0, 1, 0, 1, 0])


def test_a_recorder_that_stops_leaves_the_others_their_last_observations():
    with Academy(load_scene("Hallway"), num_areas=2) as academy:
        DemonstrationRecorder(academy.first_agent, max_steps=1)
        recorder = DemonstrationRecorder(academy.first_agent, row=1)
        with pytest.raises(SceneError, match=r"no row 2.* 0 to 1"):
            DemonstrationRecorder(academy.first_agent, row=2)
        for _ in range(8):
            academy.step()
    steps = read_demo(recorder.path).steps
    assert steps.obs[0][steps.ended].tolist() == [[1, 1, 0, 0]]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("watch --env Socer", "Did you mean 'Soccer'"),
        ("watch --env gym:CartPole-v1", "not a scene"),
        ("watch --env Basic --save x.mp4", ".gif or .png"),
        ("watch --env Basic --save x.gif --steps 99999", "at most"),
        ("watch none.onnx --env Basic --save x.gif", "no model or run"),
        ("serve Basic --mlagents-port 0", "1 to 65535"),
    ],
)
def test_bad_arguments_get_a_message(words, message, capsys, folder):
    assert main(words.split()) == 1
    assert message in capsys.readouterr().err
    assert not list(folder.iterdir())


def test_a_window_says_how_to_get_pygame(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "pygame", None)
    assert main(["watch", "--env", "Basic"]) == 1
    assert "drillyard[scenes]" in capsys.readouterr().err


@pytest.mark.parametrize("name", ["GridWorld", "DungeonEscape"])
def test_a_scene_is_the_same_over_grpc_as_in_process(name, folder):
    port = free_port()
    flags = ["-nographics", "-batchmode", "--mlagents-port", str(port), "-logFile", "logs/Player-0.log"]
    player = UnityPlayer(base_port=port, seed=4, num_areas=3)  # It takes the port before anything can dial it.
    with subprocess.Popen([sys.executable, "-m", "drillyard", "serve", name, *flags]) as process, closing(player):
        far, near = Trainer(player), Trainer(SceneEnvironment(load_scene(name), seed=4, num_areas=3))
        assert player.specs == near.env.specs
        for _ in range(50):
            [sent], [made] = far.step().exchange.steps.values(), near.step().exchange.steps.values()
            assert all((a == b).all() for a, b in zip(sent.obs, made.obs, strict=True))
            for column in "agent", "reward", "ended", "interrupted", "allowed", "group", "group_reward":
                assert (getattr(sent, column) == getattr(made, column)).all()
    assert process.returncode == 0
    assert "Connected" in (folder / "logs" / "Player-0.log").read_text()


def test_serve_plays_alone_when_no_trainer_answers(capsys):
    with socket.socket() as silent:  # While it holds the port, no other test's trainer can answer there.
        silent.bind(("127.0.0.1", 0))
        assert main(["serve", "Basic", "--port", str(silent.getsockname()[1]), "--wait", "0.1", "--steps", "15"]) == 0
    assert "mean return 0.930, episodes 2" in capsys.readouterr().out
