import pytest
import torch
from players import free_port, race_build

from drillyard.envs.player import UnityPlayer
from drillyard.inference import runtime


@pytest.fixture(autouse=True)
def one_thread():
    """Stable-Baselines3's small networks crawl when torch's threads must share cores with a player."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


@pytest.fixture(autouse=True)
def repeatable_noise():
    """Seeds new networks' weights, and the noise of the models that are loaded next."""
    torch.manual_seed(0)
    runtime().set_seed(1)


@pytest.fixture
def race():
    """Launches the race's player on a scene, and closes it after the test."""
    players = []

    def launch(scene, *arguments, seed=0):
        arguments = ["--scene", scene, *arguments]
        players.append(UnityPlayer(race_build(), base_port=free_port(), seed=seed, additional_args=arguments))
        return players[-1]

    yield launch
    for player in players:
        player.close()
