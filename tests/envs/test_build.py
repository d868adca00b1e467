"""Finding, launching and losing builds, with real processes."""

import json
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psutil
import pytest
from players import free_port, is_running, race_build, wait_until

from drillyard.envs import UnityTimeOutException, UnityWorkerInUseException
from drillyard.envs.build import build_arguments, find_build
from drillyard.envs.player import UnityPlayer
from drillyard.errors import PlayerError, PlayerLostError
from drillyard.steps import Reply
from drillyard.wire import messages

# A wrapper script whose game never connects, and which says when both are running.
WRAPPER = """
import os, pathlib, subprocess, sys
game = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(120)"])
pathlib.Path(__file__).with_name("pids").write_text(f"{os.getpid()} {game.pid} ready")
game.wait()
"""


def launch(build, *arguments, **options):
    player = UnityPlayer(build, **{"base_port": free_port(), "additional_args": arguments, **options})
    player.send(Reply(reset=True))
    return closing(player)


def play(player, exchanges):
    for _ in range(exchanges):
        steps = player.receive().steps
        player.send(Reply({k: player.specs[k].action_spec.empty_action(len(steps[k].deciding())) for k in steps}))


def script(folder, source):
    (folder / "my game.py").write_text(source)
    return folder / "my game.py"


def wrapper_pids(folder):
    file = folder / "pids"
    wait_until(lambda: file.exists() and file.read_text().endswith("ready"))
    return [int(pid) for pid in file.read_text().split()[:2]]


@pytest.mark.parametrize(
    ("platform", "name", "files"),
    [
        ("linux", "my.apps/game", ["my.apps/game.x86_64", "my.apps/game.x86", "my.apps/game"]),
        ("linux", "game.exe ", ["game.x86"]),
        ("linux", "game[1] v1.2", ["game[1] v1.2"]),
        ("darwin", "game.app", ["game.app/Contents/MacOS/game", "game.app/Contents/MacOS/another"]),
        ("darwin", "game", ["game.app/Contents/MacOS/Product", "game.app/Contents/MacOS/.DS_Store"]),
        ("win32", "game", ["game.exe", "game/other.exe"]),
        ("win32", "game", ["game/Zoo.exe", "game/UnityCrashHandler64.exe"]),
    ],
)
def test_the_first_of_these_files_is_the_build(tmp_path, monkeypatch, platform, name, files):
    monkeypatch.chdir(tmp_path)
    for file in map(Path, files):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch()
    assert find_build(name, platform) == Path(files[0]).absolute()


def test_a_missing_build_is_named(tmp_path):
    with pytest.raises(PlayerError, match=r"no build at .*nothing"):
        UnityPlayer(tmp_path / "nothing")


@pytest.mark.parametrize("name", ["~no-such-user/game", "a" * 300], ids=["home", "long"])
def test_a_path_that_cannot_be_looked_up_is_a_missing_build(name):
    with pytest.raises(PlayerError, match="no build at"):
        find_build(name)


def test_a_file_that_cannot_run_is_named_and_its_port_is_freed(tmp_path):
    (tmp_path / "game.exe").write_text("not a program")
    port = free_port()
    with pytest.raises(PlayerError, match="cannot be started"):
        UnityPlayer(tmp_path / "game.exe", base_port=port)
    UnityPlayer(base_port=port).close()


def test_arguments_come_in_unitys_order_and_a_users_log_file_wins():
    log = Path("Player-0.log")
    wanted = ["-nographics", "-batchmode", "--mlagents-port", "7", "-logFile", str(log.absolute()), "a b"]
    assert build_arguments(7, True, log, ["a b"]) == wanted
    assert build_arguments(7, False, log, ["-LOGFILE", "x"]) == ["--mlagents-port", "7", "-LOGFILE", "x"]


def test_a_build_moves_off_a_busy_default_port_ignores_proxies_and_quits_cleanly(
    tmp_path, monkeypatch, patient_closing
):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = taken.getsockname()[1]
        monkeypatch.setattr(messages, "BUILD_PORT", busy)
        for name in "http_proxy", "https_proxy", "grpc_proxy":
            monkeypatch.setenv(name, f"http://127.0.0.1:{busy}")
        for name in "no_proxy", "NO_PROXY", "no_grpc_proxy":
            monkeypatch.delenv(name, raising=False)
        with pytest.raises(UnityWorkerInUseException, match="another base port"):
            UnityPlayer(race_build(), base_port=busy)
        with launch(race_build(), "--report", str(tmp_path), base_port=None) as player:
            play(player, 3)
    assert player.port != busy
    (report,) = tmp_path.glob("*.json")  # The player writes it only when it ends by itself.
    assert json.loads(report.read_text())["decisions"] == 4 * 12


def test_a_build_that_dies_at_once_is_reported_with_its_code_log_and_output(tmp_path):
    source = "import sys; open(sys.argv[-1], 'w').write('old\\n' * 9000 + 'No GPU'); print('Goodbye'); sys.exit(3)"
    with (
        launch(script(tmp_path, source), log_folder=tmp_path, worker_id=1, base_port=free_port() - 1) as player,
        pytest.raises(PlayerError, match=r"(?s)never connected.*exit code 3.*Player-1.log.*No GPU.*Goodbye") as caught,
    ):
        player.receive()
    assert not isinstance(caught.value, PlayerLostError)
    assert len(str(caught.value)) < 1000


def test_a_crash_is_noticed_without_waiting_for_the_timeout():
    with launch(race_build(), "--crash-after", "3", timeout_wait=float("inf")) as player:
        play(player, 2)
        with pytest.raises(PlayerLostError, match="exit code 139"):
            player.receive()


@pytest.mark.parametrize(
    ("exchanges", "error", "message"),
    [(0, UnityTimeOutException, "connected, but no agent asked for a decision"), (1, PlayerLostError, "has hung")],
)
def test_a_silent_build_is_reported_and_killed(exchanges, error, message):
    with launch(race_build(), "--hang-after", str(exchanges + 1)) as player:
        wait_until(lambda: not player._server.inbox.empty())  # Starting up may take as long as it needs.
        play(player, exchanges)
        player._timeout = 0.5
        with pytest.raises(error, match=message):
            player.receive()
    assert not is_running(player._build.process.pid)


def test_closing_a_build_that_never_connected_ends_its_children_too(tmp_path):
    with launch(script(tmp_path, WRAPPER), timeout_wait=0.1) as player:
        pids = wrapper_pids(tmp_path)
        with pytest.raises(UnityTimeOutException, match=f"never connected to port {player.port}"):
            player.receive()
    wait_until(lambda: not any(map(is_running, pids)))


@pytest.mark.parametrize("ending", ["killed", "returns"])
def test_no_player_outlives_the_trainer(tmp_path, ending):
    source = "import os, sys; from drillyard.envs import UnityEnvironment as E; E(sys.argv[1], 0, int(sys.argv[2]));"
    command = [sys.executable, "-c", f"{source} print(os.getpid(), flush=True); sys.stdin.read()"]
    command += [str(script(tmp_path, WRAPPER)), str(free_port())]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as trainer:
        pid, pids = int(trainer.stdout.readline()), wrapper_pids(tmp_path)
        assert all(map(is_running, pids))
        if ending == "killed":
            psutil.Process(pid).kill()
    assert (trainer.returncode == 0) == (ending == "returns")
    wait_until(lambda: not any(map(is_running, pids)))
