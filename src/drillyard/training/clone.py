"""Cloning by itself: from demonstrations to a run's folder, with no game."""

import logging
import math
import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch

from drillyard.config import BehaviorSettings, CloningSettings, RunSettings
from drillyard.demos import Demonstration, read_demos
from drillyard.errors import ConfigError, DemoError
from drillyard.experience.chunk import Sequences
from drillyard.experience.tape import sensors
from drillyard.experience.transitions import recorded_chunk
from drillyard.learners.cloning import LOSS, Cloning
from drillyard.nets.actor import ACTION_RANGE
from drillyard.specs import BehaviorSpec, split_team
from drillyard.training.auto import choose
from drillyard.training.build import Builder, actor_only
from drillyard.training.reporting.timers import Timers
from drillyard.training.saving.archive import Archive
from drillyard.training.saving.checkpoints import shared_state
from drillyard.training.saving.folder import RunFolder
from drillyard.training.scale.devices import explaining_memory, named_devices
from drillyard.training.start import seeded

logger = logging.getLogger(__name__)

BATCH_ROWS, BATCH_SEQUENCES = 128, 8
LEAST_EPOCHS, LEAST_GRADIENT_STEPS = 10, 2000
LEAST_DEVIATION = 0.1  # of PPO's Gaussian, so that a run that starts from the clone can still explore
REPORT_SECONDS = 5


@dataclass(frozen=True)
class Grade:
    """How the model's noiseless actions compare with the demonstrated ones."""

    episodes: int
    steps: int
    accuracy: float | None  # the share of discrete choices that agree
    mean_error: float | None  # the mean distance from a continuous action, on the game's scale


@dataclass(frozen=True)
class Clone:
    behavior: str
    model: Path
    seed: int
    epochs: int
    training: Grade
    held_out: Grade | None


@explaining_memory()
def clone(
    demo_path: str,
    settings: RunSettings,
    *,
    behavior: str | None = None,
    holdout: float = 0.1,
    epochs: int | None = None,
    learning_rate: float = 1e-3,
) -> Clone:
    """Fits the behavior's actor to all but a `holdout` share of the episodes, and saves it as a run at step 0."""
    demos = _read(demo_path, settings.env_settings.float_image_order)
    name = behavior or _recorded_name(demos)
    seed = seeded(settings).env_settings.seed
    chosen = _settings_of(name, settings, demos[0].spec)
    demonstrations = recorded_chunk([(demo.steps, demo.actions) for demo in demos])
    seen = tuple(sensor[demonstrations.steps[:32]] for sensor in sensors(demonstrations.columns))
    builder = Builder(seed, named_devices(settings.torch_settings.device))
    with (
        closing(RunFolder(settings.checkpoint_settings)) as folder,
        closing(builder),
        closing(builder.trainer(name, demos[0].spec, actor_only(chosen), seen)) as trainer,
    ):
        trainer.export()  # What would fail at the end fails now.
        learner, (training, held_out) = trainer.learner, _split(demonstrations.segments, holdout, trainer.rng)
        learner.actor.normalizer.update(sensors(demonstrations.columns), training.rows)
        batch_size = chosen.behavioral_cloning and chosen.behavioral_cloning.batch_size
        batch_size = batch_size or max(BATCH_ROWS, BATCH_SEQUENCES * learner.sequence_length)
        lessons = CloningSettings(demo_path=demo_path, batch_size=batch_size)
        taught = replace(demonstrations, segments=training)
        cloning = Cloning(learner, lessons, taught)
        batches = len(cloning.sequences) // cloning.batch_sequences
        epochs = epochs or max(LEAST_EPOCHS, math.ceil(LEAST_GRADIENT_STEPS / batches))
        _fit(cloning, training, epochs, learning_rate)
        trainer.adopt_loaded_weights()

        archive = Archive(settings, folder, resuming=False, from_mlagents=False)
        archive.add(trainer, None)
        archive.save(shared_state(saves=1, seed=seed), {}, Timers().tree())
        grades = _grade(cloning, training), _grade(cloning, held_out) if len(held_out) else None
        return Clone(name, archive.entries[name].writer.model_path, seed, epochs, *grades)


def _read(path: str, order: str) -> list[Demonstration]:
    demos = read_demos(path, floats_hwc=order == "hwc")
    if order == "auto" and any(len(s.shape) == 3 and not s.compressed for s in demos[0].spec.observation_specs):
        for demo, other in zip(demos, read_demos(path, floats_hwc=True), strict=True):
            if not all(map(np.array_equal, demo.steps.obs, other.steps.obs)):
                raise DemoError(
                    f"{demo.path} has uncompressed images, and does not say in which order. Add --float-image-order "
                    "hwc if a Unity package from 3.0 to 4.0.0 recorded it, and otherwise --float-image-order chw."
                )
    return demos


def _recorded_name(demos: Sequence[Demonstration]) -> str:
    names = sorted({split_team(demo.behavior)[0] for demo in demos})
    if len(names) > 1 or not names[0]:
        raise DemoError(f"The demonstrations name the behaviors {names}. Give the model its name with --behavior.")
    return names[0]


def _settings_of(name: str, settings: RunSettings, spec: BehaviorSpec) -> BehaviorSettings:
    if name not in settings.behaviors and settings.default_settings is None:
        raise ConfigError(
            f"The configuration has no behavior {name!r}; it lists {list(settings.behaviors)}. "
            "Choose one of those with --behavior."
        )
    chosen = settings.behavior(name)
    # The actor that auto chooses depends on the sensors and actions alone, so training will choose the same.
    return choose(chosen, spec, agents=1, grouped=False) if chosen.trainer_type == "auto" else chosen


def _split(episodes: Sequences, share: float, rng: np.random.Generator) -> tuple[Sequences, Sequences]:
    """Whole episodes are held out, since a step is so like its neighbours that holding it out alone proves little."""
    count = min(math.ceil(share * len(episodes)), len(episodes) - 1)
    if share and not count:
        logger.warning("There is only one episode, so none is held out. Record more to see how the model generalises.")
    order = rng.permutation(len(episodes))
    return episodes[order[count:]], episodes[order[:count]]


def _fit(cloning: Cloning, training: Sequences, epochs: int, learning_rate: float) -> None:
    """PPO's deviation is a free vector that gradients would shrink only slowly, so it is set to the actual error."""
    log_std, report_at = cloning.actor.log_std, time.monotonic() + REPORT_SECONDS
    if log_std is not None:  # Wide noise blurs the targets, and drives SAC's mean out to where tanh is flat.
        (log_std if isinstance(log_std, torch.Tensor) else log_std.bias).data.fill_(math.log(LEAST_DEVIATION))
    for epoch in range(epochs):
        cloning.epoch(learning_rate * (1 - epoch / epochs))
        loss = cloning.optimizer.statistics()[LOSS]
        if time.monotonic() > report_at:
            report_at = time.monotonic() + REPORT_SECONDS
            logger.info("Epoch %d of %d. Loss: %.4f.", epoch + 1, epochs, loss)
    if isinstance(log_std, torch.Tensor):
        deviation = ACTION_RANGE * cloning.grade(training)["error"].square().mean(0).sqrt()
        log_std.data.copy_(deviation.clamp(min=LEAST_DEVIATION).log())


def _grade(cloning: Cloning, episodes: Sequences) -> Grade:
    means = {name: float(result.float().abs().mean()) for name, result in cloning.grade(episodes).items()}
    return Grade(len(episodes), int(episodes.length.sum()), means.get("agrees"), means.get("error"))
