"""The training loop. Self-play and curricula sit here and read finished episodes; learners know nothing of them."""

import logging
import math
import time
from collections.abc import Collection
from typing import TYPE_CHECKING

from drillyard.config import RunSettings
from drillyard.envs.pool import EditorGoneError, Player, Pool
from drillyard.errors import DrillyardError
from drillyard.experience.recorder import Episodes
from drillyard.specs import BehaviorSpec
from drillyard.steps import Steps
from drillyard.training.behaviors import Behaviors
from drillyard.training.build import Builder
from drillyard.training.collector import Collector
from drillyard.training.curriculum import Curriculum
from drillyard.training.interrupts import Interrupts
from drillyard.training.league import League
from drillyard.training.loading.origins import Origins
from drillyard.training.reporting.display import Display
from drillyard.training.reporting.listeners import Listeners
from drillyard.training.reporting.reporter import Reporter
from drillyard.training.reporting.timers import Timers
from drillyard.training.saving.archive import Archive
from drillyard.training.saving.checkpoints import shared_state
from drillyard.training.saving.files import BusyError
from drillyard.training.saving.folder import RunFolder
from drillyard.training.scale.devices import explaining_memory, named_devices
from drillyard.training.side import Side
from drillyard.training.standing import Reason, Situation
from drillyard.training.trainer import Trainer
from drillyard.training.watchdog import PATROL_SECONDS, Watchdog

if TYPE_CHECKING:
    from drillyard.training.scale.fleet import Fleet

logger = logging.getLogger(__name__)


class Run:
    """What it learns depends on the seed and the game alone. The clock only decides when to save, warn and give up."""

    def __init__(
        self,
        settings: RunSettings,
        folder: RunFolder,
        origins: Origins,
        curriculum: Curriculum,
        pool: "Pool | Fleet",
        display: Display,
        interrupts: Interrupts,
        listeners: Listeners,
    ) -> None:
        self.settings, self.folder, self.origins = settings, folder, origins
        self.pool, self.display, self.interrupts = pool, display, interrupts
        self.inference = settings.checkpoint_settings.inference
        self.builder = Builder(
            settings.env_settings.seed,
            named_devices(settings.torch_settings.device),
            self.inference,
            stopping=interrupts.stopping,
            bfloat16=settings.torch_settings.precision == "bfloat16",
        )
        self.timers = Timers()
        self.curriculum = curriculum
        self.league = League(origins.shared["team"])
        self.archive = Archive(settings, folder, resuming=origins.resuming, from_mlagents=origins.from_mlagents)
        if isinstance(pool, Pool):
            self.collector: Collector | Fleet = Collector(pool, self._meet, self.timers)
        else:
            self.collector, settings = pool.serving(self._meet, self.timers, self.curriculum), pool.as_one_machine()
        self.behaviors = Behaviors(settings, self.builder, origins, self.league, self.archive)
        self.trainers = self.behaviors.trainers
        self.reporter = Reporter(self.trainers, self.curriculum, self.timers, self.archive, display, listeners)
        self.watchdog = Watchdog(settings, self.trainers, self.league, self.curriculum)
        self.saves: int = origins.shared["saves"]
        self.saved: set[str] = set()  # the behaviors that this process has saved
        self.over = False
        self.reason: Reason = "max_steps"  # why the run ended, or else the last behavior to finish
        self.cut_short, self.stop_at = False, math.inf
        self.chores_at, self.save_at, self.wait_until = 0.0, math.inf, math.inf  # on the monotonic clock

    @explaining_memory()
    def train(self) -> None:
        """Runs until every behavior has finished. However it ends, a run that has taken a step is saved."""
        try:
            try:
                self._play()
            finally:
                self.interrupts.ignore()
        except KeyboardInterrupt:
            self.interrupts.requested, self.reason = True, "interrupt"
            if not self.trainers:
                raise
        except EditorGoneError as error:
            if not self.trainers:
                raise
            logger.info("%s", error)
            self.reason = "editor"
        except BaseException as error:
            self._close(error)
            raise
        self._close()

    def _play(self) -> None:
        self.curriculum.announce()
        self.pool.on_loss = self._save_progress
        self.timers.lap("starting")
        with self.display.showing(self.trainers, self.timers):
            while not self.over:
                self._turn()

    def _turn(self) -> None:
        for player in self.collector.turn():
            if player.stats.stats:
                self.reporter.hear(player)
        for trainer in self.trainers.values():
            if trainer.recorder.unlinked >= trainer.link_rows:
                self._advance(trainer)
        if self.league.seats and self.league.leaderless:
            self.league.change_team()
        if time.monotonic() > self.chores_at:
            self._do_chores()

    def _meet(self, key: str, spec: BehaviorSpec, first: Steps, player: Player) -> Side | None:
        with self.interrupts.held():
            side = self.behaviors.meet(key, spec, first, player)
        self.timers.lap("starting")
        if minutes := self.settings.checkpoint_settings.max_minutes:
            self.stop_at = min(self.stop_at, time.monotonic() + 60 * minutes)
        return side

    def _advance(self, trainer: Trainer) -> None:
        """Lets a behavior learn from what it has recorded, and does what falls due at the steps that this passes."""
        before, rows, training = trainer.step, trainer.recorder.unlinked, trainer.training

        def passed(interval: int) -> bool:
            return trainer.step // interval > before // interval

        with self.interrupts.held():
            situation = Situation(self.curriculum.lessons, self.curriculum.finished, self.league.elo(trainer.name))
            episodes = trainer.advance(situation)
            reset = self.league.advance(trainer, episodes) | self._teach(trainer, episodes)
        if training:
            reset |= self.watchdog.stalled(trainer, rows, trainer.step - before)
        if reset:
            self.pool.reset()
        self.timers.lap("learning")
        if trainer.name not in self.saved and trainer.step > before:  # From here on a kill can be resumed.
            self._save(models=False)
        if passed(trainer.settings.summary_freq):
            if self.reporter.summarise(trainer, training):
                self._cut_short("callback", "the callback asked for it")
            self.watchdog.audit()
        if training and not trainer.training and not self.cut_short:
            self.reason = trainer.standing.verdict or "max_steps"
            if trainer.standing.verdict:
                logger.info("%s stops at step %d: %s", trainer.name, trainer.step, trainer.standing.explain())
        if not trainer.training:
            self.over = self._is_over()
        elif passed(trainer.settings.checkpoint_interval):
            self._save(numbered=[trainer.name])

    def _cut_short(self, reason: Reason, why: str) -> None:
        if not self.cut_short:
            logger.info("The run stops, since %s. --resume goes on with it.", why)
            self.reason, self.cut_short, self.over = reason, True, True

    def _teach(self, trainer: Trainer, episodes: Episodes) -> bool:
        """Moves on to the lessons that a behavior has earned. Returns whether the game must be reset."""
        if not self.curriculum.criteria:
            return False
        self.curriculum.note_returns(trainer.name, (episodes.reward + episodes.group_reward).tolist())
        progress = trainer.step / trainer.settings.max_steps
        changed, reset = self.curriculum.advance(trainer.name, progress, self.league.elo(trainer.name))
        self.curriculum.tell(self.pool.players, changed)
        return reset

    def _do_chores(self) -> None:
        now = time.monotonic()
        self.chores_at = now + PATROL_SECONDS
        self.interrupts.check()
        self.watchdog.patrol()
        if now > self.stop_at and not self.over:
            self._cut_short("time", "--max-minutes have passed")
        self.over = self._is_over()
        if now > self.save_at and not self.over:
            self._save()

    def _is_over(self) -> bool:
        if self.cut_short:
            return True
        if self.inference or not self.trainers or any(trainer.training for trainer in self.trainers.values()):
            return False
        # A resumed behavior may come late, as it did before. It may also have been taken out of the game.
        awaited, now = self.origins.unfinished(self.trainers), time.monotonic()
        if awaited and self.wait_until == math.inf:
            self.wait_until = now + (seconds := self.settings.env_settings.timeout_wait)
            logger.info("Waiting %d s (--timeout-wait) for %s, which has steps left.", seconds, ", ".join(awaited))
        return not awaited or now > self.wait_until

    def _save_progress(self) -> None:
        if self.folder.begun:
            self._save()

    def _save(self, numbered: Collection[str] = (), *, models: bool = True) -> None:
        self.saved.update(self.trainers)
        if self.inference:
            return
        self.saves += 1
        shared = shared_state(self.saves, self.builder.seed, self.curriculum.lessons, self.league.team)
        try:
            with self.interrupts.held():
                leagues = {name: roster.state_dict() for name, roster in self.league.rosters.items()}
                self.archive.save(shared, leagues, self.timers.tree(), numbered=numbered, models=models)
        except BusyError as error:
            if self.over:
                raise
            logger.warning("%s The next save will try again.", error)
        self.save_at = time.monotonic() + 60 * self.settings.checkpoint_settings.checkpoint_minutes
        self.timers.lap("saving")

    def _close(self, fault: BaseException | None = None) -> None:
        """Saves for the last time, unless that would only put nothing in the place of something."""
        if not self.over:
            self.interrupts.stopping.set()
        self.over = True
        try:
            if self.folder.begun or not (fault or self.folder.replacing or self.inference):
                self.watchdog.audit()
                self._save(numbered=self.trainers)
                self.archive.announce()
                self.reporter.conclude()  # The save has waited for the learners.
            elif self.folder.replacing and not fault:
                logger.info("No step was taken, so the run in %s stays as it was.", self.folder.path)
        except DrillyardError as error:
            if fault is None:
                raise
            if str(error) != str(fault):  # The first fault is the one to report, but this must not be hidden.
                logger.error("%s", error)
        finally:
            self.interrupts.stopping.set()
            self.interrupts.saved.set()
            self.behaviors.close()
