"""Settings that are each in range, but with which a behavior could never learn."""

from collections.abc import Iterator
from typing import NamedTuple

from drillyard.config.behavior import BehaviorSettings, SacHyperparameters

BATCH = ("hyperparameters", "batch_size")
BUFFER = ("hyperparameters", "buffer_size")
ATTENTION_HEADS = 4
TRIAL_STEPS = 1000


class Obstacle(NamedTuple):
    key: tuple[str, ...]
    other: tuple[str, ...]  # The key that it is at odds with.
    message: str
    fatal: bool = True


def value_output_lack(settings: BehaviorSettings) -> str | None:
    """Why the model cannot estimate its return from the inputs that Unity gives it, if it cannot."""
    extrinsic = settings.reward_signals.extrinsic
    if settings.trainer_type == "poca":
        return "cannot be used with poca, whose critic needs the whole group's observations. Use ppo or sac."
    if settings.network_settings.memory and not getattr(settings.hyperparameters, "shared_critic", False):
        return "with memory needs ppo and shared_critic, since Unity keeps only the actor's memory."
    if not (extrinsic and extrinsic.strength):
        return "estimates the game's reward, so it needs the extrinsic signal with a strength other than 0."
    return None


def obstacles(settings: BehaviorSettings, inference: bool) -> Iterator[Obstacle]:
    hyper, network = settings.hyperparameters, settings.network_settings
    signals = settings.reward_signals.active().values()
    if not signals:
        yield Obstacle(("reward_signals",), (), "lists no signal. Add 'extrinsic: {}' under it.")
    if settings.trainer_type == "poca" and network.hidden_units % ATTENTION_HEADS:
        message = f"must be a multiple of {ATTENTION_HEADS} for poca's attention, but is {network.hidden_units}."
        yield Obstacle(("network_settings", "hidden_units"), ("trainer_type",), message)
    if settings.value_output and (lack := value_output_lack(settings)):
        yield Obstacle(("value_output",), (), lack)
    if inference:
        return
    if stopping := settings.early_stopping:
        if stopping.target_elo is not None and not settings.self_play:
            yield Obstacle(("early_stopping", "target_elo"), (), "needs self_play. Use target_reward.")
        if stopping.target_reward is not None and settings.self_play:
            message = "says little with self_play, where the opponents improve too. Use target_elo."
            yield Obstacle(("early_stopping", "target_reward"), (), message)
    if settings.trainer_type == "auto":  # It fits the sizes that were left out to those that were set.
        typed = hyper.model_dump(exclude_unset=True)
        batch = typed.get("batch_size", network.memory.sequence_length if network.memory else 1)
        hyper = hyper.replace(batch_size=batch, buffer_size=typed.get("buffer_size", batch))
    if hyper.batch_size > hyper.buffer_size:
        message = f"({hyper.batch_size}) is more than buffer_size ({hyper.buffer_size}), so no batch would ever fill."
        yield Obstacle(BATCH, BUFFER, f"{message} Lower the one or raise the other.")
    if network.memory and network.memory.sequence_length > hyper.batch_size:
        message = f"({network.memory.sequence_length}) is more than batch_size ({hyper.batch_size}), so no sequence"
        key = ("network_settings", "memory", "sequence_length")
        yield Obstacle(key, BATCH, f"{message} would fit in a batch. Lower the one or raise the other.")
    cloning = settings.behavioral_cloning
    if signals and not any(signal.strength for signal in signals) and not (cloning and cloning.strength):
        message = "all have strength 0, so there is nothing to learn from. Raise one, or add behavioral_cloning."
        yield Obstacle(("reward_signals",), ("behavioral_cloning",), message)
    if isinstance(hyper, SacHyperparameters):
        wait, name = max((hyper.buffer_init_steps, "buffer_init_steps"), (hyper.batch_size, "batch_size"))
    else:
        wait, name = hyper.buffer_size, "buffer_size"
    if wait > settings.max_steps:
        # A tiny max_steps is how people try a connection or, with init_path, hold one behavior still as others learn.
        fatal = settings.max_steps >= TRIAL_STEPS and not settings.init_path
        message = f"({settings.max_steps}) is less than {name} ({wait}), so training would end before its first update."
        yield Obstacle(("max_steps",), ("hyperparameters", name), f"{message} Raise the one or lower the other.", fatal)
