"""One behavior in training: its recorder, its learner, and the policy that acts for it."""

import logging
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import torch

from drillyard.config import plugins
from drillyard.config.obstacles import value_output_lack
from drillyard.envs.side_channels import StatsAggregationMethod
from drillyard.errors import ConfigError, RunError
from drillyard.experience.chunk import Chunk
from drillyard.experience.recorder import Episodes, Recorder
from drillyard.export.actor import export_actor, export_weights, propose
from drillyard.learners.learner import Learner, Setup, fork
from drillyard.learners.poca import Poca
from drillyard.learners.ppo import Ppo
from drillyard.learners.sac import Sac
from drillyard.policy import ActorPolicy
from drillyard.steps import Array, as_floats
from drillyard.training.reporting.stats import GROUP_REWARD, REWARD, Stats
from drillyard.training.scale.replicas import Replicas
from drillyard.training.standing import Situation, Standing

logger = logging.getLogger(__name__)

LEARNERS: dict[str, type[Learner]] = {"ppo": Ppo, "poca": Poca, "sac": Sac}
MOST_UNLINKED = 512  # Rows. Linking costs about the same for any number up to this.
ACTING_THREADS = 4  # More gain little on one exchange's batch.
LAG = "Policy/Lag"


def _learner(setup: Setup) -> Learner:
    if chosen := setup.settings.learner:
        learner: Learner = plugins.make("learners", chosen.type, chosen.options, setup)
        return learner
    return LEARNERS[setup.settings.trainer_type](setup)


class Trainer:
    def __init__(self, name: str, setup: Setup, stats: Stats, seen: tuple[Array, ...], *, inference: bool) -> None:
        self.name, self.setup, self.settings, self.stats = name, setup, setup.settings, stats
        self.seen = seen  # real observations, on which exports are checked
        self.inference = inference
        self.step = 0
        self.recent_returns = np.zeros(0)
        self.minds_groups = self.settings.trainer_type == "poca" or inference  # or has warned that it does not
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(int(setup.rng.integers(2**63)))
            self.learner = _learner(setup)
        self.rng = fork(setup.rng)
        self.policy = self.new_policy()
        self.acting_weights = self.policy.actor.state_dict(prefix="actor.")  # They change in place.
        self.export_options: dict[str, Any] = {
            "squashed": self.learner.actor.squashed,
            "strength": self._value_strength(),
        }
        self.standing = Standing(self.settings.early_stopping, self._snapshot)
        groups = self.settings.trainer_type == "poca" or self.settings.self_play is not None
        self.recorder = Recorder(self.settings.time_horizon, self.learner.sequence_length, groups=groups)
        # Updates, summaries and lessons fall due only at a linking, so it must come much more often than they do.
        spacing = self.learner.chunk_rows(0) // 16 or self.settings.hyperparameters.batch_size
        self.link_rows = max(1, min(MOST_UNLINKED, spacing, self.settings.summary_freq // 4))
        self.background = ThreadPoolExecutor(1, "learner") if self.settings.threaded else None
        self.replicas = Replicas(self.learner, _learner) if setup.other_devices else None
        self.job: Future[None] | None = None
        self.updates = 0  # how often the policy has taken over new weights
        self.job_began = 0  # in rows that the recorder had seen
        self.burst = self.leeway = 0  # the most steps that one linking finished: since the last chunk, and within it

    def _value_strength(self) -> float | None:
        """The extrinsic signal's strength, if models are to have the value output."""
        if self.inference or not (self.settings.value_output and (signal := self.settings.reward_signals.extrinsic)):
            return None
        if lack := value_output_lack(self.settings):  # `auto` may have chosen poca only now.
            raise ConfigError(f"{self.name}: value_output {lack}")
        if not isinstance(self.learner, Ppo | Sac):
            raise ConfigError(f"{self.name}: value_output needs a learner that is a subclass of Ppo or Sac.")
        return signal.strength

    def new_policy(self) -> ActorPolicy:
        deterministic, threads = self.settings.network_settings.deterministic, min(self.setup.threads, ACTING_THREADS)
        return ActorPolicy(self.learner.actor, self.rng, deterministic=deterministic, threads=threads)

    @property
    def training(self) -> bool:
        return not self.inference and self.step <= self.settings.max_steps and not self.standing.verdict

    @property
    def recent_return(self) -> float | None:
        return float(self.recent_returns.mean()) if len(self.recent_returns) else None

    def advance(self, situation: Situation | None = None) -> Episodes:
        """Links what has been recorded, learns if there is enough of it, and returns the episodes that ended."""
        progress, training = self.recorder.link(), self.training
        self.step += progress.steps
        self._report(progress.episodes)
        if training:
            self.standing.note(self.step, len(progress.episodes), self.recent_return, situation or Situation())
        if self.job and self.job.done():
            self._collect_job()
        if not training or self.standing.verdict:
            if self.recorder.finished:
                self.recorder.take()
            return progress.episodes
        self.policy.actor.normalizer.update(progress.obs)
        # Long segments finish together, and SAC then owes many updates at once. The game may get as far ahead again.
        self.burst = max(self.burst, progress.steps)
        if self.recorder.finished > (self.learner.chunk_rows(self.step) or (self.leeway if self.job else 0)):
            self._learn(self.recorder.take())
        return progress.episodes

    def _report(self, episodes: Episodes) -> None:
        if not self.minds_groups and episodes.group_reward.any():
            self.minds_groups = True
            logger.warning("%s adds group rewards to each agent's own. For teamwork, use trainer_type poca.", self.name)
        self.standing.agents = max(self.standing.agents, len(self.recorder.latest))
        if len(episodes):
            returns = {REWARD: episodes.reward}
            if self.settings.trainer_type == "poca" or episodes.in_group.any():
                returns[GROUP_REWARD] = episodes.group_reward
            self.stats.add(returns, StatsAggregationMethod.HISTOGRAM)
            self.stats.add({"Environment/Episode Length": episodes.length})
            recent = np.append(self.recent_returns, episodes.reward + episodes.group_reward)
            self.recent_returns = self.standing.window(recent)

    def _learn(self, chunk: Chunk) -> None:
        self._collect_job()  # So the policy is never more than one update behind the learner.
        self.learner.actor.normalizer.follow(self.policy.actor.normalizer)
        if self.background:
            self.job_began, self.leeway, self.burst = self.recorder.rows_seen, self.burst, 0
            self.job = self.background.submit(self._update, chunk, self.step)
        else:
            self._update(chunk, self.step)
            self._publish()
            self.updates += 1

    def _update(self, chunk: Chunk, step: int) -> None:
        if self.replicas:
            self.replicas.share(chunk, step)
        self.learner.learn(chunk, step)

    def _collect_job(self) -> None:
        if job := self.job:
            self.job = None  # An update that failed is raised once, so that the save which follows can succeed.
            job.result()
            self._publish()
            self.updates += 1
            self.stats.add({LAG: self.recorder.rows_seen - self.job_began})

    def _publish(self) -> None:
        learned = self.learner.actor_weights.flat[: len(self.policy.weights.flat)]
        if not learned.sum().isfinite():
            raise self.diverged()
        self.policy.load(learned)

    def diverged(self) -> RunError:
        return RunError(
            f"{self.name}: training has diverged by step {self.step}, and its weights are no longer finite. They were "
            "not saved. Lower learning_rate or the rewards, and go on from the last checkpoint with --resume."
        )

    def adopt_loaded_weights(self) -> None:
        self._publish()
        self.policy.load_state(self.learner.actor.state_dict())  # for its buffers

    def export(self) -> bytes:
        if self.export_options["strength"]:
            return self.export_snapshot(self._snapshot())
        return export_actor(self.policy.actor, self.seen)

    def _snapshot(self) -> dict[str, torch.Tensor]:
        """All that a model is made from. Only the value output makes this wait for the learner."""
        if self.export_options["strength"]:
            return {key: tensor for key, tensor in self.state_dict()["learner"].items() if "optimizer" not in key}
        return {key: tensor.clone() for key, tensor in self.acting_weights.items()}

    def export_snapshot(self, weights: dict[str, torch.Tensor]) -> bytes:
        """One from before a resume turned `value_output` on has no critic."""
        options = dict(self.export_options)
        if weights.keys() == self.acting_weights.keys():
            options["strength"] = None
        return export_weights(self.setup.spec, self.settings.network_settings, weights, self.seen, **options)

    def acts_soundly(self) -> bool:
        """Weights can be finite, and yet so large that what they compute is not."""
        obs = [torch.tensor(as_floats(sensor)) for sensor in self.seen]
        with torch.random.fork_rng([]):
            proposal = propose(self.policy.actor, obs, torch.zeros(len(obs[0]), self.policy.memory_size))
        return all(part.isfinite().all() for part in proposal if part is not None)

    def state_dict(self) -> dict[str, Any]:
        """Waits for any update in progress. Raises `RunError` rather than return weights that are not finite."""
        self._collect_job()
        self.learner.finish()
        self.learner.actor.normalizer.follow(self.policy.actor.normalizer)
        self._publish()
        tensors = {name: tensor.to("cpu", copy=True) for name, tensor in self.learner.state_dict().items()}
        if not all(np.isfinite(tensor.numpy()).all() for tensor in tensors.values()):
            raise self.diverged()
        random = [rng.bit_generator.state for rng in (self.rng, self.setup.rng)]
        return {"step": self.step, "learner": tensors, "random": random, "standing": self.standing.state_dict()}

    def close(self) -> None:
        if self.background:
            self.background.shutdown()
        self.learner.close()
        if self.replicas:
            self.replicas.close()
