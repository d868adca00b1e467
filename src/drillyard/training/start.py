"""Starts a run, in the order that finds mistakes soonest and changes nothing until none is left."""

import gc
import logging
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from drillyard.catalog import is_python, open_environment
from drillyard.config import BehaviorSettings, EnvSettings, RunSettings
from drillyard.config.run import AUTO
from drillyard.demos import demo_files
from drillyard.envs.environment import Environment
from drillyard.envs.headcount import best_count, decodes_in_workers, trial
from drillyard.envs.pool import Pool
from drillyard.envs.worker import WorkerEnvironment
from drillyard.errors import ModelError, RunError
from drillyard.training.curriculum import Curriculum, with_seeds
from drillyard.training.interrupts import Interrupts
from drillyard.training.reporting.display import Display
from drillyard.training.reporting.listeners import Callback, Listeners
from drillyard.training.saving.folder import RunFolder

if TYPE_CHECKING:
    from drillyard.training.loading.origins import Origins
    from drillyard.training.saving.archive import Entry
    from drillyard.training.scale.fleet import Fleet
    from drillyard.training.standing import Reason

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class BehaviorResult:
    steps: int
    mean_return: float | None  # of recent episodes, group reward included
    model: Path
    best_model: Path
    best_score: float | None  # the highest of those means, or with self-play the highest Elo
    best_step: int | None
    reason: "Reason"  # why its training ended


@dataclass(frozen=True)
class Result:
    folder: Path
    seed: int
    behaviors: dict[str, BehaviorResult]
    interrupted: bool  # by Ctrl-C, SIGTERM or a closing console
    reason: "Reason"  # why the run ended


def train(settings: RunSettings, display: Display, callback: Callback | None = None) -> Result:
    """Raises `KeyboardInterrupt` only if that came before any behavior had appeared."""
    _check_inputs(settings)
    interrupts = Interrupts()
    with ExitStack() as stack:
        stack.enter_context(interrupts.installed())
        folder = RunFolder(settings.checkpoint_settings)
        stack.callback(folder.close)
        settings = _counted(settings)
        # Reading checkpoints imports torch. A run that has none does that later, while its players boot.
        origins = _read_origins(settings, folder, interrupts) if _starts_from_files(settings) else None
        settings = seeded(settings, origins.shared["seed"] if origins else None)
        seed = settings.env_settings.seed
        logger.info("Run %s, seed %d.", folder.path, seed)

        listeners = Listeners(callback)
        stack.callback(listeners.close)
        if not settings.checkpoint_settings.inference:
            listeners.open(settings.stats_writers, folder.path)
        first_seed = seed + (origins.first_serial if origins else 0)
        with interrupts.held():
            pool = (_open_fleet if settings.env_settings.ray else open_pool)(settings, first_seed, folder.logs)
            stack.callback(pool.close)
            stack.callback(interrupts.ignore)

        # Importing takes longer than all else. Torch comes while the players boot, and the rest during their reset.
        origins = origins or _read_origins(settings, folder, interrupts)
        curriculum = Curriculum(settings.environment_parameters, origins.shared["lessons"], origins.first_serial)
        if isinstance(pool, Pool):  # Remote collectors start their own.
            pool.start(curriculum.greet)
        with _importing(interrupts):
            from drillyard.training.run import Run

        run = Run(settings, folder, origins, curriculum, pool, display, interrupts, listeners)
        run.train()
    behaviors = {name: _outcome(entry, run.reason) for name, entry in run.archive.entries.items()}
    return Result(folder.path, seed, behaviors, interrupts.requested, run.reason)


def _outcome(entry: "Entry", reason: "Reason") -> BehaviorResult:
    trainer, writer, best = entry.trainer, entry.writer, entry.trainer.standing.best
    if not (trainer.training or trainer.inference):
        reason = trainer.standing.verdict or "max_steps"
    score, step = (best.score, best.step) if best else (None, None)
    return BehaviorResult(trainer.step, trainer.recent_return, writer.model_path, writer.best_path, score, step, reason)


def open_pool(settings: RunSettings, seed: int, logs: Path, *, eager: bool = False) -> Pool:
    """A threaded run does not repeat anyway, so it need not serve its players in order."""
    eager |= any(section.threaded for section in _sections(settings))
    return Pool(partial(launch, settings, seed, logs), settings.env_settings, settings.engine_settings, eager=eager)


def _open_fleet(settings: RunSettings, seed: int, logs: Path) -> "Fleet":
    from drillyard.training.scale.fleet import Fleet

    return Fleet(settings, seed, logs)


def launch(settings: RunSettings, seed: int, logs: Path, worker: int, serial: int) -> Environment:
    """Opens one of the run's environments. `serial` counts launches, so that a restart gets a seed of its own."""
    env, engine = settings.env_settings, settings.engine_settings
    chosen_port = env.attach or (env.env_path is not None and env.base_port != EnvSettings().base_port)
    if serial >= env.num_envs:
        with suppress(OSError):  # The log that tells why it was lost would be written over.
            (logs / f"Player-{worker}.log").replace(logs / f"Player-{worker}-prev.log")
    make = partial(
        open_environment,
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
        attached=bool(env.attach),
    )
    if env.env_path and decodes_in_workers(env.decoding, env.num_envs) and not is_python(env.env_path):
        # The player's own time limits come first, since their messages say more.
        return WorkerEnvironment(make, f"The decoder of worker {worker}", 4 * env.timeout_wait + 10, grace=10)
    return make()


def with_env(settings: RunSettings, **changes: object) -> RunSettings:
    return settings.replace(env_settings=settings.env_settings.replace(**changes))


def _counted(settings: RunSettings) -> RunSettings:
    """Fills in the number of players, where `attach` or `auto` stands for it."""
    env = settings.env_settings
    if env.num_envs != AUTO or env.env_path is None:
        return with_env(settings, num_envs=env.attach or env.num_envs or 1)
    logger.info("Measuring how many players pay.")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as logs:
        best = best_count(lambda n: trial(open_pool(with_env(settings, num_envs=n), env.seed, Path(logs), eager=True)))
    return with_env(settings, num_envs=best)


def _sections(settings: RunSettings) -> list[BehaviorSettings]:
    return [*settings.behaviors.values(), *filter(None, [settings.default_settings])]


def _starts_from_files(settings: RunSettings) -> bool:
    chosen = settings.checkpoint_settings
    return bool(chosen.resume or chosen.initialize_from or any(section.init_path for section in _sections(settings)))


def _check_inputs(settings: RunSettings) -> None:
    inference = settings.checkpoint_settings.inference
    if inference and not _starts_from_files(settings):
        raise RunError("--inference needs a trained model. Add --resume, or --initialize-from with the id of a run.")
    if settings.env_settings.env_path is not None and settings.env_settings.ray in (None, "local"):
        is_python(settings.env_settings.env_path)  # It raises if there is no such game.
    for behavior in settings.behaviors.values() or _sections(settings):
        for user in behavior.behavioral_cloning, behavior.reward_signals.gail:
            if user and not inference:
                demo_files(user.demo_path)
        for opponent in behavior.self_play.opponents if behavior.self_play else ():
            if not Path(opponent).is_file():
                raise ModelError(f"The opponent {opponent} does not exist. Relative paths start from {Path.cwd()}.")


@contextmanager
def _importing(interrupts: Interrupts) -> Iterator[None]:
    """An interrupt within torch's import can abort the process, and looking for cycles would take a sixth of it."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        with interrupts.held():
            yield
    finally:
        if collecting:
            gc.freeze()
            gc.unfreeze()  # Together, these make every object old without visiting it.
            gc.enable()


def _read_origins(settings: RunSettings, folder: RunFolder, interrupts: Interrupts) -> "Origins":
    with _importing(interrupts):
        from drillyard.training.loading.origins import Origins

    return Origins(settings, folder)


def seeded(settings: RunSettings, saved: int | None = None) -> RunSettings:
    """Fills in the seed that was given, or else the resumed run's, or else a new one."""
    env = settings.env_settings
    seed = env.seed if env.seed != -1 else secrets.randbelow(10_000) if saved is None else saved
    return with_env(settings, seed=seed).replace(
        environment_parameters=with_seeds(settings.environment_parameters, seed)
    )
