"""`drillyard export`."""

import argparse
from pathlib import Path


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "source",
        type=Path,
        metavar="RUN_OR_CHECKPOINT",
        help="a run's folder, a behavior's folder in it, or a .pt file",
    )
    parser.add_argument("--output", type=Path, metavar="PATH", help="an .onnx file or a folder. Default: in the run.")


def run(arguments: argparse.Namespace) -> None:
    from drillyard.training.saving.saved_models import export_saved

    for path, step in export_saved(arguments.source, arguments.output).items():
        print(f"Saved {path} from step {step}.")
