"""The speed of a trainer that only answers, and then does its updates' arithmetic at this processor's peak."""

import sys
import time
from contextlib import closing
from itertools import islice
from pathlib import Path
from unittest import mock

import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.race_scene import scene_of
from benchmarks.running import RACE_PLAYER, microseconds, trained
from drillyard.envs.player import UnityPlayer
from drillyard.graphs.program import as_tensors
from drillyard.nets.optimizer import Optimizer
from drillyard.steps import Reply
from drillyard.training.trainer import Trainer

COUNTED_STEPS = 500


def limit(config: Path) -> float:
    """In decisions a second. Work that overlaps the game's could pass it."""
    return 1 / (answering_seconds(scene_of(config.stem)) + operations(config) / peak())


def peak() -> float:
    """Floating-point operations a second in a large matrix product, on all cores."""
    matrix = torch.randn(1024, 1024)
    return 2 * 1024**3 / microseconds(lambda: matrix @ matrix) * 1e6


def answering_seconds(scene: str) -> float:
    """For one decision, which is the first choice that its masks allow."""

    def play(game: UnityPlayer):
        while True:
            actions = {}
            for key, steps in game.receive().steps.items():
                spec, allowed = game.specs[key].action_spec, steps.deciding().allowed
                actions[key] = spec.empty_action(len(allowed))
                for branch, size in enumerate(spec.discrete_branches):
                    actions[key].discrete[:, branch], allowed = allowed[:, :size].argmax(1), allowed[:, size:]
            game.send(Reply(actions))
            yield sum(len(own.discrete) for own in actions.values())

    with closing(UnityPlayer(RACE_PLAYER, additional_args=["--scene", scene])) as game:
        game.send(Reply(reset=True))
        exchanges = play(game)
        next(exchanges)
        start, count = time.perf_counter(), sum(islice(exchanges, 300))
        return (time.perf_counter() - start) / count


def operations(config: Path) -> float:
    """Those of the gradient steps' products and convolutions, for one decision. The steps are counted, not taken."""
    costs, counts, update = {}, [], Trainer._update

    def step(optimizer, gather, lengths, rate):
        if optimizer not in costs:
            counter = FlopCounterMode(display=False)
            counter.mod_tracker = mock.MagicMock(parents={"Global"})  # Its hooks on modules break `autograd.grad`.
            with (
                torch.backends.mkldnn.flags(enabled=False, allow_tf32=None),
                counter,
            ):  # It cannot see into oneDNN's LSTM.
                results = optimizer.gradients._differentiate(as_tensors(gather(slice(None)), torch.device("cpu")))
            costs[optimizer] = counter.get_total_flops(), results[-1]
        counts.append((costs[optimizer][0], 0))
        optimizer.history.append(costs[optimizer][1])

    def counting(trainer, chunk, at):
        update(trainer, chunk, at)
        trainer.learner.finish()
        counts.append((0, len(chunk.steps) * (2 if trainer.settings.self_play else 1)))  # The opponent decides too.
        if sum(steps for _, steps in counts) >= COUNTED_STEPS:
            raise KeyboardInterrupt

    flags = {"env": RACE_PLAYER, "env_args": ["--scene", scene_of(config.stem)]}
    with (
        mock.patch.object(Optimizer, "step", step),
        mock.patch.object(Trainer, "_update", counting),
        trained(config, **flags),
    ):
        total, steps = map(sum, zip(*counts, strict=True))
    return total / steps


if __name__ == "__main__":
    print(limit(Path(sys.argv[1])))
