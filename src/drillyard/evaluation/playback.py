"""Runs a game with exported models, or a Python scene with its heuristics, deciding for the agents."""

import itertools
import json
import os.path
import secrets
import tempfile
from collections.abc import Callable, Generator, Mapping
from contextlib import closing
from pathlib import Path
from typing import Any, NamedTuple

from drillyard.catalog import load_scene
from drillyard.config import RunSettings, load_settings
from drillyard.config.document import read_document
from drillyard.envs.pool import Player
from drillyard.errors import ModelError
from drillyard.inference import Memories, OnnxPolicy, runtime
from drillyard.names import BEST, folder_name, suggestion
from drillyard.specs import BehaviorSpec, split_team
from drillyard.steps import Actions, Steps
from drillyard.training.curriculum import Curriculum, with_seeds
from drillyard.training.start import launch


class Turn(NamedTuple):
    """What one team of one behavior reported in one exchange, and was told."""

    key: str  # `Name?team=N`
    spec: BehaviorSpec
    steps: Steps
    actions: Actions  # a row for each deciding row


Play = Generator[list[Turn], None, None]  # An exchange at a time. Closing it ends the game.


class Models:
    """One `.onnx` file for every behavior, or a run's folder with one for each."""

    def __init__(self, path: str | Path) -> None:
        self.path = path = Path(path)
        if not os.path.lexists(path):
            raise ModelError(
                f"There is no model or run at {path}. Give an .onnx file, or a folder such as results/ppo."
            )
        self.files = {file.stem: file for file in sorted(path.glob("*.onnx"))}
        for name in [name + BEST for name in self.files if not (path / (name + BEST)).is_dir()]:
            self.files.pop(name, None)  # It is played when it is named.
        if path.is_dir() and not self.files:
            raise ModelError(
                f"{path} holds no .onnx file. Give one run's folder; 'drillyard export' writes its models."
            )
        self.trained = {name for name in self.files if (path / name).is_dir()}  # Other files are someone's copies.
        folders = [path] if path.is_dir() else path.absolute().parents[:2]  # A checkpoint's model is a level deeper.
        self.run = next((folder for folder in folders if (folder / "configuration.yaml").is_file()), None)

    def file(self, behavior: str) -> Path:
        if self.files and folder_name(behavior) not in self.files:
            raise ModelError(
                f"The game has a behavior {behavior!r}, but {self.path} has models only for {', '.join(self.files)}."
                f"{suggestion(behavior, self.files)} Use the game that the run was trained on, or name one .onnx file."
            )
        return self.files.get(folder_name(behavior), self.path)

    def settings(self, overrides: Mapping[str, Any]) -> RunSettings:
        """The overrides, over what the run set in the game. A seed of -1 is drawn."""
        kept: dict[str, Any] = {}
        if self.run and isinstance(content := read_document(self.run / "configuration.yaml")[0], dict):
            kept = {key: content.get(key) for key in ("engine_settings", "environment_parameters")}
            kept["default_settings"] = {"self_play": {}}  # Without it, a lesson that goes by Elo would be refused.
            if isinstance(env := content.get("env_settings"), dict):
                kept["env_settings"] = {key: value for key, value in env.items() if key == "float_image_order"}
        return with_drawn_seed(load_settings(kept, overrides))

    def lessons(self, settings: RunSettings) -> dict[str, int]:
        """The lesson that the run had reached in each curriculum."""
        names = [name for name, entry in settings.environment_parameters.items() if len(entry.curriculum) > 1]
        if not (names and self.run):
            return {}
        file = self.run / "run_logs" / "training_status.json"
        try:
            status = json.loads(file.read_bytes())
            return {name: max(int(status[name]["lesson_num"]), 0) for name in names}
        except (OSError, ValueError, LookupError, TypeError, OverflowError, RecursionError):
            raise ModelError(
                f"Cannot tell which lessons the run reached, since {file} is missing or damaged. "
                "To play with the game's own parameters, copy the .onnx file out of the run and name the copy."
            ) from None


def with_drawn_seed(settings: RunSettings) -> RunSettings:
    env = settings.env_settings
    seed = secrets.randbelow(10_000) if env.seed == -1 else env.seed
    return settings.replace(env_settings=env.replace(seed=seed))


def play_models(
    models: Models,
    settings: RunSettings,
    deterministic: bool,
    choose: Callable[[str, BehaviorSpec], Models] | None = None,
) -> Play:
    """If there is a `choose`, it says at each exchange whose model plays each `Name?team=N`."""
    seed = settings.env_settings.seed
    curriculum = Curriculum(with_seeds(settings.environment_parameters, seed), models.lessons(settings))
    policies: dict[str, tuple[Models, OnnxPolicy, Memories]] = {}
    noise_seeds = itertools.count(seed * 1000 + 1)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as logs,
        closing(launch(settings, seed, Path(logs), 0, 0)) as environment,
    ):
        onnxruntime = runtime()  # Slow, so it is done while a build boots.

        player = Player(0, 0, environment, settings.engine_settings)
        curriculum.greet(player)
        player.send({}, reset=True)
        while True:
            turns = []
            for key, steps in player.receive().steps.items():
                spec = environment.specs[key]
                owner = choose(key, spec) if choose else models
                if key not in policies or policies[key][0] is not owner:
                    # A model draws its own noise, from the seed in force when it is loaded. Teams must not share one.
                    onnxruntime.set_seed(next(noise_seeds))
                    policy = OnnxPolicy(owner.file(split_team(key)[0]), spec, deterministic=deterministic)
                    policies[key] = owner, policy, Memories(policy.memory_size)
                _, policy, memories = policies[key]
                turns.append(Turn(key, spec, steps, memories.act(policy, steps).actions))
            player.stats.get_and_reset_stats()
            player.send({turn.key: turn.actions for turn in turns})
            yield turns


def play_heuristics(scene: str, settings: RunSettings) -> Play:
    from drillyard.sdk import Academy

    turns: list[Turn] = []
    with Academy(
        load_scene(scene), seed=settings.env_settings.seed, num_areas=settings.env_settings.num_areas
    ) as academy:

        def note(key: str, steps: Steps, actions: Actions) -> None:
            turns.append(Turn(key, academy.specs[key], steps, actions))

        academy.observe_endings = True
        academy.on_records.append(note)
        while True:
            academy.step()
            yield turns
            turns = []
