import logging

import pytest
from runs import Bench


@pytest.fixture
def bench(tmp_path, caplog):
    caplog.set_level(logging.INFO, "drillyard")
    return Bench(tmp_path)
