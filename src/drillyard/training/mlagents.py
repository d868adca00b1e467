"""Takes over runs that ML-Agents wrote: weights, normalisers, step, lessons and Elo. Optimisers start afresh."""

import json
import re
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from drillyard.errors import RunError
from drillyard.learners.learner import Learner
from drillyard.training.checkpoints import Checkpoint
from drillyard.training.files import plain_disk_errors, replace

ORIGINALS = "mlagents-originals"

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
    (r"^(q[12])_network\.", r"\1."),
    (r"^(rewards\.curiosity)\._state_encoder\.", r"\1.network_body."),
    (r"^(rewards\.gail)\.encoder\.", r"\1.network_body."),
    (r"^(rewards\.rnd\.\w+)\._encoder\.", r"\1.network_body."),
    (r"\.network_body\.lstm\.", ".memory."),
    (r"\.network_body\.", ".body."),
    (r"^(rewards\.rnd\.\w+)\.body\.", r"\1."),
    (r"\.observation_encoder\.", ".encoder."),
    (r"^(actor|rewards\.\w+)\.(body|predictor)\.encoder\.processors\.(\d+)\.normalizer\.", r"\1.normalizer.scales.\3."),
    (r"normalization_steps$", "count"),
    (r"running_(mean|variance)$", r"\1"),
    (r"\.encoder\.processors\.", ".encoder.parts."),
    (r"\.(conv_layers|sequential)\.", ".convolutions."),
    (r"(\.convolutions\.\d+)\.layers\.1\.", r"\1.first."),
    (r"(\.convolutions\.\d+)\.layers\.3\.", r"\1.second."),
    (r"\.dense\.0\.", ".dense."),
    (r"\.obs_encoder\.self_ent_encoder\.seq_layers\.0\.", ".observing."),
    (r"\.obs_action_encoder\.self_ent_encoder\.seq_layers\.0\.", ".acting."),
    (r"\.self_ent_encoder\.seq_layers\.0\.", ".dense."),
    (r"\.x_self_encoder\.seq_layers\.0\.", ".own."),
    (r"\.(rsa|self_attn)\.", ".attention."),
    (r"\.fc_out\.", ".out."),
    (r"\._body_endoder\.layers\.\d+\.hypernet\.5\.", ".hyper.generator."),
    (r"\._body_endoder\.layers\.\d+\.hypernet\.", ".hyper.goal."),
    (r"\.(_body_endoder|linear_encoder)\.(seq_)?layers\.", ".layers."),
    (r"\._current_max_agents$", ".most_agents"),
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
# What we keep elsewhere or not at all: constants, second copies of the encoders, and the critics' own normalisers.
UNUSED = re.compile(r"^actor\.[^.]*(version|size|deprecated)[^.]*$|\.processors\.|\.parts\.\d+\.normalizer\.")


def _merge(tensors: dict[str, Tensor], pattern: str, target: str, order: list[str]) -> None:
    """Joins layers that ML-Agents keeps apart, whose keys differ in the pattern's second group."""
    groups: dict[str, dict[str, Tensor]] = {}
    for key in list(tensors):
        if match := re.fullmatch(pattern, key):
            groups.setdefault(match.expand(target), {})[match[2]] = tensors.pop(key)
    for key, parts in groups.items():
        if parts.keys() <= set(order):
            tensors[key] = torch.cat([parts[name] for name in order if name in parts])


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


def imported_weights(checkpoint: Checkpoint, learner: Learner, misfit: str) -> dict[str, Tensor]:
    """Returns an ML-Agents checkpoint under the keys of the learner's `state_dict`."""
    own, tensors = learner.state_dict(), _renamed(checkpoint.state)
    sizes = learner.setup.spec.action_spec.discrete_branches
    branches = r"(actor)\.action_model\._discrete_distribution\.branches\.(\d+)\.(\w+)"
    found = [len(tensor) for key, tensor in tensors.items() if re.fullmatch(branches, key) and key.endswith("bias")]
    if found != list(sizes):
        raise RunError(f"{misfit} it has branches {found}, and the game {list(sizes)}. Undo the change, or start anew.")
    _merge(tensors, branches, r"\1.logits.\3", [str(index) for index in range(len(sizes))])
    _merge(tensors, r"(.*)\.fc_([qkv])\.(\w+)", r"\1.query_key_value.\3", ["q", "k", "v"])
    _merge(tensors, r"(\w+)\.value_heads\.value_heads\.(\w+)\.(\w+)", r"\1.head.\3", list(learner.rewards.settings))
    predictions = r"(rewards\.curiosity)\.(continuous|discrete)_action_prediction\.(\w+)"
    _merge(tensors, predictions, r"\1.inverse_model.2.\3", ["continuous", "discrete"])

    for key in list(tensors):
        if key.endswith(".variance"):  # ML-Agents keeps the sum of squared deviations.
            tensors[key] = tensors[key] / tensors[key.removesuffix("variance") + "count"]
        elif key.startswith("actor.head."):  # With shared_critic.
            tensors[key.replace("actor.", "critic.")] = tensors.pop(key)
        elif key.startswith("critic.body.") and "critic.most_agents" in own:
            tensors[key.replace(".body.", ".")] = tensors.pop(key)
        elif ".hyper.generator.bias" in key:  # The generated layer's own bias is filed as the last layer's.
            body = key.partition("hyper.")[0]
            last = [k for k in tensors if k.startswith(f"{body}layers.") and k.replace("bias", "weight") not in tensors]
            tensors[f"{body}hyper.bias"] = tensors.pop(last[0])
    if "critic.most_agents" in tensors:
        tensors["critic.most_agents"] = tensors["critic.most_agents"].float()
    # ML-Agents saves neither SAC's entropy coefficients nor whether curiosity has been trained.
    tensors |= {key: own[key] for key in own.keys() & {"log_alpha"}}
    tensors |= {key: torch.tensor(1.0) for key in own.keys() & {"rewards.curiosity.trained"}}
    if "rewards.gail.head.weight" in tensors:
        tensors["rewards.gail.beta"] = tensors.get("rewards.gail.beta", torch.tensor(0.0)).reshape(())
    return tensors


def with_progress(checkpoint: Checkpoint) -> Checkpoint:
    """Adds the step, lessons and Elo to an ML-Agents checkpoint, under the keys that ours have for them."""
    run = checkpoint.path.parent.parent
    # Once we have written there, the status is ours, and may lack a behavior that we have not met yet.
    path = (run / ORIGINALS if (run / ORIGINALS).is_dir() else run) / "run_logs" / "training_status.json"
    try:
        step = int(checkpoint.state["global_step"]["_GlobalSteps__global_step"])
        status = json.loads(path.read_bytes()) if path.exists() else {}  # A killed run leaves none.
        lessons = {name: int(entry["lesson_num"]) for name, entry in status.items() if "lesson_num" in entry}
        elo = status.get(checkpoint.path.parent.name, {}).get("elo")
        league = elo and {"elo": float(elo), "snapshots": [], "fixed": {}, "saved_at": step, "changed_at": step}
    except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
        raise RunError(
            f"Cannot read the progress of the run from {checkpoint.path} and {path}: {error}. "
            "Restore them, or delete the second to go on from the first lessons."
        ) from error
    shared = {"saves": 0, "seed": None, "lessons": lessons, "team": None}
    return Checkpoint(checkpoint.path, checkpoint.state | {"step": step, "league": league, "run": shared})


def keep_originals(run: Path) -> None:
    """Copies what ML-Agents wrote, and we are about to write over, into a folder of its own."""
    if (run / ORIGINALS).exists():
        return
    draft = run / f".{ORIGINALS}.part"
    with plain_disk_errors(run / ORIGINALS):
        for path in [
            p for pattern in ("*.onnx", "*.yaml", "*/*.pt", "*/*.onnx", "run_logs/*.json") for p in run.glob(pattern)
        ]:
            if draft not in path.parents:
                (draft / path.relative_to(run)).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(path, draft / path.relative_to(run))
        replace(draft, run / ORIGINALS)
