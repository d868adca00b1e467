import os
import random
import signal
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")

# A shell that starts the tests in the background has these signals ignored, and some tests send them.
signal.signal(signal.SIGINT, signal.default_int_handler)
if hasattr(signal, "SIGHUP"):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session")
def unity_files():
    """Real configs, demos and models by other authors, which may not be shipped with the project."""
    folder = os.environ.get("DRILLYARD_UNITY_FILES")
    if not folder:
        pytest.skip("DRILLYARD_UNITY_FILES is not set")
    return Path(folder)


@pytest.fixture(autouse=True)
def repeatable_seeds(monkeypatch):
    """Runs that are given no seed still draw different ones, but the same each time the test runs."""
    monkeypatch.setattr("secrets.randbelow", random.Random(0).randrange)
