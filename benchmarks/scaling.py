"""What many players and machines cost the trainer: `python benchmarks/scaling.py decoding|ray`."""

import pickle
import sys
import tempfile
import time
from collections import Counter
from contextlib import closing
from functools import partial
from pathlib import Path
from unittest import mock

import psutil
import yaml

import drillyard
from drillyard.envs.player import UnityPlayer
from drillyard.sdk.worker import WorkerEnvironment
from drillyard.steps import Reply

ROOT = Path(__file__).resolve().parents[1]
BUILD = str(ROOT / "tests" / "race_player.py")


def decoding(scene, exchanges, in_worker):
    """Microseconds of processor time for an exchange: in this process, and in the worker."""
    make = partial(UnityPlayer, BUILD, additional_args=["--scene", scene])
    with closing(WorkerEnvironment(make, scene) if in_worker else make()) as game:
        processes = [psutil.Process(), *([psutil.Process(game.process.pid)] if in_worker else [])]
        game.send(Reply(reset=True))
        for exchange in range(exchanges + 1):
            steps = game.receive().steps
            if not exchange:
                before = [sum(process.cpu_times()[:2]) for process in processes]
            counts = {key: len(own.deciding()) for key, own in steps.items()}
            game.send(Reply({key: game.specs[key].action_spec.empty_action(n) for key, n in counts.items() if n}))
        return [round((sum(p.cpu_times()[:2]) - b) / exchanges * 1e6) for p, b in zip(processes, before, strict=True)]


def learner_costs(case, steps):
    """For each step that a collector sends: its bytes, and the microseconds of the learner's loop."""
    from drillyard.training.fleet import Fleet
    from drillyard.training.trainer import Trainer

    totals, turn, unpack, advance = Counter(), Fleet.turn, Fleet._unpack, Trainer.advance

    def timed_turn(fleet):
        start, known = time.thread_time(), bool(fleet.sides)  # Processor time, which leaves out the waiting.
        players = turn(fleet)
        totals["receiving"] += known * (time.thread_time() - start)
        return players

    def weighed_unpack(fleet, remote, errand, parcel):
        start = time.thread_time()
        totals["bytes"] += len(pickle.dumps(parcel, 5))
        totals["rows"] += sum(len(recorded.steps) for recorded in parcel.recorded.values())
        totals["receiving"] -= time.thread_time() - start
        return unpack(fleet, remote, errand, parcel)

    def timed_advance(trainer, *arguments):
        start = time.perf_counter()
        episodes = advance(trainer, *arguments)
        trainer.learner.finish()  # With enough collectors, the critic no longer has time to catch up unseen.
        totals["learning"] += time.perf_counter() - start
        return episodes

    config = yaml.safe_load((ROOT / "benchmarks/race/configs" / f"{case}.yaml").read_text())
    for behavior in config["behaviors"].values():
        behavior.update(max_steps=steps, summary_freq=10**6)
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.multiple(Fleet, turn=timed_turn, _unpack=weighed_unpack),
        mock.patch.object(Trainer, "advance", timed_advance),
    ):
        drillyard.train(config, env=BUILD, env_args=["--scene", case.split("-")[0]], ray="local", results_dir=folder)
    receiving, learning = (totals[phase] / totals["rows"] * 1e6 for phase in ("receiving", "learning"))
    size, limit = totals["bytes"] / totals["rows"], 1e6 / (receiving + learning)
    return f"{size:,.0f} | {receiving:.1f} | {learning:.1f} | {limit:,.0f} | {size * limit * 8e-6:,.0f}"


if __name__ == "__main__":
    if sys.argv[1:] == ["decoding"]:
        for scene, exchanges in ("balance", 1500), ("crowd", 300), ("pixels", 300):
            print(scene, "trainer", decoding(scene, exchanges, False), "workers", decoding(scene, exchanges, True))
    else:
        from drillyard.training.cluster import LOCAL, connected

        print("| Case | Bytes | Receiving, us | Learning, us | Most steps/s | Mbit/s |")
        with connected(LOCAL, 1):
            for case, steps in ("balance-ppo", 38_000), ("limbs-ppo", 43_000), ("pixels-ppo", 2_200):
                print(f"| {case} | {learner_costs(case, steps)} |", flush=True)
