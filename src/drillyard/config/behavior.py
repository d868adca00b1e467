"""The settings of one behavior."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from drillyard.config.fields import Bool, Count, Natural, NonNegative, Positive, Real, Section, Share, Text, Whole
from drillyard.config.plugins import Options, PluginSettings

Schedule = Literal["constant", "linear"]
LearningRate = Annotated[Real, Field(gt=0, le=1)]
Units = Annotated[Whole, Field(ge=1, le=65536)]


class Hyperparameters(Section):
    """What all algorithms have in common."""

    batch_size: Count = 1024
    """Rows in one gradient step."""
    buffer_size: Count = 10240
    """Rows collected for each update."""
    learning_rate: LearningRate = 3e-4
    """Adam's step size at the start."""
    learning_rate_schedule: Schedule = "linear"
    """`linear` lowers the rate to almost 0 at `max_steps`."""


class OnPolicyHyperparameters(Hyperparameters):
    """`hyperparameters` for `ppo` and `poca`."""

    beta: NonNegative = 0.005
    """Weight of the entropy bonus. More keeps the policy exploring for longer."""
    epsilon: Positive = 0.2
    """How far one update may move an action's probability, as a ratio."""
    lambd: Share = 0.95
    """0 trusts the critic's estimates; 1 trusts the rewards that followed."""
    num_epoch: Count = 3
    """Passes over the buffer in each update."""
    shared_critic: Bool = False
    """Puts the value heads on the actor's body. For `ppo` only."""
    beta_schedule: Schedule = "linear"
    """`linear` lowers `beta` to 1e-5. Follows `learning_rate_schedule` unless set."""
    epsilon_schedule: Schedule = "linear"
    """`linear` lowers `epsilon` to 0.1. Follows `learning_rate_schedule` unless set."""
    normalize_values: Bool = False
    """Has the critic learn returns in standard units, whatever the size of the rewards. Not in ML-Agents."""
    target_kl: Positive | None = None
    """Steers the actor's learning rate to this change per update, from the first reward on. Not in ML-Agents."""
    buffer_growth: Share = 0.0
    """Grows the buffer to this share of the steps so far, and while rewards are rare. Not in ML-Agents."""


class SacHyperparameters(Hyperparameters):
    """`hyperparameters` for `sac`."""

    batch_size: Count = 128
    """Rows in one gradient step."""
    buffer_size: Count = 50000
    """Rows that the replay holds."""
    learning_rate_schedule: Schedule = "constant"
    """`linear` lowers the rate to almost 0 at `max_steps`."""
    buffer_init_steps: Natural = 0
    """Steps taken before the first update."""
    tau: Annotated[Real, Field(gt=0, le=1)] = 0.005
    """How far the target network moves after each gradient step."""
    steps_per_update: Positive = 1.0
    """Steps for each gradient step."""
    save_replay_buffer: Bool = False
    """Saves the replay with checkpoints, and loads it on resuming."""
    init_entcoef: NonNegative = 1.0
    """The entropy coefficient at the start. 0 keeps it at 0."""
    reward_signal_steps_per_update: Positive = 1.0
    """Steps for each gradient step of a reward module. Follows `steps_per_update` unless set."""


class MemorySettings(Section):
    """`memory`: an LSTM after the body."""

    sequence_length: Count = 64
    """Steps that a gradient flows back through. At most `batch_size`."""
    memory_size: Annotated[Units, Field(multiple_of=2)] = 128
    """Numbers carried between decisions: twice the LSTM's units."""


class NetworkSettings(Section):
    """`network_settings`, of a behavior or of a reward signal."""

    normalize: Bool = False
    """Standardises vector observations by their running mean and deviation."""
    hidden_units: Units = 128
    """Width of each layer of the body."""
    num_layers: Annotated[Whole, Field(ge=0, le=256)] = 2
    """Layers in the body. 0 gives one, as in ML-Agents."""
    vis_encode_type: Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"] = "simple"
    """The encoder for images."""
    memory: MemorySettings | None = None
    """Makes the network recurrent. A reward signal ignores it."""
    goal_conditioning_type: Literal["hyper", "none"] = "hyper"
    """`hyper` lets goal sensors generate the last layer's weights."""
    deterministic: Bool = False
    """Acts with the mean or the likeliest choice, in training too."""
    encoders: dict[Text, PluginSettings | None] = Field(default_factory=dict)
    """Plug-ins by sensor name, or for `all_vectors`, `all_entities` or `all_images`. Not in ML-Agents."""


class RewardSignalSettings(Section):
    """`extrinsic`, the game's own reward. Every other signal has these keys too."""

    gamma: Share = 0.99
    """Discount for each step."""
    strength: Real = 1.0
    """Multiplies the reward."""
    network_settings: NetworkSettings = Field(default_factory=NetworkSettings)
    """The signal's own network. It inherits nothing from the behavior's."""


class LearnedSignalSettings(RewardSignalSettings):
    """A reward signal with a network to train."""

    learning_rate: LearningRate = 3e-4
    """Adam's step size for the signal's network."""
    encoding_size: Units | None = None
    """Sets `hidden_units` if the signal has no `network_settings`."""


class CuriositySettings(LearnedSignalSettings):
    """`curiosity`: a reward for outcomes that the agent could not predict."""


class RndSettings(LearnedSignalSettings):
    """`rnd`: a reward for rarely seen observations."""

    learning_rate: LearningRate = 1e-4
    """Adam's step size for the signal's network."""


class GailSettings(LearnedSignalSettings):
    """`gail`: a reward for resembling demonstrations."""

    use_actions: Bool = False
    """Compares actions as well as observations."""
    use_vail: Bool = False
    """Adds a variational bottleneck, which steadies the discriminator."""
    demo_path: Text
    """A `.demo` file, or a folder of them."""


class PluginSignalSettings(LearnedSignalSettings):
    """A plug-in, listed under its own name. Not in ML-Agents."""

    options: Options = Field(default_factory=dict)
    """Its keyword-only arguments."""


class RewardSignals(Section):
    """`reward_signals`. Only those listed are used."""

    model_config = ConfigDict(extra="allow")  # for plug-ins

    extrinsic: RewardSignalSettings | None = None
    """The game's reward."""
    curiosity: CuriositySettings | None = None
    """Intrinsic curiosity."""
    gail: GailSettings | None = None
    """Adversarial imitation."""
    rnd: RndSettings | None = None
    """Random network distillation."""

    def active(self) -> dict[str, RewardSignalSettings]:
        """The signals in use, by name, in a fixed order."""
        signals = [*vars(self).items(), *sorted((self.model_extra or {}).items())]
        return {name: signal for name, signal in signals if signal is not None}


class CloningSettings(Section):
    """`behavioral_cloning`: supervised learning from demonstrations, after each update."""

    demo_path: Text
    """A `.demo` file, or a folder of them."""
    steps: Natural = 0
    """The step by which cloning has faded out. 0 keeps it on throughout."""
    strength: NonNegative = 1.0
    """Multiplies the behavior's learning rate."""
    samples_per_update: Natural = 0
    """Rows in each pass. 0 uses them all."""
    num_epoch: Count | None = None
    """Passes after each update; 3 unless set."""
    batch_size: Count | None = None
    """Rows in one gradient step; the behavior's unless set."""


class SelfPlaySettings(Section):
    """`self_play`: one team learns while the others play its past selves."""

    save_steps: Count = 20000
    """Learner steps between snapshots."""
    team_change: Count = 100000
    """Learner steps before the next team learns. Five times `save_steps` unless set."""
    swap_steps: Count = 2000
    """Opponent steps between changes of opponent."""
    window: Count = 10
    """Snapshots kept."""
    play_against_latest_model_ratio: Share = 0.5
    """How often the opponent is the latest policy rather than one from the pool."""
    initial_elo: Real = 1200.0
    """The rating at the start."""
    opponents: Annotated[tuple[Text, ...], Field(max_length=256)] = ()
    """`.onnx` files that stay in the pool of opponents. Not in ML-Agents."""


class StoppingSettings(Section):
    """`early_stopping`: ends a behavior's training before `max_steps`, in the last lessons only. Not in ML-Agents."""

    target_reward: Real | None = None
    """Stops when the mean return of the recent episodes, usually the last 100, reaches this."""
    target_elo: Real | None = None
    """Stops when the rating reaches this. For `self_play`."""
    plateau_steps: Count | None = None
    """Stops after this many steps without a gain in that mean, or with `self_play` in the rating."""
    min_gain: NonNegative = 0.0
    """A rise counts as a gain only if it is larger than this."""


class BehaviorSettings(Section):
    """`default_settings`, and each entry of `behaviors`."""

    trainer_type: Literal["ppo", "sac", "poca", "auto"] = "ppo"
    """The algorithm. Beyond ML-Agents, `auto` picks it and whatever else is not set; it is the default with no file."""
    hyperparameters: OnPolicyHyperparameters | SacHyperparameters = Field(default_factory=OnPolicyHyperparameters)
    """The algorithm's own settings."""
    checkpoint_interval: Count = 500000
    """Steps between checkpoints."""
    network_settings: NetworkSettings = Field(default_factory=NetworkSettings)
    """The actor's and the critic's networks."""
    reward_signals: RewardSignals = Field(default_factory=lambda: RewardSignals(extrinsic=RewardSignalSettings()))
    """What is rewarded; `extrinsic` unless set."""
    init_path: Text | None = None
    """A checkpoint to start from. With `initialize_from`, a bare file name is looked up in that run."""
    keep_checkpoints: Whole = 5
    """Checkpoints kept. 0 or less keeps all."""
    even_checkpoints: Bool = False
    """Sets `checkpoint_interval` to `max_steps / keep_checkpoints`."""
    max_steps: Count = 500000
    """Steps to train for, summed over agents; also the length of linear schedules."""
    time_horizon: Count = 64
    """Steps after which an unfinished episode's return is estimated by the critic."""
    summary_freq: Count = 50000
    """Steps between summaries."""
    threaded: Bool = False
    """Keeps the game running during updates. Runs then do not repeat exactly."""
    self_play: SelfPlaySettings | None = None
    """Turns self-play on."""
    behavioral_cloning: CloningSettings | None = None
    """Turns cloning on."""
    early_stopping: StoppingSettings | None = None
    """Stops on a target or a plateau. Not in ML-Agents."""
    learner: PluginSettings | None = None
    """A plug-in that learns in place of `trainer_type`'s algorithm, with its hyperparameters. Not in ML-Agents."""
    value_output: Bool = False
    """Gives the model one more output, `value_estimate`: the return that it expects. Not in ML-Agents."""
