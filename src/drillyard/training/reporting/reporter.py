"""Takes statistics from the game and the trainers to TensorBoard, `timers.json`, the console and listeners."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from drillyard.envs.pool import Player
from drillyard.envs.side_channels import StatsAggregationMethod
from drillyard.training.curriculum import Curriculum
from drillyard.training.reporting.display import Display, Summary
from drillyard.training.reporting.listeners import Listeners
from drillyard.training.reporting.timers import Timers
from drillyard.training.saving.archive import Archive
from drillyard.training.trainer import Trainer


@dataclass(frozen=True)
class Reporter:
    trainers: Mapping[str, Trainer]
    curriculum: Curriculum
    timers: Timers
    archive: Archive
    display: Display
    listeners: Listeners

    def hear(self, player: Player) -> None:
        """The game's statistics belong to no behavior, so each behavior reports them."""
        for key, entries in player.stats.get_and_reset_stats().items():
            # One NaN would spoil a whole period's mean, and a lesson's smoothed measure for good.
            values, method = [value for value, _ in entries if math.isfinite(value)], entries[-1][1]
            self.curriculum.note_statistic(key, values)
            if method != StatsAggregationMethod.MOST_RECENT or player.worker == 0:
                for trainer in self.trainers.values():
                    trainer.stats.add({key: np.array(values)}, method)

    def summarise(self, trainer: Trainer, training: bool) -> bool:
        """Files a behavior's period under the multiple of `summary_freq` that it has passed. Says whether to stop."""
        lessons = {f"Environment/Lesson Number/{name}": lesson for name, lesson in self.curriculum.lessons.items()}
        trainer.stats.add(lessons, StatsAggregationMethod.MOST_RECENT)
        summary = self._file(trainer, trainer.step - trainer.step % trainer.settings.summary_freq, training)
        self.timers.gauge(trainer.name, summary.tallies)
        self.display.summary(summary)
        return self.listeners.wants_to_stop(summary)

    def conclude(self) -> None:
        """Files what came after each behavior's last summary under its final step. Call it once learning has finished.

        It is no whole period, so it goes only to those that keep records: TensorBoard and the plug-in writers.
        """
        for trainer in self.trainers.values():
            if trainer.stats.tallies:
                self._file(trainer, trainer.step, training=False)

    def _file(self, trainer: Trainer, step: int, training: bool) -> Summary:
        summary = Summary(trainer.name, step, self.timers.elapsed, trainer.stats.take(), training)
        self.archive.summarise(trainer.name, step, summary.tallies)
        self.listeners.write(summary)
        return summary
