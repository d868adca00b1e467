"""What a run leaves in its folder and prints."""

import io
import json
import re
import signal
import subprocess
import sys
import threading

import pytest
import torch
from rich.console import Console
from runs import SAC, Bench, lessons, scene
from shapes import feed, network_trainer

import drillyard
from drillyard.config import load_settings, plugins
from drillyard.errors import ConfigError, RunError
from drillyard.training.reporting.dashboard import Dashboard, sparkline
from drillyard.training.reporting.timers import Timers


@pytest.fixture(scope="module")
def done(tmp_path_factory):
    """One finished run, with no seed given, in a folder whose name is awkward."""
    bench = Bench(tmp_path_factory.mktemp("done") / "Spiel ü 游戏 [1]")
    settings = {"max_steps": 1000, "checkpoint_interval": 210, "keep_checkpoints": 3}
    bench.result = bench.train(settings, lessons("Dot", 0.5), env=scene("counting"))
    return bench


def test_the_folder_holds_the_model_and_the_newest_checkpoints(done):
    steps = [entry["steps"] for entry in done.status["Dot"]["checkpoints"]]
    assert [step // 200 for step in steps] == [3, 4, 5]
    assert {name for name in done.files() if "tfevents" not in name} == {
        *("Dot.onnx", "Dot-best.onnx", "configuration.yaml", "run_logs/timers.json", "run_logs/training_status.json"),
        *("Dot/checkpoint.pt", "Dot/previous.pt"),
        *(f"Dot/Dot-{step}.{suffix}" for step in steps for suffix in ("pt", "onnx")),
    }
    assert (done.run / "Dot.onnx").read_bytes() == (done.run / f"Dot/Dot-{steps[-1]}.onnx").read_bytes()
    assert done.state()["step"] == steps[-1] == done.result.behaviors["Dot"].steps > 1000


def test_the_status_has_mlagents_keys(done):
    status, step = done.status, done.state()["step"]
    assert status["level"] == {"lesson_num": 1}
    assert status["metadata"].keys() == {"stats_format_version", "mlagents_version", "torch_version"}
    final = status["Dot"]["final_checkpoint"]
    assert final.keys() == {"steps", "file_path", "reward", "creation_time", "auxillary_file_paths"}
    assert final["file_path"] == str(done.run / "Dot.onnx")
    assert final["auxillary_file_paths"] == [str(done.run / "Dot" / f"Dot-{step}.pt")]
    assert final["reward"] == done.result.behaviors["Dot"].mean_return


def test_the_timers_are_a_tree_with_gauges(done):
    tree = json.loads((done.run / "run_logs/timers.json").read_bytes(), parse_constant=pytest.fail)
    assert tree["name"] == "root"
    assert tree["total"] == pytest.approx(tree["self"] + sum(node["total"] for node in tree["children"].values()))
    assert tree["gauges"]["Dot.Environment.EpisodeLength.mean"] == {"value": 5, "min": 5, "max": 5, "count": 5}
    assert tree["gauges"]["Dot.Environment.CumulativeReward.mean"]["max"] == 5
    assert all(isinstance(value, str) for value in tree["metadata"].values())


def test_tensorboard_reads_mlagents_tags(done):
    events = done.events()
    assert set(events.Tags()["scalars"]) == {
        *(f"Environment/{tag}" for tag in ("Cumulative Reward", "Episode Length", "Lesson Number/level")),
        *(f"Policy/{tag}" for tag in ("Entropy", "Extrinsic Reward", "Extrinsic Value Estimate")),
        *(f"Policy/{tag}" for tag in ("Learning Rate", "Beta", "Epsilon")),
        *("Losses/Policy Loss", "Losses/Value Loss", "Game/Ticks", "Game/Height"),
    }
    assert done.curve("Environment/Lesson Number/level") == {200: 0, 400: 0, 600: 1, 800: 1, 1000: 1}
    rewards = done.curve("Environment/Cumulative Reward")
    assert (rewards[200], rewards[1000]) == (0, 5)
    histogram = {e.step: e.histogram_value for e in events.Histograms("Environment/Cumulative Reward_hist")}[1000]
    assert histogram.num == sum(histogram.bucket) == histogram.sum / 5 == 40
    assert b"hidden_units: 8" in events.Tensors("Hyperparameters")[0].tensor_proto.string_val[0]


def test_statistics_after_the_last_summary_are_filed_under_the_final_step(bench, monkeypatch):
    """The run's only update is its last act, so the critic reports after the loop has ended."""
    written, called = [], []
    writer = type("Writer", (), {"__init__": lambda *_: None, "write": lambda _, summary: written.append(summary)})
    monkeypatch.setitem(plugins._registered["stats_writers"], "listing", writer)
    result = bench.train({"max_steps": 270}, {"stats_writers": ["listing"]}, callback=called.append)
    assert result.behaviors["Dot"].steps == 280
    assert [*bench.curve("Losses/Value Loss")] == [*bench.curve("Losses/Policy Loss")] == [280]
    assert bench.curve("Environment/Cumulative Reward") == {200: 5, 280: 5}
    assert ([summary.step for summary in written], [summary.step for summary in called]) == ([200, 280], [200])
    assert "Losses/Value Loss" in written[-1].values


def test_the_games_statistics_are_summed_or_averaged(done):
    assert set(done.curve("Game/Height").values()) == {3}
    assert sum(done.curve("Game/Ticks").values()) == pytest.approx(1000 / 8, abs=6)


def test_the_written_configuration_repeats_the_run(done, tmp_path):
    again = drillyard.train(done.run / "configuration.yaml", results_dir=tmp_path)
    assert again.seed == done.result.seed
    assert again.behaviors["Dot"].model.read_bytes() == (done.run / "Dot.onnx").read_bytes()


def test_a_run_can_be_evaluated(done):
    assert "5.0" in repr(drillyard.evaluate(done.run, env=scene("calm"), episodes=8))


def test_the_written_configuration_never_forces(bench):
    bench.train(force=True)
    assert not load_settings(bench.run / "configuration.yaml").checkpoint_settings.force


def test_sac_has_its_own_tags_and_keep_checkpoints_0_keeps_all(bench):
    bench.train(SAC | {"checkpoint_interval": 80, "keep_checkpoints": 0})
    tags = {"Losses/Q1 Loss", "Losses/Q2 Loss", "Policy/Extrinsic Value", "Policy/Continuous Entropy Coeff"}
    assert tags < set(bench.events().Tags()["scalars"])
    assert len(list(bench.run.glob("Dot/Dot-*.onnx"))) == len(bench.status["Dot"]["checkpoints"]) == 8


def test_piped_output_is_mlagents_summary_lines(bench, capsys):
    bench.train()
    assert re.sub(r"\d+\.\d{3} s", "T", capsys.readouterr().out).splitlines() == [
        f"[INFO] Dot. Step: {step}. Time Elapsed: T. Mean Reward: 5.000. Std of Reward: 0.000. Training."
        for step in (200, 400, 600)
    ]


def test_a_late_behavior_is_trained_to_its_own_end(bench, capsys):
    result = bench.train(env=scene("late"))
    assert load_settings(bench.run / "configuration.yaml").behaviors.keys() == result.behaviors.keys()
    assert result.behaviors["Dot"].steps > result.behaviors["Spot"].steps > 600
    assert {"Dot.onnx", "Spot.onnx"} < bench.files()
    assert re.search(r"Dot\. Step: 800\..* Not Training\.", capsys.readouterr().out)


def test_no_name_leaves_the_run_folder_or_trips_a_narrow_console(bench, monkeypatch):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    result = bench.train(env=scene("odd_names"))
    assert {behavior.model.parent for behavior in result.behaviors.values()} == {bench.run}
    assert {path.name for path in (*bench.home.iterdir(), *bench.results.iterdir())} == {"results", "ppo", ".drillyard"}
    assert rb"\u6e38\u620f [red]. Step: 200." in console.buffer.getvalue()
    resumed = bench.train({"max_steps": 700}, env=scene("odd_names"), resume=True)
    assert [behavior.steps // 100 for behavior in resumed.behaviors.values()] == [7, 7, 7]


@pytest.mark.parametrize("run_id", ["../beside", "..\\beside", "/beside", "C:\\beside", "NUL"])
def test_no_run_id_leaves_the_results_folder(bench, run_id):
    with pytest.raises(ConfigError, match="inside results_dir"):
        bench.train(run_id=run_id)
    assert not any(bench.home.iterdir())


def test_names_that_differ_only_in_case_are_refused(bench):
    with pytest.raises(RunError, match="Dot and dot would share their files"):
        bench.train(env=scene("namesakes"))


def test_names_that_the_game_never_uses_get_a_warning(bench, caplog):
    bench.train(top={"behaviors": {"Dott": {}}} | lessons("Dott", 0.5))
    for start in "The configuration lists", "A lesson waits for":
        assert caplog.text.count(f"{start} the behavior 'Dott', which has asked for no decision so far. Did you") == 1


@pytest.mark.parametrize("encoding", ["utf-8", "cp437", "ascii"])
def test_the_live_view_fits_80_columns_of_any_console(encoding):
    trainer = network_trainer("vector", max_steps=2_000_000_000)
    trainer.name = "[bold]" + "Long" * 10
    console = Console(file=io.TextIOWrapper(io.BytesIO(), encoding), width=80, legacy_windows=False)
    dashboard = Dashboard({trainer.name: trainer}, Timers(), plain=console.options.ascii_only)
    console.print(dashboard)
    feed(trainer, 20)
    trainer.step += 1_000_000_000
    console.print(dashboard)
    text = console.file.buffer.getvalue().decode(encoding)
    assert all(part in text for part in ("[bold]Long", "first steps", f"{trainer.step:,}", "steps/s", "learning 0%"))
    assert f"{trainer.recent_return:.3f}" in text
    assert max(map(len, text.splitlines())) <= 80


def test_a_sparkline_spans_the_whole_run():
    assert sparkline([1, 2, 3], "abc") == "abc"
    assert sparkline(list(range(1000)), "ab") == "a" * 6 + "b" * 6
    assert sparkline([], "ab") == ""


def test_the_python_call_leaves_the_process_as_it_found_it(bench):
    def state():
        return signal.getsignal(signal.SIGINT), torch.get_num_threads(), set(threading.enumerate())

    *before, threads = state()
    bench.train({"threaded": True})
    *after, threads_after = state()
    assert after == before
    assert threads_after <= threads


def test_the_python_call_works_from_another_thread(bench):
    thread = threading.Thread(target=bench.train)
    thread.start()
    thread.join()
    assert bench.state()["step"] > 600


def test_the_python_call_names_a_mistyped_flag():
    with pytest.raises(ConfigError, match="no flag 'runid'. Did you mean 'run_id'"):  # noqa: RUF043
        drillyard.train(runid="first")


def test_naming_the_python_calls_does_not_import_torch():
    code = "import drillyard, sys; drillyard.train, drillyard.evaluate; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
