"""The training loop. Self-play and curricula sit here and read finished episodes; learners know nothing of them."""

import logging
import time
from collections.abc import Collection

import numpy as np
import torch

from drillyard.config import RunSettings
from drillyard.config.names import suggestion
from drillyard.envs.pool import EditorGoneError, Player, Pool
from drillyard.envs.side_channels import StatsAggregationMethod
from drillyard.errors import PlayerError
from drillyard.learners.sac import Sac
from drillyard.specs import BehaviorSpec, split_team
from drillyard.steps import Array
from drillyard.training.archive import Archive
from drillyard.training.build import Builder, choose_device
from drillyard.training.checkpoints import load_replay
from drillyard.training.collector import Collector
from drillyard.training.curriculum import Curriculum
from drillyard.training.display import Display, Summary
from drillyard.training.folder import RunFolder
from drillyard.training.interrupts import Interrupts
from drillyard.training.league import League
from drillyard.training.origins import Origins
from drillyard.training.restore import restore
from drillyard.training.side import Side
from drillyard.training.timers import Timers
from drillyard.training.trainer import Trainer

logger = logging.getLogger(__name__)


class Run:
    def __init__(
        self,
        settings: RunSettings,
        seed: int,
        folder: RunFolder,
        origins: Origins,
        pool: Pool,
        display: Display,
        interrupts: Interrupts,
    ) -> None:
        self.settings, self.origins, self.pool, self.display, self.interrupts = (
            settings,
            origins,
            pool,
            display,
            interrupts,
        )
        self.inference = settings.checkpoint_settings.inference
        self.builder = Builder(
            seed, choose_device(settings.torch_settings.device), self.inference, stopping=interrupts.stopping
        )
        self.timers = Timers()
        self.collector = Collector(pool, self._meet, self.timers)
        self.curriculum = Curriculum(settings.environment_parameters, origins.shared["lessons"])
        self.league = League(origins.shared["team"])
        imported = origins.resuming and any(checkpoint.from_mlagents for checkpoint in origins.newest.values())
        self.archive = Archive(settings, folder, resuming=origins.resuming, from_mlagents=imported)
        self.trainers: dict[str, Trainer] = {}
        self.sides: dict[str, Side] = {}
        self.saves: int = origins.shared["saves"]
        self.save_by = 0.0  # on the monotonic clock
        self.newcomer = False  # A behavior has appeared since the last save.
        self.audited = False

    def train(self) -> None:
        """Runs until every behavior is past `max_steps`. However it ends, a run that has begun is saved."""
        try:
            self.pool.start(self._greet, lambda player: self._save() if self.archive.folder.begun else None)
            self.timers.lap("starting")
            with self.display.showing(self.trainers, self.timers):
                while self._turn():
                    pass
        except EditorGoneError as error:
            logger.info("%s", error)
        finally:
            self.interrupts.ignore()
            self._finish(cut_short=any(trainer.training for trainer in self.trainers.values()))

    def _turn(self) -> bool:
        for player in self.collector.turn():
            if player.stats.stats:
                self._file_statistics(player)
        if self.newcomer:  # From here on a kill can be resumed.
            self._save(models=False)
        going = True
        for trainer in self.trainers.values():
            if trainer.recorder.unlinked >= trainer.link_rows:
                self._advance(trainer)
                going = self.inference or any(other.training for other in self.trainers.values())
        if self.league.seats and self.league.leaderless:
            self.league.change_team()
        if self.trainers and time.monotonic() > self.save_by:
            self._save()
        return going

    def _greet(self, player: Player) -> None:
        for name in self.curriculum.plans:
            player.parameters.set_parameter(self.curriculum.message(name, player.serial + self.saves))

    def _meet(self, key: str, spec: BehaviorSpec, seen: tuple[Array, ...], player: Player) -> Side | None:
        name, team = split_team(key)
        if not spec.observation_specs or not (spec.action_spec.continuous_size or spec.action_spec.discrete_branches):
            logger.warning(
                "%s is not trained, since it has no %s.", name, "actions" if spec.observation_specs else "sensors"
            )
            return None
        trainer = self.trainers.get(name) or self._add_trainer(name, spec, seen, player)
        if [s.shape for s in spec.observation_specs] != [s.shape for s in trainer.setup.spec.observation_specs] or (
            spec.action_spec != trainer.setup.spec.action_spec
        ):
            raise PlayerError(f"The teams of {name} differ in sensors or actions. Give them different Behavior Names.")
        return (
            self.league.seat(trainer, team)
            if trainer.settings.self_play
            else self.sides.setdefault(name, Side(trainer))
        )

    def _add_trainer(self, name: str, spec: BehaviorSpec, seen: tuple[Array, ...], player: Player) -> Trainer:
        settings = self.settings.behavior(name)
        trainer = self.builder.trainer(
            name, spec, settings, seen, floats_hwc=getattr(player.environment, "floats_hwc", False)
        )
        checkpoint, resume = self.origins.take(name, set(self.trainers))
        if checkpoint:
            restore(trainer, checkpoint, resume=resume)
        trainer.export()  # What would fail at the end of the run fails now.
        if isinstance(learner := trainer.learner, Sac) and not self.inference:
            logger.info("%s: a full replay takes %.0f MB.", name, learner.replay_bytes() / 1e6)
            if checkpoint and resume and learner.hyperparameters.save_replay_buffer and trainer.step:
                load_replay(checkpoint.path.parent, learner)
        if settings.self_play:
            self.league.enrol(
                trainer, settings.self_play, checkpoint.state["league"] if checkpoint and resume else None
            )
        self.archive.add(trainer, checkpoint if resume else None)
        self.trainers[name], self.newcomer = trainer, True
        self.timers.lap("starting")
        return trainer

    def _file_statistics(self, player: Player) -> None:
        """The game's statistics belong to no behavior, so each behavior reports them."""
        for key, entries in player.stats.get_and_reset_stats().items():
            values, method = [value for value, _ in entries], entries[-1][1]
            self.curriculum.note_statistic(key, values)
            if method != StatsAggregationMethod.MOST_RECENT or player.worker == 0:
                for trainer in self.trainers.values():
                    trainer.stats.add({key: np.array(values)}, method)

    def _advance(self, trainer: Trainer) -> None:
        before, training, settings = trainer.step, trainer.training, trainer.settings
        episodes = trainer.advance()
        reset = self.league.advance(trainer, episodes)
        if self.curriculum.criteria:
            self.curriculum.note_returns(trainer.name, (episodes.reward + episodes.group_reward).tolist())
            roster = self.league.rosters.get(trainer.name)
            changed, restart = self.curriculum.advance(
                trainer.name, trainer.step / settings.max_steps, roster.latest.elo if roster else None
            )
            reset |= restart
            for player in self.pool.players:
                for name in changed:  # Only these: sending a sampler again would restart its sequence.
                    player.parameters.set_parameter(self.curriculum.message(name, player.serial + self.saves))
        if reset:
            self.pool.reset()
        if trainer.step // settings.summary_freq > before // settings.summary_freq:
            self._summarise(trainer, trainer.step - trainer.step % settings.summary_freq, training)
        self.timers.lap("learning")
        if trainer.training and trainer.step // settings.checkpoint_interval > before // settings.checkpoint_interval:
            self._save(numbered=[trainer.name])

    def _summarise(self, trainer: Trainer, step: int, training: bool) -> None:
        lessons = {f"Environment/Lesson Number/{name}": lesson for name, lesson in self.curriculum.lessons.items()}
        trainer.stats.add(lessons, StatsAggregationMethod.MOST_RECENT)
        tallies = trainer.stats.take()
        self.timers.gauge(trainer.name, tallies)
        self.archive.summarise(trainer.name, step, tallies)
        self.display.summary(Summary(trainer.name, step, self.timers.elapsed, tallies, training))
        self._audit()

    def _audit(self) -> None:
        """Warns, once, of names in the configuration that the game has not used by now."""
        if self.audited:
            return
        self.audited = True
        for name in self.settings.behaviors.keys() - self.trainers.keys():
            logger.warning("No behavior %r has appeared in the game so far.%s", name, suggestion(name, self.trainers))
        for name in {criteria.behavior for criteria in self.curriculum.criteria} - self.trainers.keys():
            logger.warning(
                "A lesson waits for the behavior %r, which has not appeared.%s", name, suggestion(name, self.trainers)
            )
        for key in self.curriculum.unheard:
            logger.warning("A lesson waits for the statistic %r, which the game has not recorded so far.", key)

    def _save(self, numbered: Collection[str] = (), *, models: bool = True) -> None:
        self.newcomer, self.save_by = (
            False,
            time.monotonic() + 60 * self.settings.checkpoint_settings.checkpoint_minutes,
        )
        if self.inference:
            return
        with self.interrupts.held():
            self.saves += 1
            shared = {
                "saves": self.saves,
                "seed": self.builder.seed,
                "lessons": self.curriculum.lessons,
                "team": self.league.team,
            }
            leagues = {name: roster.state_dict() for name, roster in self.league.rosters.items()}
            self.archive.save(shared, leagues, self.timers.tree(), numbered=numbered, models=models)
        self.timers.lap("saving")

    def _finish(self, *, cut_short: bool) -> None:
        try:
            if cut_short:
                self.interrupts.stopping.set()
            if self.archive.folder.begun:
                self._audit()
                self._save(numbered=self.trainers)
                for entry in self.archive.entries.values():
                    logger.info("Saved %s at step %d.", entry.writer.model_path, entry.trainer.step)
        finally:
            self.interrupts.stopping.set()
            self.interrupts.saved.set()
            for trainer in self.trainers.values():
                trainer.close()
            torch.set_num_threads(self.builder.threads)
