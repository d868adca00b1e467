"""Notices a game that keeps talking and teaches nothing, and names in the configuration that the game never uses."""

import logging
from collections.abc import Mapping

from drillyard.config import RunSettings
from drillyard.errors import PlayerError
from drillyard.names import suggestion
from drillyard.training.curriculum import Curriculum
from drillyard.training.league import League
from drillyard.training.trainer import Trainer

logger = logging.getLogger(__name__)

STALL_LINKINGS, STALL_ROWS = 100, 20_000  # A stall lasts at least this many of both.
PATROL_SECONDS = 0.25
AUDIT_PATROLS = 120


class Watchdog:
    """It tells time by counting patrols, so the time for which an Editor is paused does not count."""

    def __init__(
        self, settings: RunSettings, trainers: Mapping[str, Trainer], league: League, curriculum: Curriculum
    ) -> None:
        self.settings, self.trainers, self.league, self.curriculum = settings, trainers, league, curriculum
        self.patrols = self.idle_patrols = self.reports = 0
        self.audited = False
        self.open_steps: dict[str, int] = {}
        self.idle_linkings = self.idle_rows = 0
        self.was_reset = False

    def patrol(self) -> None:
        """Call it every `PATROL_SECONDS` while exchanges arrive."""
        env, before = self.settings.env_settings, self.reports
        self.reports = sum(trainer.recorder.rows_seen + trainer.recorder.unlinked for trainer in self.trainers.values())
        self.reports += sum(seat.side.ghost_steps for seat in self.league.seats)
        self.patrols, self.idle_patrols = self.patrols + 1, self.idle_patrols + 1 if self.reports == before else 0
        if self.trainers and self.patrols > AUDIT_PATROLS:
            self.audit()
        if self.idle_patrols == round(env.timeout_wait / PATROL_SECONDS):
            problem = (
                f"The game is connected, but for {env.timeout_wait} s no agent with sensors and actions has asked for "
                "a decision. Check the agents' Behavior Parameters, and that something calls RequestDecision()."
            )
            if env.env_path is not None:
                raise PlayerError(problem)
            logger.warning(problem)  # Someone is sitting at the Editor, and can mend it there.

    def stalled(self, trainer: Trainer, rows: int, steps: int) -> bool:
        """Notes a linking of `rows` that finished `steps`. Says when to reset the game, and raises if that failed."""
        before = self.open_steps.pop(trainer.name, 0)
        if not steps:
            self.open_steps[trainer.name] = trainer.recorder.open_steps
        if steps or self.open_steps[trainer.name] > before:
            self.idle_linkings = self.idle_rows = 0
            self.was_reset &= not steps
            return False
        self.idle_linkings, self.idle_rows = self.idle_linkings + 1, self.idle_rows + rows
        if self.idle_linkings < STALL_LINKINGS or self.idle_rows < STALL_ROWS:
            return False
        problem = (
            f"{trainer.name}: the last {self.idle_rows:,} reports held no step to learn from. Its agents end their "
            "episodes without deciding, decide once and vanish, or are in episodes that a NaN has spoiled."
        )
        if self.was_reset:
            raise PlayerError(f"{problem} A reset did not help. Fix the game, and go on with --resume.")
        logger.warning("%s Resetting the game.", problem)
        self.idle_linkings, self.idle_rows, self.was_reset = 0, 0, True
        return True

    def audit(self) -> None:
        """Warns, once, of names in the configuration that the game has not used by now."""
        if self.audited:
            return
        self.audited = True
        waited_for = {criteria.behavior for criteria in self.curriculum.criteria}
        for where, names in ("The configuration lists", self.settings.behaviors), ("A lesson waits for", waited_for):
            for name in sorted({*names} - self.trainers.keys()):
                hint = suggestion(name, self.trainers)
                logger.warning("%s the behavior %r, which has asked for no decision so far.%s", where, name, hint)
        for key in sorted(self.curriculum.unheard):
            logger.warning("A lesson waits for the statistic %r, which the game has not recorded so far.", key)
