"""Gives each behavior that appears in the game its trainer: built, restored, tried for export, and seated."""

import logging

from drillyard.config import BehaviorSettings, NetworkSettings, RunSettings
from drillyard.envs.pool import Player
from drillyard.errors import PlayerError, RunError
from drillyard.learners.sac import Sac
from drillyard.specs import BehaviorSpec, split_team
from drillyard.steps import Steps
from drillyard.training.auto import choose, describe
from drillyard.training.build import Builder
from drillyard.training.league import League
from drillyard.training.loading.origins import Origins
from drillyard.training.loading.restore import restore, shape_of
from drillyard.training.saving.archive import Archive
from drillyard.training.saving.checkpoints import Checkpoint
from drillyard.training.saving.replays import load_replay
from drillyard.training.side import Side
from drillyard.training.trainer import Trainer

logger = logging.getLogger(__name__)


def _as_saved(settings: BehaviorSettings, checkpoint: Checkpoint | None) -> BehaviorSettings:
    """`auto` must not choose another network or algorithm than that of the weights that it starts from."""
    if checkpoint is None:
        return settings
    if checkpoint.state.get("trainer_type") == "sac" or "Optimizer:q_network" in checkpoint.state:
        raise RunError(
            f"{checkpoint.path} was trained with SAC, which auto does not use. Give that run's configuration."
        )
    network = NetworkSettings().model_dump() | checkpoint.state.get("network_settings", {}) | {"deterministic": False}
    network |= settings.network_settings.model_dump(exclude_unset=True)
    kept = "poca" if checkpoint.state.get("trainer_type") == "poca" or "Optimizer:adam" in checkpoint.state else "ppo"
    return settings.replace(network_settings=NetworkSettings(**network), trainer_type=kept)


class Behaviors:
    def __init__(
        self, settings: RunSettings, builder: Builder, origins: Origins, league: League, archive: Archive
    ) -> None:
        self.settings, self.builder, self.origins = settings, builder, origins
        self.league, self.archive = league, archive
        self.trainers: dict[str, Trainer] = {}
        self.sides: dict[str, Side] = {}

    def meet(self, key: str, spec: BehaviorSpec, first: Steps, player: Player) -> Side | None:
        """Returns the side that acts for `Name?team=N`, or None if it has nothing to learn."""
        name, team = split_team(key)
        if not spec.observation_specs or not (spec.action_spec.continuous_size or spec.action_spec.discrete_branches):
            lacking = "actions" if spec.observation_specs else "sensors"
            logger.warning("%s is not trained, since it has no %s.", name, lacking)
            return None
        trainer = self.trainers.get(name) or self._add(name, spec, first, player)
        if shape_of(spec) != shape_of(trainer.setup.spec):
            raise PlayerError(f"The teams of {name} differ in sensors or actions. Give them different Behavior Names.")
        if trainer.settings.self_play:
            return self.league.seat(trainer, team)
        return self.sides.setdefault(name, Side(trainer))

    def _add(self, name: str, spec: BehaviorSpec, first: Steps, player: Player) -> Trainer:
        settings, floats_hwc = self.settings.behavior(name), getattr(player.environment, "floats_hwc", False)
        checkpoint, resume = self.origins.take(name, set(self.trainers))
        resumed = checkpoint if resume else None
        if settings.trainer_type == "auto":
            agents = len(first.deciding()) * self.settings.env_settings.num_envs
            settings = choose(_as_saved(settings, checkpoint), spec, agents, grouped=bool(first.group.any()))
            logger.info("%s: %s", name, describe(settings))
        trainer = self.builder.trainer(name, spec, settings, first.obs, floats_hwc=floats_hwc)
        if checkpoint:
            restore(trainer, checkpoint, resume=resume)
        trainer.export()  # What would fail at the end of the run fails now.
        if isinstance(learner := trainer.learner, Sac) and not trainer.inference:
            logger.info("%s: a full replay takes %.0f MB.", name, learner.replay_bytes() / 1e6)
            if resumed and learner.hyperparameters.save_replay_buffer:
                load_replay(resumed.path.parent, learner)
        if settings.self_play:
            self.league.enrol(trainer, settings.self_play, resumed.state["league"] if resumed else None)
        if not (trainer.training or trainer.inference):
            logger.warning("%s is already past max_steps (%d). Raise that to train it on.", name, settings.max_steps)
        self.archive.add(trainer, resumed)
        self.trainers[name] = trainer
        return trainer

    def close(self) -> None:
        for trainer in self.trainers.values():
            trainer.close()
        self.builder.close()
