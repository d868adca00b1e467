import pytest

from drillyard.config import load_settings
from drillyard.errors import ConfigError


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads text or bytes as the file c.yaml."""
    monkeypatch.chdir(tmp_path)

    def load(content, overrides=None):
        (tmp_path / "c.yaml").write_bytes(content if isinstance(content, bytes) else content.encode())
        return load_settings("c.yaml", overrides)

    return load


@pytest.fixture
def refusal(load):
    def refusal(content, overrides=None):
        with pytest.raises(ConfigError) as caught:
            load(content, overrides)
        return str(caught.value)

    return refusal
