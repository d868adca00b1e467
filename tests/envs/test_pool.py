"""What a pool needs of its players."""

from contextlib import closing
from functools import partial

from players import free_port, race_build
from wire_samples import KEY, Client, exchange, floats, hello, record

from drillyard.config import EngineSettings, EnvSettings
from drillyard.envs.player import UnityPlayer
from drillyard.envs.pool import Pool
from drillyard.envs.worker import WorkerEnvironment
from drillyard.steps import Reply
from drillyard.wire.messages import CLOSE, READY

START = [hello(), READY, exchange(record(floats([1.0]), id=7))]


def test_play_can_be_pressed_while_the_run_saves():
    """The Editor tries to connect only once."""
    port, again = free_port(), []

    def save():
        again.append(Client(port, START[:1]))
        again[0].thread.join()
        assert again[0].replies

    with closing(Pool(lambda *_: UnityPlayer(base_port=port), EnvSettings(), EngineSettings())) as pool:
        pool.on_loss = save
        pool.start(lambda player: None)
        with Client(port, [*START, CLOSE]):
            ((player, _),) = pool.receive()
            player.send({})
            assert pool.receive() == []
        with again[0] as editor:
            editor.send(*START[1:])
            ((player, first),) = pool.receive()
            assert first.steps[KEY].agent.tolist() == [7]
            pool.close()


def test_a_player_in_a_worker_still_tells_how_its_demos_store_images():
    make = partial(UnityPlayer, race_build(), base_port=free_port(), float_order="hwc")
    with closing(WorkerEnvironment(make, "The decoder")) as worker:
        worker.send(Reply(reset=True))
        assert worker.receive().steps
        assert worker.floats_hwc
