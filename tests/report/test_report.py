import json
import math
import re
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from peer_runs import race_run
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.summary.writer.record_writer import RecordWriter

import drillyard
from drillyard.cli import main
from drillyard.names import folder_name
from drillyard.report import write_report
from drillyard.report.charts import POINTS, compact, thin
from drillyard.report.phases import advise, phase_seconds
from drillyard.report.runs import read_runs
from drillyard.report.settings import compare, flatten
from drillyard.training.reporting.events import EventFile
from drillyard.training.reporting.stats import ELO, REWARD, Method, Tally
from drillyard.training.reporting.timers import Timers


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def stint(folder, opened, first_step, summaries):
    """Writes as the trainer does. `summaries` has (seconds since opening, step, reward or {tag: value})."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    with mock.patch("drillyard.training.reporting.events.time") as clock:
        clock.time.return_value = opened
        events = EventFile(Path(folder), first_step, "")
        for seconds, step, values in summaries:
            clock.time.return_value = opened + seconds
            values = values if isinstance(values, dict) else {REWARD: values}
            events.write(step, {tag: Tally(Method.AVERAGE, value, 1) for tag, value in values.items()})
    return events.path


def unmarked_stint(path, opened, summaries):
    """As ML-Agents writes, without the step that it starts from."""
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    events = [Event(wall_time=opened, file_version="brain.Event:2")]
    for seconds, step, reward in summaries:
        summary = {"value": [{"tag": REWARD, "simple_value": reward}]}
        events.append(Event(wall_time=opened + seconds, step=step, summary=summary))
    with Path(path).open("wb") as file:
        for event in events:
            RecordWriter(file).write(event.SerializeToString())


def rewards(run="run"):
    (history,) = read_runs([Path(run)])[0].behaviors.values()
    steps, values = history.curves[REWARD]
    return list(zip(history.seconds(steps).round(3).tolist(), steps.tolist(), values.tolist(), strict=True))


class Page(HTMLParser):
    def __init__(self, *runs):
        super().__init__()
        self.tags, self.attributes, self.texts = [], [], []
        self.source = write_report(runs).read_text(encoding="utf-8")
        self.feed(self.source)
        self.text = " ".join(" ".join(self.texts).split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.texts.append(data)


def test_time_leaves_out_the_pause_before_a_resume():
    stint("run/A", 1000, 0, [(10, 100, 1), (20, 200, 2)])
    stint("run/A", 90_000, 250, [(5, 300, 3), (15, 400, 4)])
    assert rewards() == [(10, 100, 1), (20, 200, 2), (30, 300, 3), (40, 400, 4)]


def test_steps_that_a_kill_lost_count_once():
    stint("run/A", 1000, 0, [(10, 100, 1), (20, 200, -2), (30, 300, -3), (40, 400, -4)])
    stint("run/A", 5000, 150, [(5, 200, 2), (15, 300, 3)])
    assert rewards() == [(10, 100, 1), (20, 200, 2), (30, 300, 3)]


def test_stints_too_short_for_a_summary_or_wholly_lost_do_not_bend_the_clock():
    stint("run/A", 900, 0, [])
    stint("run/A", 2000, 50, [(5, 100, 1)])
    stint("run/A", 3000, 190, [(1, 200, -2)])
    stint("run/A", 4000, 120, [(8, 200, 2)])
    assert rewards() == [(10, 100, 1), (20, 200, 2)]


def test_ml_agents_stints_are_joined_too():
    unmarked_stint("run/A/events.out.tfevents.999.pc", 999, [(10, 100, 1), (20, 200, -2), (30, 300, -3)])
    unmarked_stint("run/A/events.out.tfevents.5000.pc", 5000, [(10, 200, 2)])
    assert rewards() == [(10, 100, 1), (20, 200, 2)]


def test_a_file_cut_off_at_any_byte_keeps_its_whole_records(caplog):
    file = stint("run/A", 1000, 0, [(10, 100, 1), (20, 200, 2)])
    whole, counts = file.read_bytes(), []
    for size in range(len(whole) + 1):
        file.write_bytes(whole[:size])
        counts.append(len(rewards()) if read_runs([Path("run")])[0].behaviors else 0)
    assert counts == sorted(counts) and counts[-2:] == [1, 2]
    file.write_bytes(whole + bytes(4096))  # as a power cut can leave it
    assert len(rewards()) == 2 and not caplog.text


def test_damaged_files_cost_only_their_own_part():
    file = stint("run/A", 1000, 0, [(10, 100, 7), (20, 200, math.nan), (30, 300, math.inf)])
    file.write_bytes(file.read_bytes() + (8).to_bytes(12, "little") + b"\xff" * 12)
    Path("run/configuration.yaml").write_text("behaviors: [")
    Path("run/run_logs").mkdir()
    Path("run/run_logs/timers.json").write_text('{"total": "much"}')
    assert rewards() == [(10, 100, 7)]
    text = Page("run").text
    assert all(note in text for note in ("only its beginning", "settings are left out", "timers.json is damaged"))


def test_the_page_has_each_behavior_with_its_lessons_ratings_and_rates():
    values = [
        {REWARD: 0, ELO: 1200 + i, "Self-play/Win Rate": 0.5, "Environment/Lesson Number/wall": i} for i in (0, 1)
    ]
    stint("run/Striker", 1000, 0, [(10, 1000, values[0]), (20, 2000, values[1]), (30, 3000, values[1])])
    stint("run/Goalie", 1000, 0, [(10, 500, 1)])
    Path("run/configuration.yaml").write_text("environment_parameters: {wall: {curriculum: [{name: a}, {name: Tall}]}}")
    page = Page("run")
    assert "Goalie Run Reward, latest Best Steps Time Steps/s run 1 1 at 500 500 10.0 s 50" in page.text
    assert "run wall 1 Tall 2,000 20.0 s" in page.text
    assert all(title in page.text for title in ("Elo against steps", "Elo against seconds", "Win rate against steps"))
    assert page.attributes.count(("class", "lesson r0")) == 4 and ("class", "dot r0") in page.attributes


def test_names_stay_text_and_nothing_is_fetched():
    name = "</style><script>alert(1)</script><img src=x> $\\frac{a$ {{ 7*7 }} `é` \"'&amp;"
    for run, value in ("a&b", name), ("$c^$", "plain"):
        stint(f"{run}/{folder_name(name)}", 1000, 0, [(1, 1, {name: 1, f"Environment/Lesson Number/{name}": 1})])
        lessons = {name: {"curriculum": [{"name": "first"}, {"name": name}]}}
        config = {"behaviors": {name: {name: value}}, "environment_parameters": lessons}
        Path(run, "configuration.yaml").write_text(json.dumps(config))
    page = Page("a&b", "$c^$")
    assert page.texts.count(name) >= 6 and {"a&b", "$c^$"} <= set(page.texts)
    assert not {"script", "img", "link"} & set(page.tags) and not re.search(r"url\(|@import|https?:", page.source)
    assert all(value.startswith("#") for key, value in page.attributes if key.endswith(("href", "src")))


def test_only_settings_that_differ_in_meaning_are_listed():
    def settings(run_id, scale, rate, **others):
        behaviors = {"A": {"rate": rate, "memory": None, "size": "8"}, **others}
        return flatten({"behaviors": behaviors, "engine": {"scale": scale}, "checkpoint_settings": {"run_id": run_id}})

    rows = compare([settings("a", "20", "0.1"), settings("b", "20.0", "0.2", B={"rate": "1"})])
    assert rows == [("behaviors: A", "rate", ["0.1", "0.2"])]


def test_time_is_charged_to_the_nearest_phase_and_not_to_other_threads():
    acting = {"total": 3, "children": {"TorchPolicy.evaluate": {"total": 2}}}
    workers = {"total": 1, "children": {"worker_root": {"total": 99, "is_parallel": True}}}
    step = {"total": 8, "children": {"SubprocessEnvManager._take_step": acting, "workers": workers}}
    learning = {"total": 10, "children": {"RLTrainer._checkpoint": {"total": 6}}}
    seconds = phase_seconds({"total": 25, "children": {"env_step": step, "trainer_advance": learning}})
    assert seconds == {"Game": 5, "Acting": 3, "Learning": 4, "Saving": 6, "Starting": 0, "Other": 7}


@pytest.mark.parametrize(
    ("game", "said", "unsaid"),
    [
        (None, "instead of the Editor", "--no-graphics"),
        ("G.exe", "--no-graphics", "Editor"),
        ("3DBall", "envs", "scale"),
    ],
)
def test_advice_fits_the_run(game, said, unsaid):
    behaviors = {"A": {"trainer_type": "sac", "threaded": "true"}}
    config = {"env_settings": {"env_path": game}, "engine_settings": {"no_graphics": "false"}, "behaviors": behaviors}
    seconds = {"Game": 35, "Acting": 5, "Learning": 60, "Saving": 0, "Starting": 0}
    learning, playing = advise(seconds, flatten(config))
    assert (learning.phase, learning.share, playing.phase) == ("Learning", 0.6, "Game")
    assert "steps_per_update" in str(learning) and not re.search("threaded|num_epoch", str(learning))
    assert said in str(playing) and unsaid not in str(playing)


def test_a_long_run_is_pooled_and_keeps_its_extremes():
    noise = np.random.default_rng(0).normal(size=3001)
    x, mean, low, high = thin(np.arange(3001), noise)
    assert len(x) == POINTS and (low.min(), high.max()) == (noise.min(), noise.max())
    assert mean[0] == pytest.approx(noise[:20].mean())
    unmarked_stint("run/A/events.out.tfevents.1", 1000, [(i, i, value) for i, value in enumerate(noise, 1)])
    assert len(Page("run").source) < 30_000


def test_numbers_are_short():
    numbers = [0, 3e-5, 0.123456, 1234.4, 5000, 25_000, 999_999, -1.5e6]
    assert list(map(compact, numbers)) == ["0", "3e-05", "0.1235", "1234", "5000", "25k", "1M", "-1.5M"]


def test_a_folder_of_runs_gives_each_once_under_a_short_name(caplog):
    for run in "results/a", "results/sweep/a", "results/.drillyard/a/replaced":
        stint(f"{run}/A", 1000, 0, [])
    Path("results/failed/run_logs").mkdir(parents=True)
    assert [run.name for run in read_runs(map(Path, ["results", "results/a", "results/failed"]))] == ["a", "sweep/a"]
    assert "failed holds no run" in caplog.text and "No statistics yet" in Page("results").text


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("a", r"no run at a\. Did you mean results.a\?"),
        ("results/a/A", "There is no run in"),
        ("results -o results/a/configuration.yaml", r"does not end in \.html"),
        ("results -o taken.html", r"Cannot write taken\.html"),
    ],
)
def test_faults_are_explained(capsys, words, message):
    stint("results/a/A", 1000, 0, [])
    Path("taken.html").mkdir()
    assert main(["report", *words.split()]) == 1
    assert re.search(message, capsys.readouterr().err)


def test_a_missing_library_is_named(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert main(["report", "run"]) == 1
    assert 'needs matplotlib. Get it with: pip install "drillyard[report]"' in capsys.readouterr().err


def test_the_documented_command_reads_a_real_resumed_run_without_torch():
    for max_steps, resume in (300, False), (600, True):
        behaviors = {"Basic": {"max_steps": max_steps, "summary_freq": 100, "time_horizon": 4}}
        start = {"run_id": "first", "resume": resume}
        drillyard.train({"behaviors": behaviors, "env_settings": {"env_path": "Basic"}, "checkpoint_settings": start})
    (run,) = read_runs([Path("results")])
    assert run.behaviors["Basic"].clock.steps.tolist() == list(range(0, 700, 100))
    assert run.phases["Game"] > 0 and run.phases["Learning"] > 0 and not run.notes

    stint("results/second/Basic", 1000, 0, [(10, 100, 1)])
    script = "import sys; from drillyard.cli import main; sys.exit(main() or 'torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script, "report", "results/first", "results/second"], check=True)
    assert "2 runs compared" in Path("report.html").read_text(encoding="utf-8")


@pytest.mark.slow
def test_a_run_of_the_real_ml_agents_is_read():
    (run,) = read_runs([folder := race_run("duel-ppo")])
    total = json.loads((folder / "run_logs" / "timers.json").read_bytes())["total"]
    assert sum(run.phases.values()) == pytest.approx(total) and min(run.phases.values()) > 0
    assert run.phases["Other"] < total / 10 and run.settings["behaviors", "Duel", "max_steps"] == "400"


def test_waiting_for_play_is_not_charged_to_the_game():
    with mock.patch("time.perf_counter", side_effect=[0, 50, 51, 53]):
        timers = Timers()
        for phase in "game", "acting", "game":
            timers.lap(phase)
    assert (timers.seconds["starting"], timers.seconds["game"]) == (50, 2)
