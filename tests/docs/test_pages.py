"""What can be checked by reading: links, the commands that are not run, and the settings."""

import re
import shlex
import tomllib
from urllib.parse import urlsplit

import pytest
from exemptions import EXEMPTIONS, exemption
from pages import PAGES, ROOT, read_page

from drillyard import cli
from drillyard.config import OnPolicyHyperparameters, SacHyperparameters, SelfPlaySettings, load_settings
from drillyard.config.reference import reference

COMMANDS = [(block.place, text) for name in PAGES for block in read_page(name).blocks for text in block.commands]
SPANS = [span for name in PAGES for span in read_page(name).spans]
NOT_RUN = [text for place, text in COMMANDS if exemption(place, text)] + SPANS


def local_links(name):
    """The file and the anchor of each."""
    page, links = ROOT / name, map(urlsplit, read_page(name).links)
    return [((page.parent / (link.path or page.name)).resolve(), link.fragment) for link in links if not link.scheme]


@pytest.mark.parametrize("name", PAGES)
def test_every_link_leads_to_a_file_and_a_heading(name):
    def leads_somewhere(file, anchor):
        return file.exists() and (not anchor or anchor in read_page(file.relative_to(ROOT).as_posix()).anchors)

    assert not [f"{file.name}#{anchor}" for file, anchor in local_links(name) if not leads_somewhere(file, anchor)]


def test_the_readme_lists_every_page_and_every_picture_is_shown():
    assert set(ROOT.glob("docs/*.md")) <= {file for file, _ in local_links("README.md")}
    assert set(ROOT.glob("docs/images/*")) <= {file for name in PAGES for file, _ in local_links(name)}


def test_every_exemption_is_needed():
    assert {exemption(place, text) for place, text in COMMANDS} >= EXEMPTIONS.keys()


def test_the_commands_that_are_not_run_still_parse():
    for text in NOT_RUN:
        # `drillyard train` or `drillyard demo record` alone is a name, and not a command.
        if text.startswith("drillyard ") and not re.fullmatch(r"drillyard( [a-z]+)+", text):
            try:
                cli.parse(shlex.split(text, comments=True)[1:])
            except SystemExit as stop:
                assert stop.code == 0, text  # as after --help


def test_the_extras_and_benchmarks_that_are_named_exist():
    extras = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["optional-dependencies"]
    text = "\n".join(NOT_RUN)
    assert set(re.findall(r"(?:drillyard|\.)\[(\w+)\]", text)) <= extras.keys()
    assert not [path for path in re.findall(r"\b(?:benchmarks|tests)/[\w/.-]+", text) if not (ROOT / path).exists()]


def test_the_settings_page_is_current():
    assert (ROOT / "docs/settings.md").read_text("utf-8") == reference()
    assert "| None |" not in reference()


@pytest.mark.parametrize(
    ("name", "section"),
    [("ppo", OnPolicyHyperparameters), ("sac", SacHyperparameters), ("self-play", SelfPlaySettings)],
)
def test_an_algorithms_page_names_all_its_settings(name, section):
    assert section.model_fields.keys() <= set(re.findall(r"\w+", (ROOT / f"docs/{name}.md").read_text("utf-8")))


@pytest.mark.parametrize("file", sorted(ROOT.glob("docs/configs/*.yaml")), ids=lambda file: file.stem)
def test_the_configurations_load_without_a_warning(file, caplog):
    assert len(load_settings(file).behaviors) == 1
    assert not caplog.text


def test_the_architectures_layout_is_the_one_that_the_import_check_enforces():
    section = (ROOT / "docs/architecture.md").read_text("utf-8").split("## Layout")[1].split("\n## ")[0]
    table = [" | ".join(re.findall(r"`(\w+)`", row.split("|")[1])) for row in re.findall(r"(?m)^\| `.*", section)]
    contracts = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["importlinter"]["contracts"]
    assert table == contracts[0]["layers"]
    torchless = {f"drillyard.{name}" for line in table[table.index("graphs") + 1 :] for name in line.split(" | ")}
    assert torchless == set(contracts[1]["source_modules"])
