import logging

import pytest
import torch
from runs import Bench


@pytest.fixture(autouse=True)
def repeatable_tensors():
    torch.manual_seed(0)


@pytest.fixture
def bench(tmp_path, caplog):
    caplog.set_level(logging.INFO, "drillyard")
    return Bench(tmp_path)
