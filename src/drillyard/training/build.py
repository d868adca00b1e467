"""Makes a behavior's trainer from its settings and what the game declares."""

import logging
import threading
import zlib
from dataclasses import dataclass, field

import numpy as np
import torch

from drillyard.config import BehaviorSettings
from drillyard.demos import read_demos
from drillyard.experience.transitions import recorded_chunk
from drillyard.learners.learner import Setup
from drillyard.specs import BehaviorSpec
from drillyard.steps import Array
from drillyard.training.reporting.stats import Stats
from drillyard.training.scale.devices import suitable_device
from drillyard.training.trainer import Trainer

logger = logging.getLogger(__name__)


def actor_only(settings: BehaviorSettings) -> BehaviorSettings:
    """Leaves out cloning and the learned rewards, and with them their demonstrations."""
    return settings.replace(behavioral_cloning=None, reward_signals=BehaviorSettings().reward_signals)


@dataclass(frozen=True)
class Builder:
    seed: int
    devices: tuple[torch.device, ...]  # With none, each behavior gets the one that suits it.
    inference: bool = False
    threads: int = field(default_factory=torch.get_num_threads)
    stopping: threading.Event = field(default_factory=threading.Event)
    bfloat16: bool = False

    def close(self) -> None:
        """Gives torch its threads back, since the program that trained may go on to use it."""
        torch.set_num_threads(self.threads)

    def trainer(
        self,
        name: str,
        spec: BehaviorSpec,
        settings: BehaviorSettings,
        seen: tuple[Array, ...],
        *,
        floats_hwc: bool = False,
    ) -> Trainer:
        if self.inference:  # Playing needs no demonstrations, which may be long gone.
            settings = actor_only(settings)
        users = settings.behavioral_cloning, settings.reward_signals.gail
        demonstrations = {
            path: recorded_chunk([(demo.steps, demo.actions) for demo in read_demos(path, spec, floats_hwc=floats_hwc)])
            for path in {user.demo_path for user in users if user}
        }
        # Keyed by the name, so that a behavior's run does not depend on which others the game has, or on their order.
        rng, stats = np.random.default_rng([self.seed % 2**32, zlib.crc32(name.encode())]), Stats()
        device, *others = (
            [torch.device("cpu")] if self.inference else self.devices or [suitable_device(name, spec, settings)]
        )
        # A threaded update leaves a core to the game and to acting.
        threads = max(1, (self.threads - settings.threaded) // (1 + len(others)))
        setup = Setup(
            spec, settings, rng, stats.add, demonstrations, device, threads, self.stopping, tuple(others), self.bfloat16
        )
        return Trainer(name, setup, stats, seen, inference=self.inference)
