import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def unity_files():
    """Real configs, demos and models by other authors, which may not be shipped with the project."""
    folder = os.environ.get("DRILLYARD_UNITY_FILES")
    if not folder:
        pytest.skip("DRILLYARD_UNITY_FILES is not set")
    return Path(folder)
