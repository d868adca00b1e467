import pytest
from players import free_port, race_build

from drillyard.envs.player import UnityPlayer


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
