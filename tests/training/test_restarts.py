"""--resume, --initialize-from, init_path, --force and --inference, and the accidents that befall them."""

import shutil
import sys

import pytest
import torch
from runs import SAC, Bench, lessons, scene, snapshot

from drillyard.config import CheckpointSettings
from drillyard.errors import DemoError, PlayerError, RunError
from drillyard.training.saving.folder import RunFolder

MORE = {"max_steps": 900}
REPLAYING = SAC | {"hyperparameters": SAC["hyperparameters"] | {"save_replay_buffer": True}}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    bench = Bench(tmp_path_factory.mktemp("original"))
    bench.train({"checkpoint_interval": 310}, seed=7)
    return bench


@pytest.fixture
def trained(original, bench):
    """A finished run of 600 steps, with numbered checkpoints at about 300 and 600."""
    shutil.copytree(original.run, bench.run)
    return bench


def logged_steps(bench):
    return [event.step for event in bench.events().Scalars("Environment/Episode Length")]


def same(first, second):
    return first.keys() == second.keys() and all(torch.equal(first[key], second[key]) for key in first)


def test_a_resume_goes_on_from_the_saved_step_and_seed(trained):
    result = trained.train(MORE, resume=True)
    assert (result.seed, result.behaviors["Dot"].steps // 100) == (7, 9)
    assert logged_steps(trained) == [200, 400, 600, 640, 800, 920]  # Each run's last step has a point too.
    assert [entry["steps"] // 300 for entry in trained.status["Dot"]["checkpoints"]] == [1, 2, 3]


@pytest.mark.parametrize("settings", [{}, SAC, {"reward_signals": {"extrinsic": {}, "curiosity": {}, "rnd": {}}}])
def test_resuming_a_finished_run_restores_everything_and_trains_no_further(bench, settings, caplog):
    bench.train(settings)
    before, model, files = bench.state(), (bench.run / "Dot.onnx").read_bytes(), bench.files()
    (bench.run / "Dot.onnx").unlink()
    bench.train(settings, resume=True)
    after = bench.state()
    assert "already past max_steps" in caplog.text
    assert (after["step"], after["reward"]) == (before["step"], before["reward"])
    assert same(after["learner"], before["learner"])
    assert any("optimizer" in key for key in after["learner"])
    assert (bench.run / "Dot.onnx").read_bytes() == model
    assert bench.files() >= files


def test_a_resume_keeps_the_lesson_the_rating_and_the_opponents(bench, caplog):
    settings, top = {"self_play": {"save_steps": 100, "team_change": 400, "initial_elo": 900}}, lessons("Dot", 0.3)
    bench.train(settings, top, env=scene("teams"))
    before = bench.state()["league"]
    (bench.run / "run_logs/training_status.json").unlink()
    bench.train(settings, top, env=scene("teams"), resume=True)
    after = bench.state()["league"]
    assert "starts in lesson 1, 'Lesson1'" in caplog.text
    assert bench.status["Dot"]["elo"] == after["elo"] == before["elo"] != 900
    assert len(after["snapshots"]) == len(before["snapshots"]) > 3
    assert same(after["snapshots"][-1]["weights"], before["snapshots"][-1]["weights"])


def test_a_resume_waits_for_a_late_behavior_that_has_steps_left(bench):
    bench.train(env=scene("late"))
    result = bench.train(top={"behaviors": {"Spot": MORE}}, env=scene("late"), resume=True)
    assert result.behaviors["Spot"].steps > 900


def test_a_resume_gives_up_on_a_behavior_that_has_left_the_game(bench):
    bench.train(env=scene("pair"))
    spot, status = snapshot(bench.run / "Spot"), bench.status["Spot"]
    bench.train(MORE | {"summary_freq": 10**6}, resume=True, timeout_wait=1)
    assert (snapshot(bench.run / "Spot"), bench.status["Spot"]) == (spot, status)


def flip_a_bit(path):
    data = bytearray(path.read_bytes())
    data[data.index(torch.load(path)["learner"]["actor.mean.weight"].numpy().tobytes())] ^= 1
    path.write_bytes(data)


DAMAGE = {
    "truncated": lambda path: path.write_bytes(path.read_bytes()[:-100]),
    "empty": lambda path: path.write_bytes(b""),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "deleted": lambda path: path.unlink(),
    "one bit": flip_a_bit,
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_falls_back_to_the_newest_whole_one(trained, damage, caplog):
    step = trained.state()["step"]
    DAMAGE[damage](trained.run / "Dot/checkpoint.pt")
    trained.train(MORE, resume=True)
    assert f"Falling back to {trained.run / 'Dot' / f'Dot-{step}.pt'}" in caplog.text
    assert f"goes on at step {step}" in caplog.text
    assert trained.state(file="previous.pt")["step"] >= step


def test_tensorboard_forgets_what_came_after_the_checkpoint_that_was_resumed(trained, caplog):
    for name in "checkpoint.pt", f"Dot-{trained.state()['step']}.pt":
        DAMAGE["truncated"](trained.run / "Dot" / name)
    trained.train(resume=True)
    assert "goes on at step 3" in caplog.text
    assert logged_steps(trained) == [200, 400, 600, 640]


def test_a_trained_model_is_never_replaced_by_going_back_to_the_start(bench):
    bench.train()
    assert bench.state(file="previous.pt")["step"] < 200
    for name in "checkpoint.pt", f"Dot-{bench.state()['step']}.pt":
        DAMAGE["truncated"](bench.run / "Dot" / name)
    with bench.unchanged(), pytest.raises(RunError, match="There is no older one"):
        bench.train(MORE, resume=True)


@pytest.mark.parametrize("game", ["calm", "pair"])
def test_a_model_whose_checkpoints_were_deleted_is_kept(bench, game):
    bench.train(env=scene(game))
    shutil.rmtree(bench.run / "Dot")
    with bench.unchanged(), pytest.raises(RunError, match="has no checkpoint"):
        bench.train(MORE, env=scene(game), resume=True)


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return type(self.path).touch, (self.path,)


def test_loading_a_checkpoint_runs_no_code(bench):
    torch.save({"format": 1, "learner": Trap(bench.home / "ran")}, bench.home / "trap.pt")
    with pytest.raises(RunError, match="is not a checkpoint"):
        bench.train({"init_path": str(bench.home / "trap.pt")})
    assert not (bench.home / "ran").exists()


def test_a_newer_format_is_refused_rather_than_skipped(trained):
    torch.save({"format": 2}, trained.run / "Dot/checkpoint.pt")
    with trained.unchanged(), pytest.raises(RunError, match="newer drillyard"):
        trained.train(MORE, resume=True)


@pytest.mark.parametrize("text", [b"", b'{"Dot": {"checkp', b"[1]", b'{"Dot": 3, "level": null}', b"\xff\xfe\x00"])
def test_a_broken_status_file_is_written_afresh(trained, text):
    (trained.run / "run_logs/training_status.json").write_bytes(text)
    trained.train(top=lessons("Dot", 0.9), resume=True)
    assert len(trained.status["Dot"]["checkpoints"]) == 2


FAILED_STARTS = {
    "demo_path": ({"behavioral_cloning": {"demo_path": "Expret.demo"}}, {}, DemoError, "Expret.demo"),
    "build": ({}, {"env": "Builds/Gmae"}, PlayerError, "There is no build"),
    "scene": ({}, {"env": scene("raising_at_once")}, ZeroDivisionError, None),
    "loading": ({}, {"env": scene("interrupted_loading")}, KeyboardInterrupt, None),
}
FAILED_RESUMES = {
    "width": ({"network_settings": {"hidden_units": 12}}, {}, RunError, r"\[8\] there and \[12\] here"),
    "normalize": ({"network_settings": {"normalize": False}}, {}, RunError, "network_settings that it was"),
    "trainer_type": (SAC, {}, RunError, "does not fit Dot"),
    "signal": ({"reward_signals": {"extrinsic": {}, "rnd": {}}}, {}, RunError, "--initialize-from"),
    "sensors": ({}, {"env": scene("wider")}, RunError, r"observations \[\[2\]\].* observations \[\[3\]\]"),
    "name": ({}, {"env": scene("renamed")}, RunError, "checkpoints for Dot, but the game's behavior is Spot"),
    "run_id": ({}, {"run_id": "pop"}, RunError, "Did you mean 'ppo'"),
}


@pytest.mark.parametrize(
    ("flag", "case"),
    [*(("force", case) for case in FAILED_STARTS), *(("resume", case) for case in FAILED_STARTS | FAILED_RESUMES)],
)
def test_a_start_that_fails_changes_nothing(trained, flag, case):
    settings, flags, error, message = (FAILED_STARTS | FAILED_RESUMES)[case]
    with trained.unchanged(), pytest.raises(error, match=message):
        trained.train(MORE | settings, **flags, **{flag: True})


def test_an_existing_run_needs_a_flag(trained):
    with trained.unchanged(), pytest.raises(RunError, match="already a run"):
        trained.train()


def test_a_start_that_failed_does_not_occupy_the_folder(bench):
    for flags in {}, {}, {"resume": True}:
        with pytest.raises(ZeroDivisionError):
            bench.train(env=scene("raising_at_once"), **flags)


def test_force_keeps_the_old_run_aside_until_the_next_and_leaves_a_users_files(trained):
    old, aside = trained.files(), trained.results / ".drillyard/ppo/replaced"
    model = (trained.run / "Dot.onnx").read_bytes()
    own = {"notes.txt", "best.onnx", "Dot/best.pt", "old/model-1.pt", "inner/configuration.yaml", "run_logs/plot.png"}
    for name in own:
        (trained.run / name).parent.mkdir(exist_ok=True)
        (trained.run / name).write_text("mine")
    trained.train(env=scene("renamed"), force=True)
    assert {path.relative_to(aside).as_posix() for path in snapshot(aside)} == old
    assert (aside / "Dot.onnx").read_bytes() == model
    assert {name for name in trained.files() if name.startswith("Dot")} == {"Dot/best.pt"}
    trained.train(force=True)
    assert {path.name for path in aside.glob("*.onnx")} == {"Spot.onnx", "Spot-best.onnx"}
    trained.train(MORE, resume=True)
    assert own < trained.files()


def test_force_and_then_ctrl_c_at_once_keeps_the_old_run(trained):
    with trained.unchanged():
        assert trained.train(env=scene("interrupted_at_once"), force=True).interrupted


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows cannot move an open file")
def test_force_puts_everything_back_if_a_file_is_open(trained):
    events = next(trained.run.glob("Dot/events*"))
    with events.open("rb"), trained.unchanged(), pytest.raises(RunError, match="such as TensorBoard"):
        trained.train(force=True)


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows cannot replace an open file")
def test_a_model_that_is_open_elsewhere_does_not_stop_training(trained, caplog):
    with (trained.run / "Dot.onnx").open("rb"), pytest.raises(RunError, match="Close the program"):
        trained.train(MORE | {"checkpoint_interval": 800}, resume=True)
    assert "will try again" in caplog.text
    assert f"Dot/Dot-{trained.state()['step']}.onnx" in trained.files()
    assert trained.state()["step"] > 900


@pytest.mark.parametrize("flag", ["resume", "force"])
def test_two_trainers_cannot_share_a_folder_by_any_name(trained, flag):
    first = RunFolder(CheckpointSettings(results_dir=str(trained.home), run_id="results/ppo", resume=True))
    with trained.unchanged(), pytest.raises(RunError, match="Another trainer is using"):
        trained.train(**{flag: True})
    first.close()


def test_a_results_folder_that_is_a_file_is_named(bench):
    bench.results.write_text("mine")
    with pytest.raises(RunError, match="Give --results-dir a folder"):
        bench.train()
    assert bench.results.read_text() == "mine"


@pytest.mark.parametrize("way", ["run", "path", "run and name"])
def test_a_new_run_can_start_from_another_ones_weights(trained, way):
    older = min(trained.run.glob("Dot/Dot-*.pt"))
    settings = {"run": {}, "path": {"init_path": str(older)}, "run and name": {"init_path": older.name}}[way]
    flags = {} if way == "path" else {"initialize_from": "ppo"}
    with trained.unchanged():
        result = trained.train(settings, env=scene("interrupted_at_once"), run_id="next", **flags)
    started = torch.load(result.folder / "Dot/checkpoint.pt")
    assert started["step"] == 0
    assert same(started["learner"], trained.state(file="checkpoint.pt" if way == "run" else older.name)["learner"])


def test_a_resume_ignores_init_path(trained):
    assert trained.train(MORE | {"init_path": "gone.pt"}, resume=True).behaviors["Dot"].steps > 900


@pytest.mark.parametrize("flags", [{"resume": True}, {"initialize_from": "ppo", "run_id": "other"}])
def test_inference_plays_on_and_writes_nothing(trained, flags, capsys):
    before = set(trained.results.rglob("*"))
    settings = {"max_steps": 100, "checkpoint_interval": 50, "behavioral_cloning": {"demo_path": "gone.demo"}}
    with trained.unchanged():
        result = trained.train(settings, env=scene("interrupted"), inference=True, **flags)
    assert result.interrupted
    assert result.behaviors["Dot"].mean_return == 5
    assert "Not Training." in capsys.readouterr().out
    assert set(trained.results.rglob("*")) == before


@pytest.mark.parametrize("flags", [{}, {"resume": True, "env": scene("pair")}])
def test_inference_refuses_a_behavior_without_a_model(trained, flags):
    with trained.unchanged(), pytest.raises(RunError, match="--inference"):
        trained.train(inference=True, **flags)


def test_a_saved_replay_is_loaded_only_while_it_fits(bench, caplog):
    def resume(steps, length, **hyperparameters):
        caplog.clear()
        memory = {"memory": {"sequence_length": length, "memory_size": 4}}
        chosen = REPLAYING["hyperparameters"] | hyperparameters
        settings = SAC | {"max_steps": steps, "network_settings": memory, "hyperparameters": chosen}
        assert bench.train(settings, resume=steps > 300).behaviors["Dot"].steps > steps
        return caplog.text

    resume(300, 4)
    assert "Loaded a replay of 3" in resume(400, 4, buffer_size=128)
    assert "other sensors, actions or memory" in resume(500, 2)
    DAMAGE["truncated"](bench.run / "Dot/replay.npz")
    assert "cannot be read" in resume(600, 2)
