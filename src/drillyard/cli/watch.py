"""`drillyard watch`: shows a scene in a window or a GIF, played by a model, its heuristic or the keyboard."""

import argparse
import contextlib
import itertools
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, partial
from pathlib import Path

import numpy as np
from PIL import Image

from drillyard.catalog import load_scene
from drillyard.errors import ConfigError, SceneError
from drillyard.evaluation.episodes import Scoreboard
from drillyard.evaluation.playback import Models
from drillyard.inference import OnnxPolicy
from drillyard.sdk import Academy, Canvas, DemonstrationRecorder
from drillyard.sdk.window import Window

logger = logging.getLogger(__name__)

SIZE = 640, 400
GIF_STEPS, MAX_GIF_STEPS = 150, 3000  # Pillow holds every frame until it writes the file.


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", nargs="?", type=Path, help="an .onnx file or a run's folder; without one, the keyboard plays")
    add("--env", required=True, metavar="SCENE", help="a built-in scene, FILE.py:FUNCTION or MODULE:FUNCTION")
    add("--heuristic", action="store_true", help="let the scene's heuristic play, rather than the keyboard")
    add("--save", type=Path, metavar="FILE", help="open no window, and write a .gif, or the last frame as a .png")
    add("--record", type=Path, metavar="FILE.demo", help="record the first agent as a demonstration")
    add("--steps", type=int, metavar="N", help=f"stop after N steps (default: never, or {GIF_STEPS} with --save)")
    add("--deterministic", action="store_true", help="take the model's likeliest actions")
    add("--seed", type=int, default=0, help="seeds the scene (default: 0)")


def run(arguments: argparse.Namespace) -> None:
    save, steps = arguments.save, arguments.steps
    if arguments.model and arguments.heuristic:
        raise ConfigError("Give a model or --heuristic, but not both.")
    if save and save.suffix.lower() not in (".gif", ".png"):
        raise ConfigError(f"--save takes a name that ends in .gif or .png, and got {save}.")
    if steps is not None and (steps < 1 or (save and steps > MAX_GIF_STEPS)):
        raise ConfigError(f"--steps must be 1 or more, and with --save at most {MAX_GIF_STEPS}.")
    with open_alone(arguments.env, arguments.model, arguments.seed, arguments.deterministic) as academy:
        scores = keep_score(academy)
        if save:
            recorder = _record(academy, arguments.record)
            _save(academy, save, steps or GIF_STEPS)
        else:
            with contextlib.closing(Window(f"{arguments.env} - drillyard", SIZE)) as window:
                recorder = _record(academy, arguments.record)
                _show(academy, window, steps, keyboard=not (arguments.model or arguments.heuristic))
    print_scores(scores)
    if recorder:
        print(f"Recorded {recorder.steps} steps in {recorder.path}")


def open_alone(scene: str, model: Path | None, seed: int = 0, deterministic: bool = False) -> Academy:
    """Returns a scene with no trainer. A file plays every behavior; a run's folder has a model for each."""
    if model is None:
        return Academy(load_scene(scene), seed=seed)
    models = Models(model)
    load = cache(lambda name: partial(OnnxPolicy, models.file(name), deterministic=deterministic))
    return Academy(load_scene(scene), seed=seed, models=lambda behavior: load(behavior.name))


def keep_score(academy: Academy, episodes: int = 1_000_000) -> Mapping[str, Scoreboard]:
    """Returns a board for each `Name?team=N`, which follows its first `episodes` episodes."""
    boards: dict[str, Scoreboard] = defaultdict(lambda: Scoreboard(episodes))
    academy.on_records.append(lambda key, steps, _: boards[key].add([steps]))
    return boards


def print_scores(boards: Mapping[str, Scoreboard]) -> None:
    for key, board in boards.items():
        returns = np.delete(board.returns[: board.started], board.episode[:-1])  # without the unfinished ones
        score = f"mean return {returns.mean():.3f}, episodes {len(returns)}" if len(returns) else "no episode ended"
        print(f"{key}: {score}")


def _record(academy: Academy, path: Path | None) -> DemonstrationRecorder | None:
    if path is None:
        return None
    if academy.first_agent is None:
        raise SceneError("There is no agent to record. The scene's function must pass one to academy.add.")
    return DemonstrationRecorder(academy.first_agent, path)


def _pictures(academy: Academy, steps: int | None) -> Iterator[Image.Image]:
    for step in itertools.islice(itertools.count(), steps):
        academy.step()
        canvas = Canvas(*SIZE)
        academy.draw(canvas)
        picture = canvas.picture()
        if step == 0 and picture.getcolors(1):
            logger.warning("The scene paints nothing. Give its agents a draw(self, canvas) method.")
        yield picture


def _show(academy: Academy, window: Window, steps: int | None, *, keyboard: bool) -> None:
    academy.keys = set() if keyboard else None
    logger.info("%sEsc quits.", "Play with the arrow keys and the space bar. " * keyboard)
    with contextlib.suppress(KeyboardInterrupt):
        for picture in _pictures(academy, steps):
            if (keys := window.show(picture, academy.step_seconds)) is None:
                break
            academy.keys = keys if keyboard else None


def _save(academy: Academy, path: Path, steps: int) -> None:
    frames = [picture.quantize(64, Image.Quantize.FASTOCTREE) for picture in _pictures(academy, steps)]
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix.lower() == ".png":
            frames[-1].save(path)
        else:  # Browsers slow down a GIF whose frames are shorter than 20 ms.
            milliseconds = max(round(1000 * academy.step_seconds), 20)
            frames[0].save(path, save_all=True, append_images=frames[1:], duration=milliseconds, loop=0)
    except OSError as error:
        raise ConfigError(f"Cannot write {path}: {error.strerror}. Choose another name.") from None
    print(f"Saved {path}")
