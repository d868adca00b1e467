"""The settings of a whole run."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, ValidatorFunctionWrapHandler, WrapValidator

from drillyard.config.behavior import BehaviorSettings
from drillyard.config.fields import (
    MAX_INT32,
    Argument,
    Bool,
    Count,
    Int32,
    Natural,
    Positive,
    Real,
    Section,
    Text,
    Whole,
)
from drillyard.config.obstacles import obstacles
from drillyard.config.parameters import ParameterSettings
from drillyard.config.plugins import PluginSettings
from drillyard.errors import ConfigError
from drillyard.names import check_run_id, suggestion

RunId = Annotated[Text, AfterValidator(check_run_id)]
Limit = Annotated[Whole, Field(ge=-1)]
Size = Annotated[Whole, Field(ge=1, le=MAX_INT32)]
AUTO = 0  # What `num_envs: auto` is, until it has been measured.


def _or_auto(value: Any, otherwise: ValidatorFunctionWrapHandler) -> Any:
    return AUTO if str(value).lower() == "auto" else otherwise(value)


class EnvSettings(Section):
    """`env_settings`: which game to run, and how many of it."""

    env_path: Text | None = None
    """A Unity build, a built-in scene, FILE.py:FUNCTION, gym:ID or pettingzoo:ID. Without it, the Editor."""
    env_args: tuple[Argument, ...] | None = None
    """Arguments for the build. As a flag, it takes the rest of the line."""
    base_port: Annotated[Whole, Field(ge=1, le=65535)] = 5005
    """The first player's port; the others count up from it."""
    num_envs: Annotated[Whole, Field(ge=1, le=4096), WrapValidator(_or_auto)] = 1
    """Players run at once, or auto to measure how many pay. More than one needs a build."""
    attach: Annotated[Natural, Field(le=4096)] = 0
    """Waits for this many players that you start yourself, on the ports from base_port up. Not in ML-Agents."""
    decoding: Literal["auto", "trainer", "workers"] = "auto"
    """Where the messages of builds are decoded: in the trainer, or in a process for each. Not in ML-Agents."""
    ray: Text | None = None
    """Plays on the Ray cluster at this HOST:PORT. local, or the flag alone, starts a Ray here. Not in ML-Agents."""
    collectors: Annotated[Natural, Field(le=1024)] = 0
    """With ray, how many processes collect, each with num_envs players. 0 is one for each node. Not in ML-Agents."""
    num_areas: Size = 1
    """Training areas in each player, for scenes that replicate theirs."""
    timeout_wait: Annotated[Whole, Field(ge=1)] = 60
    """Seconds to wait for a player."""
    seed: Int32 = -1
    """Seeds the trainer and the game. -1 draws one."""
    max_lifetime_restarts: Limit = 10
    """Restarts allowed for each player. -1 is no limit."""
    restarts_rate_limit_n: Limit = 1
    """Restarts allowed for each player within one period. -1 is no limit."""
    restarts_rate_limit_period_s: Count = 60
    """That period, in seconds."""
    float_image_order: Literal["auto", "hwc", "chw"] = "auto"
    """The order in which uncompressed images arrive. auto goes by the Unity package's version. Not in ML-Agents."""


class EngineSettings(Section):
    """`engine_settings`: how Unity runs."""

    width: Size = 84
    """The window's width in pixels."""
    height: Size = 84
    """The window's height in pixels."""
    quality_level: Int32 = 5
    """An index into the project's quality levels."""
    time_scale: Annotated[Real, Field(gt=0, le=3.4e38)] = 20.0
    """Game seconds in each real second."""
    target_frame_rate: Int32 = -1
    """Frames a second to aim for. -1 is as many as possible."""
    capture_frame_rate: Int32 = 60
    """Frames in each game second, however long they take. 0 follows the clock."""
    no_graphics: Bool = False
    """Runs builds without rendering. Cameras then see nothing."""
    no_graphics_monitor: Bool = False
    """Renders in the first player only."""


class CheckpointSettings(Section):
    """`checkpoint_settings`: where a run is kept, and what it starts from."""

    run_id: RunId = "ppo"
    """The run's folder within the results folder."""
    initialize_from: RunId | None = None
    """A run whose weights this one starts from, at step 0."""
    load_model: Bool = False
    """An old name for resume."""
    resume: Bool = False
    """Goes on from the run's newest checkpoint."""
    force: Bool = False
    """Starts afresh although the run exists."""
    train_model: Bool = False
    """Has no effect."""
    inference: Bool = False
    """Plays without learning. Needs resume or initialize_from."""
    results_dir: Text = "results"
    """The folder that holds all runs."""
    checkpoint_minutes: Positive = 5.0
    """The longest time between checkpoints. Not in ML-Agents."""
    max_minutes: Positive | None = None
    """Saves and stops this long after the first decision. Not in ML-Agents."""


class TorchSettings(Section):
    """`torch_settings`."""

    device: Text | None = None
    """Where to learn, such as cpu, cuda:1, or cuda:0,cuda:1 for both. Without it, CUDA for networks that gain by it."""
    precision: Literal["float32", "bfloat16"] = "float32"
    """What the hidden layers of large networks compute in during updates. Not in ML-Agents."""


class RunSettings(Section):
    """The top level of the file. Every key is optional."""

    default_settings: BehaviorSettings | None = None
    """What every behavior starts from, and all that an unlisted one gets."""
    behaviors: dict[Text, BehaviorSettings] = Field(default_factory=dict)
    """Settings by Behavior Name, without `?team=`."""
    env_settings: EnvSettings = Field(default_factory=EnvSettings)
    """The game."""
    engine_settings: EngineSettings = Field(default_factory=EngineSettings)
    """Unity's engine."""
    environment_parameters: dict[Text, ParameterSettings] = Field(default_factory=dict)
    """Values that the game reads, by name."""
    checkpoint_settings: CheckpointSettings = Field(default_factory=CheckpointSettings)
    """The run's folder."""
    torch_settings: TorchSettings = Field(default_factory=TorchSettings)
    """PyTorch."""
    debug: Bool = False
    """Logs more, and shows tracebacks."""
    stats_writers: tuple[PluginSettings, ...] = ()
    """Plug-ins that are given each summary. Not in ML-Agents."""

    def behavior(self, name: str) -> BehaviorSettings:
        """The settings for a behavior that the game has announced, with or without its `?team=`."""
        name = name.partition("?team=")[0]
        if name in self.behaviors:
            return self.behaviors[name]
        if self.default_settings is None:
            listed = ", ".join(map(repr, self.behaviors)) or "none"
            raise ConfigError(
                f"The game has a behavior {name!r}, which the configuration does not list (it lists {listed})."
                f"{suggestion(name, self.behaviors)} "
                "Make the Behavior Name in Unity and the entry under 'behaviors' agree, or add 'default_settings'."
            )
        # Defaults that only serve as a base for listed behaviors need not be able to learn on their own.
        for obstacle in obstacles(self.default_settings, self.checkpoint_settings.inference):
            if obstacle.fatal:
                raise ConfigError(f"{name!r} takes default_settings, where {'.'.join(obstacle.key)} {obstacle.message}")
        return self.default_settings
