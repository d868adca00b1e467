"""Accidents that befall the trainer's own process, run as the real command."""

import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from players import is_running, race_build, wait_until
from runs import FOREVER, descendants, lessons, race, scene, snapshot

from drillyard.errors import RunError

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals, limits or terminals")
slow = pytest.mark.slow
ENDLESS = {"max_steps": FOREVER}
RACE = "--env", race_build()
PATIENCE = 120  # seconds


def under_way(bench, behavior="Balance"):
    wait_until((bench.run / behavior / "checkpoint.pt").exists, PATIENCE)


def ends_saved(bench, process, behavior="Balance"):
    assert process.wait(PATIENCE) == 0, bench.output
    assert "Traceback" not in bench.output
    assert bench.status[behavior]["final_checkpoint"]["steps"] == bench.state(behavior)["step"] > 0
    assert (bench.run / f"{behavior}.onnx").is_file()


def test_after_a_kill_no_player_is_left_and_the_run_resumes(bench, caplog):
    top = lessons("Balance", 1e-7)
    with bench.command(*RACE, "--num-envs", 2, settings=ENDLESS | {"checkpoint_interval": 300}, top=top) as process:
        wait_until((bench.run / "Balance.onnx").exists, PATIENCE)
        players = descendants(process.pid)
    assert len(players) >= 2
    wait_until(lambda: not any(map(is_running, players)))
    bench.train(top=top, resume=True, **race())
    assert int(re.search(r"goes on at step (\d+)", caplog.text)[1]) >= 300
    assert "starts in lesson 1" in caplog.text
    assert not any(name.endswith(".part") for name in bench.files())


@posix
def test_sigterm_in_a_long_update_saves_at_once_with_the_lesson(bench):
    settings = ENDLESS | {"hyperparameters": {"num_epoch": 20_000}}
    with bench.command(*RACE, settings=settings, top=lessons("Balance", 1e-9)) as process:
        wait_until(lambda: "Step: 200" in bench.output, PATIENCE)
        time.sleep(0.5)
        process.terminate()
        ends_saved(bench, process)
    assert "Step: 400" not in bench.output
    assert bench.status["level"] == {"lesson_num": 1}


@slow
@posix
def test_ctrl_c_pressed_again_and_again_still_saves(bench):
    with bench.command(*RACE, settings=ENDLESS, start_new_session=True) as process:
        under_way(bench)
        while process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)
            time.sleep(0.01)
        ends_saved(bench, process)


@slow
@posix
@pytest.mark.parametrize("moment", ["importing torch", "waiting for the player"])
def test_ctrl_c_before_the_game_connects_changes_nothing(bench, moment):
    bench.train()
    (bench.home / "mute.py").write_text("import time; time.sleep(600)")
    with bench.unchanged(), bench.command("--env", "mute.py", "--force") as process:
        wait_until(lambda: len(descendants(process.pid)) == 2, PATIENCE)
        players, trainer = descendants(process.pid), psutil.Process(process.pid)
        time.sleep(0.3)
        wait_until(lambda: moment == "importing torch" or trainer.cpu_percent(0.5) < 5, PATIENCE)
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 130
    assert "Traceback" not in bench.output
    assert not any(map(is_running, players))


@slow
@posix
def test_closing_the_terminal_saves(bench):
    import fcntl
    import pty
    import termios

    window, terminal = pty.openpty()
    streams = {"stdin": terminal, "stdout": terminal, "stderr": terminal, "start_new_session": True}
    streams["preexec_fn"] = lambda: fcntl.ioctl(0, termios.TIOCSCTTY)
    with bench.command(*RACE, settings=ENDLESS, environ={"TERM": "xterm"}, **streams) as process:
        os.close(terminal)
        shown = b""
        while b"steps/s" not in shown or b"Step: 400" not in shown:
            shown += os.read(window, 4096)
        os.close(window)
        ends_saved(bench, process)


@slow
def test_a_run_goes_on_when_its_reader_has_left(bench):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with bench.command("--env", scene("calm"), settings={"max_steps": 30_000}, **streams) as process:
        process.stdout.readline()
        process.stdout.close()
        ends_saved(bench, process, "Dot")
    assert bench.state()["step"] > 30_000


@slow
def test_a_second_trainer_is_turned_away(bench):
    with bench.command(*RACE, settings=ENDLESS) as process:
        under_way(bench)
        second = subprocess.run(bench.words(*RACE, "--force"), cwd=bench.home, capture_output=True, text=True)
        assert process.poll() is None
    assert second.returncode == 1
    assert second.stderr.startswith("drillyard: Another trainer is using")


@slow
@posix
@pytest.mark.parametrize("flag", ["--resume", "--force"])
def test_a_disk_that_is_full_from_the_start_keeps_the_old_run(bench, flag):
    import resource

    bench.train()
    limit = {"preexec_fn": lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4096, 4096))}
    with bench.unchanged(), bench.command("--env", scene("calm"), flag, settings=ENDLESS, **limit) as process:
        assert process.wait(PATIENCE) == 1
    assert "What was saved before is intact" in bench.output
    assert "Traceback" not in bench.output


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
def test_a_disk_that_fills_up_keeps_what_was_saved_and_fails(bench):
    settings, streams = ENDLESS | {"checkpoint_interval": 300}, {"stderr": subprocess.PIPE, "text": True}
    with bench.command("--env", scene("calm"), settings=settings, **streams) as process:
        wait_until((bench.run / "Dot.onnx").exists, PATIENCE)
        psutil.Process(process.pid).rlimit(psutil.RLIMIT_FSIZE, (4096, 4096))
        complaint = process.stderr.read()
        assert process.wait(PATIENCE) == 1
    assert "drillyard: Cannot write" in complaint
    assert "Traceback" not in complaint
    step = bench.state()["step"]
    assert step >= 300
    assert not any(name.endswith(".part") for name in bench.files())
    assert bench.train({"max_steps": step + 300}, resume=True).behaviors["Dot"].steps > step + 300


@posix
def test_a_read_only_results_folder_is_refused_but_can_be_played(bench):
    bench.train()
    before, paths = snapshot(bench.results), [bench.results, *bench.results.rglob("*")]
    for path in paths:
        path.chmod(0o555)
    try:
        if os.access(bench.results, os.W_OK):
            pytest.skip("this user can write anywhere")
        for flags in {"resume": True}, {"run_id": "new"}:
            with pytest.raises(RunError, match="a folder that you may write to"):
                bench.train(**flags)
        assert bench.train(env=scene("interrupted"), resume=True, inference=True).interrupted
        assert snapshot(bench.results) == before
    finally:
        for path in paths:
            path.chmod(0o755)


@slow
def test_kills_at_random_moments_all_resume():
    kills = Path(__file__).parents[1] / "kills.py"
    done = subprocess.run([sys.executable, kills, "--kills", "6"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
