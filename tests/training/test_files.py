"""Files that take their places together."""

import errno
import os

import pytest

from drillyard.errors import RunError
from drillyard.training.saving.files import Transaction

NAMES = "abcdefg"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_no_file_takes_its_place_until_all_have_been_synced(tmp_path, monkeypatch):
    placed, fsync = [], os.fsync

    def sync(descriptor):
        fsync(descriptor)
        placed.append([name for name in NAMES if (tmp_path / name).exists()])

    monkeypatch.setattr(os, "fsync", sync)
    with Transaction() as files:
        for name in NAMES:
            files.write(tmp_path / name, b"new")
    assert placed == [[]] * len(NAMES)
    assert contents(tmp_path) == dict.fromkeys(NAMES, b"new")


@pytest.mark.parametrize("failing", "adg")
def test_one_draft_that_fails_leaves_all_the_old_files_and_no_draft(tmp_path, failing):
    def fill_the_disk(file):
        raise OSError(errno.ENOSPC, "No space left")

    for name in NAMES:
        (tmp_path / name).write_bytes(b"old")
    with pytest.raises(RunError, match=f"{failing}: No space left"), Transaction() as files:
        for name in NAMES:
            files.write(tmp_path / name, fill_the_disk if name == failing else b"new")
    assert contents(tmp_path) == dict.fromkeys(NAMES, b"old")
