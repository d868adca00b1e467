"""Kills `drillyard train` at random moments, and checks that every resume goes on from a whole checkpoint.

    python tests/kills.py --kills 100

Runs save at every chance, so most kills land in a save. Each kill's resume is the next one's victim. What was
committed is read from `training_status.json`, which takes its place after the checkpoints of the same save.
"""

import argparse
import json
import multiprocessing
import os
import random
import re
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import psutil

from drillyard import cli
from drillyard.inference import open_session
from drillyard.training.saving.checkpoints import read_checkpoint, read_newest

PROCESSES = multiprocessing.get_context("spawn" if sys.platform == "win32" else "forkserver")
PLAYER = Path(__file__).resolve().parents[1] / "tests" / "race_player.py"
MAX_STEPS, SNAPSHOT_STEPS, WINDOW, PATIENCE = 1_000_000, 200, 20, 120
COMMON = {"max_steps": MAX_STEPS, "time_horizon": 8, "checkpoint_interval": 40, "summary_freq": 80}
ON_POLICY = {"trainer_type": "ppo", "hyperparameters": {"batch_size": 64, "buffer_size": 256}}
OFF_POLICY = {"trainer_type": "sac", "hyperparameters": {"steps_per_update": 20, "save_replay_buffer": True}}
SELF_PLAY = {"self_play": {"save_steps": SNAPSHOT_STEPS, "team_change": 600, "swap_steps": 100, "window": WINDOW}}
CASES = {"ppo": ("Balance", ON_POLICY), "sac": ("Balance", OFF_POLICY), "self-play": ("Duel", ON_POLICY | SELF_PLAY)}


def configuration(behavior, settings):
    def lesson(number):
        criteria = {"behavior": behavior, "measure": "progress", "threshold": (number + 1) * 300 / MAX_STEPS}
        return {"name": f"Lesson{number}", "value": number, "completion_criteria": criteria}

    plan = [*map(lesson, range(100)), {"name": "Last", "value": 100}]
    return {
        "behaviors": {behavior: COMMON | settings | {"network_settings": {"hidden_units": 32, "normalize": True}}},
        "environment_parameters": {"level": {"curriculum": plan}},
    }


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.002)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def train(home, log, words):
    """The command, in a process that has had torch imported for it where the system allows that."""
    os.chdir(home)
    with log.open("ab") as file:
        for stream in sys.stdout, sys.stderr:
            os.dup2(file.fileno(), stream.fileno())
    sys.exit(cli.main(words))


class Victim:
    def __init__(self, home, behavior, settings):
        self.home, self.behavior, self.run = home, behavior, home / "results" / "ppo"
        self.state = None  # of the checkpoint that the next start must load
        self.committed = False  # whether any save has been completed
        home.mkdir()
        (home / "config.yaml").write_text(json.dumps(configuration(behavior, settings)))

    def is_writing(self, since):
        with suppress(FileNotFoundError):
            return any(draft.stat().st_mtime > since for draft in self.run.rglob("*.part"))
        return True

    def start_and_kill(self, rng):
        """Returns whether files were being written."""
        log, flags, started = self.home / "log.txt", ["--resume"] * self.run.exists(), time.time()
        game = ["--env", str(PLAYER), "--env-args", "--scene", self.behavior.lower()]
        summaries = rng.randrange(5)
        log.write_bytes(b"")
        trainer = PROCESSES.Process(target=train, args=(self.home, log, ["train", "config.yaml", *flags, *game]))
        trainer.start()
        try:
            wait_until(lambda: not trainer.is_alive() or log.read_text().count("Step:") >= summaries)
            # Exporting takes most of a save's time, so some kills wait for the writing.
            if not summaries or rng.random() < 0.5:
                wait_until(lambda: not trainer.is_alive() or self.is_writing(started))
            time.sleep(rng.choice([0.02, 0.2]) * rng.random())
            assert trainer.is_alive(), log.read_text()
            players = psutil.Process(trainer.pid).children(recursive=True)
        finally:
            trainer.kill()
            trainer.join()
        wait_until(lambda: all(map(is_gone, players)))
        self.check_resume(log.read_text())
        self.check_files()
        return self.is_writing(started)

    def check_resume(self, log):
        assert "cannot be read" not in log or not self.committed, log  # It would be about SAC's replay.
        if self.state:
            assert int(re.search(r"goes on at step (\d+)", log)[1]) == self.state["step"], log
            assert int(re.search(r"starts in lesson (\d+)", log)[1]) == self.state["run"]["lessons"]["level"], log

    def check_files(self):
        for path in self.run.rglob("*.pt"):
            read_checkpoint(path)
        for path in self.run.rglob("*.onnx"):
            open_session(path.read_bytes())
        status, checkpoint = self.run / "run_logs" / "training_status.json", read_newest(self.run / self.behavior)
        if checkpoint is None:
            assert self.state is None and not status.exists()
            return
        old, new = self.state or checkpoint.state, checkpoint.state
        self.state, self.committed = new, status.exists()
        committed = json.loads(status.read_bytes()) if status.exists() else {}
        own = committed.get(self.behavior, {})
        step = own.get("final_checkpoint", {}).get("steps", 0)
        lesson = committed.get("level", {}).get("lesson_num", 0)
        assert new["step"] >= max(old["step"], step)
        assert new["run"]["lessons"]["level"] >= max(old["run"]["lessons"]["level"], lesson)
        if league := new["league"]:
            assert len(league["snapshots"]) >= len(old["league"]["snapshots"])
            assert max(old["league"]["saved_at"], new["step"] - SNAPSHOT_STEPS) <= league["saved_at"]
            assert new["step"] > step or league["elo"] == own["elo"]
            if len(league["snapshots"]) < WINDOW:  # Until the window is full, the first opponent stays.
                first, was = league["snapshots"][0], old["league"]["snapshots"][0]
                assert all(first["weights"][key].equal(tensor) for key, tensor in was["weights"].items())


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    options = parser.parse_args()
    multiprocessing.set_forkserver_preload(["drillyard.training.run", "drillyard.training.api", "onnxruntime"])
    rng, in_saves = random.Random(options.seed), 0
    with tempfile.TemporaryDirectory() as home:
        victims = {name: Victim(Path(home, name), *CASES[name]) for name in options.cases}
        for kill in range(options.kills):
            in_saves += victims[options.cases[kill % len(victims)]].start_and_kill(rng)
        steps = {name: victim.state["step"] for name, victim in victims.items() if victim.state}
    print(json.dumps({"kills": options.kills, "while_writing": in_saves, "steps": steps}))


if __name__ == "__main__":
    main()
