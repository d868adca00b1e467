"""Models made from checkpoints, with no game running."""

from pathlib import Path

import numpy as np

from drillyard.config import NetworkSettings
from drillyard.errors import RunError
from drillyard.export.actor import VERIFIED_ROWS, export_weights
from drillyard.names import suggestion
from drillyard.training.saving.checkpoints import Checkpoint, read_checkpoint, read_newest, read_run, saved_spec
from drillyard.training.saving.files import Transaction
from drillyard.training.saving.folder import NEWEST, PREVIOUS


def model_of(checkpoint: Checkpoint) -> bytes:
    state = checkpoint.state
    if checkpoint.from_mlagents:
        raise RunError(
            f"{checkpoint.path} is ML-Agents', and does not say what its behavior observes. Use the .onnx file that "
            "was written with it, or take the run over with drillyard train --resume."
        )
    try:
        spec, network = saved_spec(state["spec"]), NetworkSettings.model_validate(state["network_settings"])
        rng = np.random.default_rng(0)
        seen = [rng.random((VERIFIED_ROWS, *sensor.shape), np.float32) for sensor in spec.observation_specs]
        return export_weights(spec, network, state["learner"], seen, **state["export"])
    except (KeyError, TypeError, ValueError, RuntimeError) as error:
        raise RunError(f"{checkpoint.path} does not match its own description. Use another checkpoint.") from error


def _find(source: Path) -> dict[Path, Checkpoint]:
    """Returns the checkpoints by the place where training would have put their models."""
    if source.is_file():
        checkpoint = read_checkpoint(source)
        if source.name not in (NEWEST, PREVIOUS):
            return {source.with_suffix(".onnx"): checkpoint}
        return {source.with_name(f"{source.parent.name}-{checkpoint.state.get('step')}.onnx"): checkpoint}
    if not source.is_dir():
        others = [path.name for path in source.parent.glob("*")]
        raise RunError(f"There is no run or checkpoint at {source}.{suggestion(source.name, others)}")
    if newest := read_newest(source):
        return {source.with_name(f"{source.name}.onnx"): newest}
    if found := read_run(source):
        return {source / f"{name}.onnx": checkpoint for name, checkpoint in found.items()}
    raise RunError(f"{source} holds no checkpoint. Give a run's folder, such as results/ppo, or a .pt file.")


def export_saved(source: Path, output: Path | None = None) -> dict[Path, int]:
    """Exports a run, one behavior's folder or one `.pt` file, and returns the step of each model that it wrote.

    `output` is a file if it ends in `.onnx`, and otherwise a folder.
    """
    found = _find(source.resolve())
    if output and output.suffix.lower() == ".onnx" and not output.is_dir():
        if len(found) > 1:
            names = ", ".join(path.stem for path in found)
            raise RunError(f"{source} has several behaviors: {names}. Name one's folder, or give --output a folder.")
        found = dict.fromkeys([output], *found.values())
    elif output:
        found = {output / path.name: checkpoint for path, checkpoint in found.items()}
    models = {path: model_of(checkpoint) for path, checkpoint in found.items()}
    with Transaction() as files:
        for path, model in models.items():
            files.write(path, model)
    return {path: checkpoint.state["step"] for path, checkpoint in found.items()}
