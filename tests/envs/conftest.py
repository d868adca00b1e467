import pytest

from drillyard.envs import player


@pytest.fixture
def patient_closing(monkeypatch):
    """A player that is expected to quit by itself gets as long as a busy machine may need."""
    monkeypatch.setattr(player, "_STEP_GRACE", 30)
    monkeypatch.setattr(player, "_QUIT_GRACE", 30)
