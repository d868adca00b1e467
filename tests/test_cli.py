"""What all commands share."""

import os
import subprocess
import sys

import pytest

from drillyard import cli
from drillyard.cli import check


@pytest.mark.parametrize("flags", [[], ["-u"]])
def test_a_closed_pipe_ends_a_command_quietly(tmp_path, flags):
    (config := tmp_path / "config.yaml").write_text("behaviors: {Dot: {trainer_type: ppo}}")
    reader, writer = os.pipe()
    os.close(reader)
    words = [sys.executable, *flags, "-m", "drillyard", "check", config]
    done = subprocess.run(words, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_some_other_broken_pipe_is_not_hidden(monkeypatch):
    def run(arguments):
        raise BrokenPipeError

    monkeypatch.setattr(check, "run", run)
    with pytest.raises(BrokenPipeError):
        cli.main(["check", "config.yaml"])
