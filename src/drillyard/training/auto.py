"""`trainer_type: auto`: settings from what a behavior declares. docs/auto.md has the measurements."""

import math
from typing import Any

from drillyard.config import BehaviorSettings
from drillyard.nets.images import SMALLEST_SIDE
from drillyard.specs import BehaviorSpec

RULES: dict[str, Any] = {
    "learning_rate": 1e-3,
    "num_epoch": 6,
    "beta": 0.005,
    "lambd": 0.9,
    "normalize_values": True,
    "buffer_growth": 0.01,
}
SMALLEST_BUFFER, STEPS_PER_AGENT, BATCHES = 256, 4, 4


def choose(settings: BehaviorSettings, spec: BehaviorSpec, agents: int, *, grouped: bool) -> BehaviorSettings:
    """`agents` is how many decide in one exchange, over all players."""
    shapes, actions = [sensor.shape for sensor in spec.observation_specs], spec.action_spec
    large = sum(shape[0] for shape in shapes if len(shape) == 1) > 128 or actions.continuous_size > 12
    side = min((min(shape[1:]) for shape in shapes if len(shape) == 3), default=math.inf)
    convolves = side >= SMALLEST_SIDE["simple"]
    network = settings.network_settings.unless_set(
        normalize=True,
        hidden_units=256 if large else 128,
        vis_encode_type="simple" if convolves else "fully_connected",
        goal_conditioning_type="none",
    )

    sequence, typed = network.memory.sequence_length if network.memory else 1, settings.hyperparameters
    buffer = max(SMALLEST_BUFFER, STEPS_PER_AGENT * agents, 2 * BATCHES * sequence)
    if "buffer_size" in typed.model_fields_set:
        buffer = typed.buffer_size
    elif "batch_size" in typed.model_fields_set:
        buffer = max(buffer, typed.batch_size)
    # Convolutions have their features still to learn, and need larger steps for that.
    rules = RULES | {"target_kl": 0.03 if convolves and side < math.inf else 0.01}
    hyperparameters = typed.unless_set(buffer_size=buffer, batch_size=max(buffer // BATCHES, sequence), **rules)

    # Short segments reach the learner while they are fresh. Beyond them the critic's estimate takes over.
    horizon = sequence * math.ceil(min(max(buffer // (2 * agents), 8), 64) / sequence)
    algorithm = settings.trainer_type if settings.trainer_type != "auto" else "poca" if grouped else "ppo"
    chosen = {"trainer_type": algorithm, "hyperparameters": hyperparameters, "network_settings": network}
    return settings.unless_set(time_horizon=horizon).replace(**chosen)


def describe(settings: BehaviorSettings) -> str:
    chosen = {"trainer_type": settings.trainer_type, "time_horizon": settings.time_horizon}
    for section in settings.hyperparameters, settings.network_settings:
        chosen |= section.model_dump(include=section.model_fields_set - {"memory"})
    return "auto chose " + ", ".join(f"{key} {str(value).lower()}" for key, value in chosen.items()) + "."
