"""Takes over runs that ML-Agents wrote: weights, normalisers, step, lessons and Elo. Optimisers start afresh."""

import itertools
import json
import logging
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import replace as with_fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor

from drillyard.errors import RunError
from drillyard.specs import ActionSpec, BehaviorSpec
from drillyard.training.saving.checkpoints import Checkpoint, shared_state
from drillyard.training.saving.files import plain_disk_errors, replace

if TYPE_CHECKING:
    from drillyard.learners.learner import Learner

logger = logging.getLogger(__name__)

ORIGINALS = "mlagents-originals"
OVERWRITTEN = "*.onnx", "*.yaml", "*/*.pt", "*/*.onnx", "run_logs/*"
STATUS = "run_logs/training_status.json"

# ML-Agents' modules, and ours. A key of theirs is put under our name and then goes through every renaming in turn.
MODULES = {
    "Policy": "actor.",
    "Optimizer:critic": "critic.",
    "Optimizer:q_network": "",
    "Optimizer:value_network": "value.",
    "Optimizer:target_network": "target.",
    "Module:Curiosity": "rewards.curiosity.",
    "Module:GAIL": "rewards.gail.",
    "Module:RND-pred": "rewards.rnd.predictor.",
    "Module:RND-target": "rewards.rnd.target.",
}
RENAMINGS = [
    # Bodies
    (r"^(q[12])_network\.", r"\1."),
    (r"\.network_body\.lstm\.", ".memory."),
    (r"\.(network_body|_state_encoder|encoder)\.", ".body."),
    (r"\._encoder\.", "."),
    (r"\._body_endoder\.layers\.\d+\.hypernet\.5\.", ".hyper.generator."),
    (r"\._body_endoder\.layers\.\d+\.hypernet\.", ".hyper.goal."),
    (r"\.(_body_endoder|linear_encoder)\.(seq_)?layers\.", ".layers."),
    # Sensors, each of which is filed twice
    (r"(\.observation_encoder)?\.processors\.", ".encoder.parts."),
    (r"\.observation_encoder\.", ".encoder."),
    (r"\.(body|predictor)\.encoder\.parts\.(\d+)\.normalizer\.", r".normalizer.scales.\2."),
    (r"normalization_steps$", "count"),
    (r"running_(mean|variance)$", r"\1"),
    (r"\.(conv_layers|sequential)\.", ".convolutions."),
    (r"(\.convolutions\.\d+)\.layers\.1\.", r"\1.first."),
    (r"(\.convolutions\.\d+)\.layers\.3\.", r"\1.second."),
    (r"\.dense\.0\.", ".dense."),
    # Attention, over entities and over MA-POCA's agents
    (r"\.obs_encoder\.self_ent_encoder\.seq_layers\.0\.", ".observing."),
    (r"\.obs_action_encoder\.self_ent_encoder\.seq_layers\.0\.", ".acting."),
    (r"\.self_ent_encoder\.seq_layers\.0\.", ".dense."),
    (r"\.x_self_encoder\.seq_layers\.0\.", ".own."),
    (r"\.(rsa|self_attn)\.", ".attention."),
    (r"\.fc_out\.", ".out."),
    (r"\._current_max_agents$", ".most_agents"),
    # Heads
    (r"\.action_model\._continuous_distribution\.mu\.", ".mean."),
    (r"\.action_model\._continuous_distribution\.log_sigma", ".log_std"),
    (r"\.forward_model_next_state_prediction\.0\.seq_layers\.0\.", ".forward_model.0."),
    (r"\.forward_model_next_state_prediction\.1\.", ".forward_model.2."),
    (r"\.inverse_model_action_encoding\.0\.seq_layers\.0\.", ".inverse_model.0."),
    (r"\._estimator\.0\.", ".head."),
    (r"\._z_mu_layer\.", ".code."),
    (r"\._z_sigma$", ".code_scale"),
    (r"\._beta$", ".beta"),
]
# Constants of the export, second copies of a normaliser, and with shared_critic a second copy of the heads.
UNUSED = re.compile(
    r"\.(version_number|\w+_vector|\w+_deprecated)$|^(critic|q1|q2|value|target|rewards\.rnd\.target)\..*normalizer\."
    r"|^actor\.value_heads\.|^critic\.(mean|log_std|action_model)\b"
)
BRANCH = r"(actor)\.action_model\._discrete_distribution\.branches\.(\d+)\.(\w+)"


def _renamed(state: Mapping[str, Any]) -> dict[str, Tensor]:
    tensors = {}
    for module in MODULES.keys() & state.keys():
        for key, tensor in state[module].items():
            key = MODULES[module] + key
            for pattern, replacement in RENAMINGS:
                key = re.sub(pattern, replacement, key)
            if not UNUSED.search(key):
                tensors[key] = tensor
    return tensors


def _join(tensors: dict[str, Tensor], pattern: str, layer: str, order: Sequence[str]) -> None:
    """Joins layers that ML-Agents keeps apart. The pattern's groups are their owner, their name, and weight or bias."""
    layers: dict[str, dict[str, Tensor]] = {}
    for key in list(tensors):
        if match := re.fullmatch(pattern, key):
            layers.setdefault(f"{match[1]}.{layer}.{match[3]}", {})[match[2]] = tensors.pop(key)
    for key, parts in layers.items():
        if wanted := [parts[name] for name in order if name in parts]:
            tensors[key] = torch.cat(wanted)


def _reshaped(tensors: dict[str, Tensor], signals: Sequence[str]) -> dict[str, Tensor]:
    """Makes the changes that are more than a new name."""
    _join(tensors, BRANCH, "logits", [str(index) for index in range(len(tensors))])
    _join(tensors, r"(.*)\.fc_([qkv])\.(\w+)", "query_key_value", "qkv")
    _join(tensors, r"(\w+)\.value_heads\.value_heads\.(\w+)\.(\w+)", "head", signals)
    _join(tensors, r"(.*)\.(\w+)_action_prediction\.(\w+)", "inverse_model.2", ["continuous", "discrete"])
    flat_critic, reshaped = "critic.body.most_agents" in tensors, {}
    for key, tensor in tensors.items():
        if key.endswith(".variance"):  # ML-Agents keeps the sum of squared deviations.
            tensor = tensor / tensors[key.removesuffix("variance") + "count"]
        elif key.endswith(".count"):
            tensor = tensor.expand(tensors[key.removesuffix("count") + "mean"].shape)
        elif (layer := re.fullmatch(r"(.*)\.layers\.\d+\.bias", key)) and key[:-4] + "weight" not in tensors:
            key = f"{layer[1]}.hyper.bias"  # A layer without weights has them generated from the goal.
        reshaped[key.replace("critic.body.", "critic.") if flat_critic else key] = tensor
    return reshaped


def _fit_reward_module(name: str, tensors: dict[str, Tensor], own: Mapping[str, Tensor], path: Path) -> None:
    """A reward module holds nothing of the policy and soon learns again, so one of another shape is replaced whole."""
    prefix = f"rewards.{name}."
    saved, wanted = ({k: v for k, v in state.items() if k.startswith(prefix)} for state in (tensors, own))
    if not saved:
        return
    unsaved = {f"{prefix}trained": torch.tensor(1.0), f"{prefix}beta": torch.tensor(0.0)}
    module = {key: unsaved[key] for key in unsaved.keys() & wanted.keys()} | saved
    if {key: value.shape for key, value in module.items()} != {key: value.shape for key, value in wanted.items()}:
        logger.warning("The %s network in %s has another shape than its settings give, and starts afresh.", name, path)
        module = wanted
    for key in saved:
        del tensors[key]
    tensors |= module


def _former_spec(tensors: Mapping[str, Tensor], branches: Sequence[int], learner: "Learner") -> BehaviorSpec:
    """What the weights tell of the game that they were trained on. They name no sensor, so the order has to do.

    The length of each vector shows only in its normaliser or, if it is the only sensor, in the first layer.
    """
    sensors, first = list(learner.setup.spec.observation_specs), tensors.get("actor.body.layers.0.weight")
    means = {int(key.split(".")[3]): len(mean) for key, mean in tensors.items() if re.match(r"actor\.norm.*mean", key)}
    if means.keys() == {index for index, sensor in enumerate(sensors) if len(sensor.shape) == 1} != set():
        sensors = [with_fields(s, shape=(means[i],)) if i in means else s for i, s in enumerate(sensors)]
    elif [len(s.shape) for s in sensors] == [1] and first is not None and not any(".parts." in key for key in tensors):
        sensors = [with_fields(sensors[0], shape=(first.shape[1],))]
    return BehaviorSpec(tuple(sensors), ActionSpec(len(tensors.get("actor.mean.bias", ())), tuple(branches)))


def imported_weights(checkpoint: Checkpoint, learner: "Learner") -> tuple[dict[str, Tensor], BehaviorSpec]:
    """Returns an ML-Agents checkpoint under the learner's keys, and the spec that it seems to have."""
    own = learner.state_dict()
    try:
        tensors = _renamed(checkpoint.state)
        found = [len(tensor) for key, tensor in tensors.items() if re.fullmatch(BRANCH, key) and key.endswith("bias")]
        tensors = _reshaped(tensors, list(learner.rewards.settings))
    except (AttributeError, KeyError, TypeError, RuntimeError) as error:
        raise RunError(
            f"{checkpoint.path} is not laid out as ML-Agents' checkpoints are ({error!r}). Start a new run."
        ) from error
    for name in learner.rewards.learned:
        _fit_reward_module(name, tensors, own, checkpoint.path)
    # ML-Agents does not save SAC's entropy coefficients.
    return tensors | {key: own[key] for key in own.keys() & {"log_alpha"}}, _former_spec(tensors, found, learner)


def _status(run: Path) -> Any:
    return json.loads((run / STATUS).read_bytes()) if (run / STATUS).exists() else {}  # A killed run leaves none.


def with_progress(checkpoint: Checkpoint) -> Checkpoint:
    """Adds the step, lessons and Elo to an ML-Agents checkpoint, under the keys that ours have for them."""
    run, behavior = checkpoint.path.parent.parent, checkpoint.path.parent.name
    try:
        step, status = int(checkpoint.state["global_step"]["_GlobalSteps__global_step"]), _status(run)
        lessons = {name: int(entry["lesson_num"]) for name, entry in status.items() if "lesson_num" in entry}
        league = None
        if (elo := status.get(behavior, {}).get("elo")) is not None:
            league = {"elo": float(elo), "snapshots": [], "fixed": {}, "saved_at": step, "changed_at": step}
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise RunError(
            f"Cannot read the progress of the run from {checkpoint.path} and {run / STATUS}: {error}. "
            "Restore them, or delete the second to go on from the first lessons."
        ) from error
    progress = {"step": step, "league": league, "run": shared_state(lessons=lessons)}
    return Checkpoint(checkpoint.path, checkpoint.state | progress)


def keep_originals(run: Path) -> None:
    """Copies what ML-Agents wrote, and we are about to write over, into a folder of its own."""
    with plain_disk_errors(run / ORIGINALS):
        if str(_status(run).get("metadata", {}).get("mlagents_version")).startswith("drillyard"):
            return  # An earlier save has kept them.
        # ML-Agents may have trained here again since we last did.
        names = itertools.chain([ORIGINALS], (f"{ORIGINALS}-{number}" for number in itertools.count(2)))
        kept, draft = next(run / name for name in names if not (run / name).exists()), run / f".{ORIGINALS}.part"
        for path in [path.relative_to(run) for pattern in OVERWRITTEN for path in run.glob(pattern) if path.is_file()]:
            if ORIGINALS not in path.parent.name:
                (draft / path).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(run / path, draft / path)
        replace(draft, kept)
