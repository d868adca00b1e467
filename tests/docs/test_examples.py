"""Every block of every page runs, and does what its page says."""

import logging
import re
from pathlib import Path

import numpy as np
import pytest
import torch
from pages import PAGES, read_page
from reader import Reader
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from drillyard.config import load_settings
from drillyard.demos import demo_info

SLOW = {"auto", "curricula", "experiments", "ppo", "report", "scaling", "scenes", "tutorial"}
OUTPUT_FILE = r"[\w/-]+\.(?:onnx|demo|gif|html)\b"
TAGS = {span for name in PAGES for span in read_page(name).spans if re.match(r"[\w-]+/", span)}


def demonstrations(reader, log):
    assert demo_info("first.demo")["episodes"] == 1


def experiments(reader, log):
    assert "has reached the target" in log
    trials = reader.names["study"].trials
    assert [trial.state.name for trial in trials] == ["COMPLETE"] * 2 and trials[1].intermediate_values
    used = load_settings("results/sweep/1/configuration.yaml").behavior("Basic").hyperparameters.learning_rate
    assert used == trials[1].params["learning_rate"]


def configuration(reader, log):
    assert all(line in reader.printed for line in ["max_steps: 1000000", "max_steps: 2000000", "seed: 1"])


def low_level_api(reader, log):
    assert "Balance?team=0" in reader.printed


def sdk(reader, log):
    assert "mean return 0.9" in reader.printed


def training(reader, log):
    assert reader.names["result"].behaviors["Basic"].mean_return > 0.9
    assert "Environment/Cumulative Reward" in reader.printed  # TensorBoard has found it.
    assert Path("results/again/3DBall.onnx").read_bytes() == Path("results/first/3DBall.onnx").read_bytes()


def tutorial(reader, log):
    assert float(re.findall(r"mean return (\S+),", reader.printed)[-1]) > 0.8
    assert Path("trained.gif").stat().st_size > 10_000


PROMISES = {
    "docs/configuration.md": configuration,
    "docs/demonstrations.md": demonstrations,
    "docs/experiments.md": experiments,
    "docs/low-level-api.md": low_level_api,
    "docs/sdk.md": sdk,
    "docs/training.md": training,
    "docs/tutorial.md": tutorial,
}


def undocumented_tags(examples):
    """Those that the runs here have logged, and that neither a page nor their own code names. `<Signal>` is any."""
    files = Path().glob("results/**/events.out.*")
    logged = {tag for file in files for tag in EventAccumulator(str(file)).Reload().Tags()["scalars"]}
    documented = "|".join(re.sub("<.*?>", r"\\w+", re.escape(tag)) for tag in TAGS)
    return [tag for tag in logged if not re.fullmatch(documented, tag) and tag not in examples]


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.slow] * (Path(name).stem in SLOW)) for name in PAGES]
)
def test_a_page_works_as_written(name, tmp_path, monkeypatch, capsys, caplog):
    monkeypatch.chdir(tmp_path)
    caplog.set_level(logging.INFO, "drillyard")
    np.random.seed(0)
    torch.manual_seed(0)
    reader = Reader(monkeypatch, capsys)
    reader.follow(name)

    assert not [r.message for r in caplog.records if r.name.startswith("drillyard.config") and r.levelno > logging.INFO]
    examples = re.sub("#.*", "", "".join(block.text for block in read_page(name).blocks))
    assert not [file for file in re.findall(OUTPUT_FILE, examples) if not Path(file).is_file()]
    assert not undocumented_tags(examples)
    if name in PROMISES:
        PROMISES[name](reader, caplog.text)


def test_every_promise_has_its_page():
    assert PROMISES.keys() <= set(PAGES)


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ("```sh\nmake all\n```", "Nothing runs 'make all'"),
        ("    make all", "Nothing runs 'make all'"),
        ("```bash\ndrillyard --help\n```", "Nothing runs the bash block"),
        ("```yaml\nbehaviors: {}\n```", "Nothing runs the yaml block"),
        ("```yaml\n# spare.yaml\nbehaviors: {}\n```", "nothing there uses it"),
        ("```sh\ndrillyard check missing.yaml\n```", "Cannot read"),
    ],
)
def test_a_block_cannot_go_untested(block, complaint, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (page := tmp_path / "page.md").write_text(f"# Title\n\n{block}\n")
    with pytest.raises(AssertionError, match=complaint):
        Reader(monkeypatch, capsys).follow(str(page))
