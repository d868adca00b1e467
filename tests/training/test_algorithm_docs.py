"""The examples on the algorithms' pages work."""

import re
from pathlib import Path

import pytest

from drillyard import cli
from drillyard.config import RunSettings, load_settings

DOCS = Path(__file__).resolve().parents[2] / "docs"
PAGES = ["ppo", "sac", "self-play", "curricula", "imitation", "differences"]


def text_of(page):
    return (DOCS / f"{page}.md").read_text(encoding="utf-8")


def configs(page):
    return re.findall(r"```yaml\n(.*?)```", text_of(page), re.DOTALL)


@pytest.mark.parametrize("page", PAGES[:-1])
def test_each_configuration_loads_without_a_warning(page, tmp_path, caplog):
    for config in configs(page):
        (tmp_path / "config.yaml").write_text(config)
        assert load_settings(tmp_path / "config.yaml").behaviors
    assert not caplog.text


@pytest.mark.parametrize("page", PAGES)
def test_each_link_leads_to_a_heading(page):
    for target, anchor in re.findall(r"\]\((?:([\w-]+)\.md)?(?:#([\w-]+))?\)", text_of(page)):
        headings = re.findall(r"(?m)^#+ (.*)", text_of(target or page))
        assert anchor in ["", *(heading.lower().replace(" ", "-") for heading in headings)], (target, anchor)


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES[:-1])
def test_the_opening_commands_run(page, tmp_path, monkeypatch):
    """Training is cut short."""
    whole = RunSettings.behavior
    monkeypatch.setattr(RunSettings, "behavior", lambda *names: whole(*names).model_copy(update={"max_steps": 300}))
    monkeypatch.chdir(tmp_path)
    Path("config.yaml").write_text(configs(page)[0])
    for command in re.findall(r"(?m)^    drillyard (.*)", text_of(page)):
        assert cli.main(command.split()) == 0
    assert list(Path("results").glob("*/*.onnx"))
