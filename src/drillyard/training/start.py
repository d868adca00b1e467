"""Starts a run, in the order that finds mistakes soonest and changes nothing until none is left."""

import logging
import secrets
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from drillyard.catalog import open_environment
from drillyard.config import EnvSettings, RunSettings
from drillyard.demos import demo_files
from drillyard.envs.environment import Environment
from drillyard.envs.pool import Pool
from drillyard.errors import ModelError, RunError
from drillyard.training.curriculum import with_seeds
from drillyard.training.display import Display
from drillyard.training.folder import RunFolder
from drillyard.training.interrupts import Interrupts

if TYPE_CHECKING:
    from drillyard.training.origins import Origins

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class BehaviorResult:
    steps: int
    mean_return: float | None  # of the last 100 episodes, group reward included
    model: Path


@dataclass(frozen=True)
class Result:
    folder: Path
    seed: int
    behaviors: dict[str, BehaviorResult]
    interrupted: bool


def _check_inputs(settings: RunSettings) -> None:
    chosen = settings.checkpoint_settings
    behaviors = [*settings.behaviors.values(), *filter(None, [settings.default_settings])]
    if chosen.inference and not (chosen.resume or chosen.initialize_from or any(b.init_path for b in behaviors)):
        raise RunError("--inference needs a trained model. Add --resume, or --initialize-from with the id of a run.")
    for behavior in list(settings.behaviors.values()) or behaviors:
        for user in filter(
            None, () if chosen.inference else (behavior.behavioral_cloning, behavior.reward_signals.gail)
        ):
            demo_files(user.demo_path)
        for opponent in behavior.self_play.opponents if behavior.self_play else ():
            if not Path(opponent).is_file():
                raise ModelError(f"The opponent {opponent} does not exist. Relative paths start from {Path.cwd()}.")


def _read_origins(settings: RunSettings, folder: RunFolder) -> "Origins":
    from drillyard.training.origins import Origins

    return Origins(settings, folder)


def _launch(settings: RunSettings, seed: int, logs: Path, worker: int, serial: int) -> Environment:
    env, engine = settings.env_settings, settings.engine_settings
    chosen_port = env.env_path is not None and env.base_port != EnvSettings().base_port
    return open_environment(
        env.env_path,
        worker_id=worker,
        seed=(seed + serial) % 2**31,
        num_areas=env.num_areas,
        timeout_wait=env.timeout_wait,
        separate_process=env.num_envs > 1,
        base_port=env.base_port if chosen_port else None,  # A default port can move if it is busy.
        no_graphics=engine.no_graphics or (engine.no_graphics_monitor and worker > 0),
        additional_args=env.env_args,
        log_folder=logs,
        float_order=env.float_image_order,
    )


def train(settings: RunSettings, display: Display) -> Result:
    _check_inputs(settings)
    interrupts, chosen = Interrupts(), settings.checkpoint_settings
    with ExitStack() as stack:
        folder = RunFolder(chosen)
        stack.callback(folder.close)
        # Reading checkpoints imports torch. A run that has none does that later, while its players boot.
        needs_files = chosen.resume or chosen.initialize_from or any(b.init_path for b in settings.behaviors.values())
        origins = _read_origins(settings, folder) if needs_files else None
        saved = origins.shared if origins else {"seed": None, "saves": 0}
        seed = next(
            s for s in (settings.env_settings.seed, saved["seed"], secrets.randbelow(10_000)) if s not in (-1, None)
        )
        logger.info("Run %s, seed %d.", folder.path, seed)
        settings = settings.model_copy(
            update={"environment_parameters": with_seeds(settings.environment_parameters, seed)}
        )

        stack.enter_context(interrupts.installed())
        # A resumed game should not replay the episodes that the run began with.
        first_seed = seed + saved["saves"] * settings.env_settings.num_envs
        pool = Pool(
            partial(_launch, settings, first_seed, folder.logs), settings.env_settings, settings.engine_settings
        )
        stack.callback(pool.close)
        from drillyard.training.run import Run

        run = Run(settings, seed, folder, origins or _read_origins(settings, folder), pool, display, interrupts)
        with suppress(KeyboardInterrupt):
            run.train()
    behaviors = {
        name: BehaviorResult(entry.trainer.step, entry.trainer.recent_return, entry.writer.model_path)
        for name, entry in run.archive.entries.items()
    }
    return Result(folder.path, seed, behaviors, interrupts.requested)
