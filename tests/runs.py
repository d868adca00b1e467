"""Whole training runs, tiny enough for tests: in this process, or as the real command."""

import ipaddress
import json
import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import torch
from players import race_build
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import drillyard
from drillyard.config.document import merge

FOREVER = 10**9
TINY = {
    "trainer_type": "ppo",
    "hyperparameters": {"batch_size": 64, "buffer_size": 256},
    "network_settings": {"hidden_units": 8, "num_layers": 1, "normalize": True},
    "time_horizon": 8,
    "max_steps": 600,
    "summary_freq": 200,
}
SAC = {"trainer_type": "sac", "hyperparameters": {"buffer_size": 2000, "steps_per_update": 40}}


def scene(name):
    """One of the games in mishaps.py, as `--env` takes it."""
    return f"{Path(__file__).with_name('mishaps.py')}:{name}"


def race(*arguments):
    return {"env": race_build(), "env_args": [str(argument) for argument in arguments]}


def lessons(behavior, *thresholds):
    """A curriculum for the parameter `level`, whose value is the lesson's number. It goes by progress."""
    plan = [{"name": f"Lesson{number}", "value": number} for number in range(len(thresholds) + 1)]
    for lesson, threshold in zip(plan, thresholds, strict=False):
        lesson["completion_criteria"] = {"behavior": behavior, "measure": "progress", "threshold": threshold}
    return {"environment_parameters": {"level": {"curriculum": plan}}}


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def events(folder):
    return EventAccumulator(str(folder), {"histograms": 0}).Reload()


def curve(folder, tag):
    """By step, what TensorBoard shows for the behavior whose folder this is."""
    return {event.step: event.value for event in events(folder).Scalars(tag)}


def descendants(pid=None):
    return [child.pid for child in psutil.Process(pid).children(recursive=True)]


def listening_beyond_loopback():
    """The addresses on which this process and its descendants listen, other than loopback's."""
    addresses = []
    for pid in [os.getpid(), *descendants()]:
        with suppress(psutil.NoSuchProcess):
            addresses += [s.laddr.ip for s in psutil.Process(pid).net_connections() if s.status == psutil.CONN_LISTEN]
    assert addresses or sys.platform == "win32"  # Wine does not say which process a socket belongs to.
    return [ip for ip in addresses if not ipaddress.ip_address(ip.removeprefix("::ffff:")).is_loopback]


class Bench:
    """A results folder. `settings` are laid over TINY for every behavior, and `top` over the whole configuration."""

    def __init__(self, folder):
        self.home, self.results = folder, folder / "results"
        self.run = self.results / "ppo"

    def config(self, settings=None, top=None):
        return merge({"default_settings": merge(TINY, settings or {}), "torch_settings": {"device": "cpu"}}, top or {})

    def train(self, settings=None, top=None, **flags):
        flags = {"env": scene("calm"), "results_dir": self.results, **flags}
        return drillyard.train(self.config(settings, top), **flags)

    def words(self, *flags, settings=None, top=None):
        (self.home / "config.yaml").write_text(json.dumps(self.config(settings, top)), "utf-8")
        return [sys.executable, "-m", "drillyard", "train", "config.yaml", "--seed=0", *map(str, flags)]

    @contextmanager
    def command(self, *flags, settings=None, top=None, environ=(), **options):
        """Starts `drillyard train`. What it prints goes to `output`, unless told otherwise."""
        with (self.home / "output.txt").open("wb") as log:
            options = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log, **options}
            words = self.words(*flags, settings=settings, top=top)
            with subprocess.Popen(words, cwd=self.home, env=os.environ | dict(environ), **options) as process:
                try:
                    yield process
                finally:
                    process.kill()

    @property
    def output(self):
        return (self.home / "output.txt").read_text("utf-8", "replace")

    @property
    def status(self):
        return json.loads((self.run / "run_logs/training_status.json").read_bytes())

    def state(self, behavior="Dot", file="checkpoint.pt"):
        return torch.load(self.run / behavior / file, weights_only=True)

    def files(self):
        return {path.relative_to(self.run).as_posix() for path in snapshot(self.run)}

    def events(self, behavior="Dot"):
        return events(self.run / behavior)

    def curve(self, tag, behavior="Dot"):
        return curve(self.run / behavior, tag)

    @contextmanager
    def unchanged(self):
        before = snapshot(self.run)
        yield
        assert snapshot(self.run) == before
