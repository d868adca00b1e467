"""Follows a page as its reader would, in this process and in the working directory.

The race's player stands in for `Builds/MyGame` and for the Editor, and whatever would take long is cut short.
"""

import logging
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
from contextlib import ExitStack, contextmanager
from pathlib import Path

from exemptions import exemption
from pages import ROOT, read_page, write_files
from players import editor, free_port, race_build

from drillyard import cli
from drillyard.config import RunSettings

BUILD = "Builds/MyGame"
IN_FULL = {"basic", "catch", "quick"}  # Runs that are not cut short, since their pages promise a result.
SHORTER_COMMANDS = {
    "clone": ["--epochs", "2"],
    "demo record": ["--episodes", "2"],
    "evaluate": ["--episodes", "2"],
    "tournament": ["--games", "2"],
}
SHORTER_CODE = {
    "learn(60_000)": "learn(1)",
    "episodes=100": "episodes=2",
    "games=100": "games=2",
    "= 20, 20_000": "= 2, 1500",
}
_whole = RunSettings.behavior


def _cut_short(settings, name):
    """A behavior's settings, with just enough steps for an update and a summary."""

    def at_most(section, **limits):
        return section.model_copy(update={key: min(getattr(section, key), most) for key, most in limits.items()})

    behavior = _whole(settings, name)
    if settings.checkpoint_settings.run_id in IN_FULL:
        return behavior
    hyperparameters = at_most(behavior.hyperparameters, batch_size=128, buffer_size=256)
    return at_most(behavior, max_steps=600, summary_freq=300).model_copy(update={"hyperparameters": hyperparameters})


def install(folder, monkeypatch):
    """Does to a project of one folder what pip would: makes its modules and entry points visible."""
    project = tomllib.loads(Path(folder, "pyproject.toml").read_text("utf-8"))["project"]
    info = Path(folder, f"{project['name'].replace('-', '_')}-{project['version']}.dist-info")
    info.mkdir()
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {project['version']}\n")
    points = [f"[{group}]\n{k} = {v}\n" for group, named in project["entry-points"].items() for k, v in named.items()]
    (info / "entry_points.txt").write_text("".join(points))
    monkeypatch.syspath_prepend(Path(folder).absolute())


class PlayButton(logging.Handler):
    """Presses Play when the trainer asks for it."""

    def __init__(self, stack):
        super().__init__()
        self.stack = stack

    def emit(self, record):
        if asked := re.match(r"Listening on port (\d+)\. Press Play", record.getMessage()):
            self.stack.enter_context(editor(asked[1]))


@contextmanager
def someone_at_the_editor():
    logger = logging.getLogger("drillyard")
    with ExitStack() as stack:
        logger.addHandler(button := PlayButton(stack))
        stack.callback(logger.removeHandler, button)
        yield


class Reader:
    def __init__(self, monkeypatch, capsys):
        self.monkeypatch, self.capsys = monkeypatch, capsys
        self.printed = ""  # by all commands and examples
        self.names = {}  # that the latest Python example defined
        monkeypatch.setattr(RunSettings, "behavior", _cut_short)
        monkeypatch.setattr("drillyard.wire.messages.EDITOR_PORT", free_port())
        monkeypatch.setattr("drillyard.envs.headcount.MOST_PLAYERS", 2)  # whatever the machine
        monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
        monkeypatch.syspath_prepend(Path.cwd())
        Path("config.yaml").write_text("default_settings: {trainer_type: ppo}")  # unless the page shows its own
        shutil.copytree(ROOT / "docs/configs", "docs/configs")

    def follow(self, name):
        blocks, files = read_page(name).blocks, write_files(name)
        used = ""
        try:
            for block, after in zip(blocks, [*blocks[1:], None], strict=False):
                used += self._run_block(block, after.text if after and after.language == "text" else "") + "\n"
        finally:
            for file in files:
                sys.modules.pop(file.stem, None)
        for file in files:
            uses = rf"[ /]{re.escape(file.parts[0])}\b|from {file.stem} import"
            assert re.search(uses, used), f"{name} shows {file}, and nothing there uses it"

    def _run_block(self, block, output):
        """Returns the text that was run."""
        if block.file or block.language == "text":
            return ""
        if block.language == "python":
            self._run_python(block)
            return block.text
        assert block.commands, f"Nothing runs the {block.language} block at {block.place}: see docs/development.md"
        commands = [command for command in block.commands if not exemption(block.place, command)]
        for command in commands:
            self._run_command(command, output if output.startswith("drillyard:") else None)
        return "\n".join(commands)

    def _run_python(self, block):
        code = block.text.replace(f'"{BUILD}"', repr(race_build()))
        for long, short in SHORTER_CODE.items():
            code = code.replace(long, short)
        self.names = {"__name__": "__main__"}
        exec(compile(code, block.place, "exec"), self.names)
        self.printed += self.capsys.readouterr().out

    def _run_command(self, command, error):
        match [race_build() if word == BUILD else word for word in shlex.split(command, comments=True)]:
            case ["drillyard", *words]:
                with someone_at_the_editor():
                    status = cli.main([*words, *_limits(words)])
                printed = self.capsys.readouterr()
                assert status == (1 if error else 0), f"{command}\n{printed.err}"
                assert not error or printed.err == error
                self.printed += printed.out
            case ["pip", "install", folder] if folder.startswith("./"):
                install(folder, self.monkeypatch)
            case ["tensorboard", *words]:  # --inspect reads the same files, and prints instead of serving.
                words = [sys.executable, "-m", "tensorboard.main", *words, "--inspect"]
                self.printed += subprocess.check_output(words, text=True)
            case _:
                raise AssertionError(f"Nothing runs {command!r}. Teach this reader to, or list it in exemptions.py.")


def _limits(words):
    """The flags that make a command end soon."""
    if words[0] == "serve":  # No trainer answers, so the scene plays alone.
        return ["--mlagents-port", str(free_port()), "--wait", "0", "--steps", "20"]
    if words[0] == "watch":
        return [] if "--save" in words else ["--steps", "3"]
    return SHORTER_COMMANDS.get(words[0]) or SHORTER_COMMANDS.get(" ".join(words[:2]), [])
