"""Learning beyond one CPU. Tests marked `cuda` need a GPU; the others take its path as far as they can."""

import logging
from contextlib import closing

import pytest
import torch
from runs import FOREVER, Bench, listening_beyond_loopback
from shapes import HYBRID, NETWORKS, feed, network_trainer, optimizers

from drillyard.config import load_settings
from drillyard.errors import ConfigError, RunError
from drillyard.graphs import capture
from drillyard.learners import resident
from drillyard.learners.ppo import Ppo
from drillyard.nets.precision import bfloat16
from drillyard.specs import BehaviorSpec
from drillyard.training.scale import devices

cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
SAC = {"trainer_type": "sac", "hyperparameters": {"steps_per_update": 12, "buffer_size": 60}}
SIGNALS = {"extrinsic": {}, "curiosity": {"network_settings": {"hidden_units": 8}}}
CASES = {
    "ppo": (
        "normalized",
        {"reward_signals": SIGNALS, "hyperparameters": {"target_kl": 0.01, "normalize_values": True}},
    ),
    "sac": ("normalized", SAC),
    "poca": ("entities", {"trainer_type": "poca"}),
    "memory": ("memory", {}),
    "camera": ("simple", {}),
}


def trained(case, exchanges=24, **options):
    network, settings = CASES[case]
    with closing(network_trainer(network, **settings, **options)) as trainer:
        feed(trainer, exchanges)
    return trainer


def weights(trainer):
    return {name: value.detach().cpu() for name, value in trainer.learner.named_parameters()}


def losses(trainer):
    return {tag: tally.value for tag, tally in trainer.stats.take().items() if tag.startswith("Losses/")}


def assert_alike(ours, theirs):
    """Adam turns the rounding of a gradient that should be zero into a step, so a few weights may stray."""
    difference = torch.cat([(value - weights(theirs)[name]).flatten() for name, value in weights(ours).items()]).abs()
    assert difference.mean() < 1e-6
    assert (difference > 2e-5).float().mean() < 0.002


def is_captured(trainer):
    compiled = [part for optimizer in optimizers(trainer) for part in optimizer.gradients.compiled.values()]
    return any(isinstance(part, capture.Capture) for part in compiled)


def pretend_cuda(monkeypatch, record):
    monkeypatch.setattr(capture, "can_capture", lambda device: True)
    monkeypatch.setattr(capture, "record", record)
    monkeypatch.setattr(resident, "has_room", lambda device, size: True)


def reusing(work, device):
    """Like a CUDA graph, it reads the same inputs and writes the same results each time."""
    results = work()
    return lambda: [old.copy_(new) for old, new in zip(results, work(), strict=True)]


@pytest.mark.parametrize("case", CASES)
def test_captured_updates_on_resident_columns_end_where_plain_ones_do(case, monkeypatch):
    plain = trained(case)
    pretend_cuda(monkeypatch, reusing)
    captured = trained(case)
    assert is_captured(captured)
    assert_alike(captured, plain)
    assert losses(captured) == pytest.approx(losses(plain), abs=1e-4)


def frozen(work, device):
    results = work()
    return lambda: results


def failing(work, device):
    raise RuntimeError("operation not permitted when stream is capturing")


@pytest.mark.parametrize("record", [frozen, failing])
def test_a_capture_that_fails_or_differs_is_not_used(record, monkeypatch, caplog):
    plain = trained("sac")
    pretend_cuda(monkeypatch, record)
    assert_alike(trained("sac"), plain)
    assert caplog.text.count("without a CUDA graph") == 1


@pytest.mark.parametrize("case", CASES)
def test_an_update_that_is_captured_reads_no_value_and_no_tensor_of_another_device(case, monkeypatch):
    """Either would break a capture. The meta device holds no values, and mixes with no other."""
    examples = {}
    monkeypatch.setattr(capture, "can_capture", lambda device: True)
    monkeypatch.setattr(capture, "checked_capture", lambda f, example, *_: examples.update({f.__self__: example}))
    learner = trained(case, 16).learner.to("meta")
    assert examples
    for optimizer, example in examples.items():
        found, statistics = optimizer.loss({name: tensor.to("meta") for name, tensor in example.items()})
        assert all(value.is_meta for value in [*found, *statistics.values()])
        sum(found).backward()
    assert learner.actor.mean.weight.grad.is_meta


def test_bfloat16_lowers_the_hidden_layers_alone_and_gives_nearly_the_same_losses():
    exact, lowered = trained("camera", 16), trained("camera", 16, bfloat16=True)
    assert not torch.equal(lowered.learner.actor_weights.flat, exact.learner.actor_weights.flat)
    assert losses(lowered) == pytest.approx(losses(exact), abs=0.02)
    obs = [torch.tensor(sensor) for sensor in exact.seen]
    with bfloat16(True):
        features = exact.learner.actor.body(obs)
    assert features.dtype == torch.float32
    assert torch.equal(features, features.bfloat16().float())


@pytest.mark.parametrize(
    "case", ["ppo", *(pytest.param(case, marks=pytest.mark.slow) for case in ("sac", "poca", "memory"))]
)
def test_two_processes_end_with_the_weights_of_one(case):
    network, settings = CASES[case]
    alone = trained(case)
    with closing(network_trainer(network, devices="cpu,cpu", **settings)) as shared:
        feed(shared, 24)
        assert_alike(shared, alone)
        assert shared.updates == alone.updates > 1
        assert listening_beyond_loopback() == []

        shared.replicas.processes[0].kill()
        with pytest.raises(RunError, match="another device has ended"):
            feed(shared, 24)
        assert shared.state_dict()["step"] > alone.step


@pytest.mark.parametrize(
    ("name", "message"),
    [("mps", "not supported"), ("cuda:99", "CUDA devices here"), ("gpu", "cannot be used"), ("cpu,", "cannot be used")],
)
def test_a_device_that_is_missing_or_unsupported_is_refused(name, message):
    with pytest.raises(ConfigError, match=f"(?s){message}.*--torch-device cpu"):
        devices.named_devices(name)


@pytest.mark.parametrize(
    ("network", "batch_size", "choice"),
    [
        ("vector", 64, "cpu, since its minibatches are too small"),
        ("vector", 2048, "cuda, since its minibatches are large"),
        ("simple", 64, "cuda, since it has convolutions"),
    ],
)
def test_with_a_gpu_at_hand_the_workload_picks_the_device(network, batch_size, choice, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "drillyard")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(devices, "_tried", torch.device)
    settings = load_settings({"behaviors": {"A": {"hyperparameters": {"batch_size": batch_size}}}}).behavior("A")
    device = devices.suitable_device("A", BehaviorSpec(tuple(NETWORKS[network][0]), HYBRID), settings)
    assert choice in caplog.text
    assert choice.startswith(device.type)


def test_running_out_of_device_memory_is_explained_and_saved(tmp_path, monkeypatch):
    def exhaust(*_):
        raise torch.OutOfMemoryError("CUDA out of memory.")

    monkeypatch.setattr(Ppo, "learn", exhaust)
    with pytest.raises(RunError, match=r"run out of memory.*Lower batch_size"):
        Bench(tmp_path).train({"max_steps": FOREVER})
    assert Bench(tmp_path).state()["step"] > 256


@cuda
@pytest.mark.parametrize("case", CASES)
def test_a_gpu_gives_the_losses_of_the_cpu(case, caplog):
    on_gpu = trained(case, devices="cuda")
    assert losses(on_gpu) == pytest.approx(losses(trained(case)), rel=0.02, abs=2e-3)
    assert is_captured(on_gpu)
    assert "without a CUDA graph" not in caplog.text


@cuda
def test_a_checkpoint_moves_between_devices(tmp_path):
    bench = Bench(tmp_path)
    for leg, device in enumerate(["cuda", "cpu", "cuda"], 1):
        assert (
            bench.train({"max_steps": 600 * leg}, torch_device=device, resume=leg > 1).behaviors["Dot"].steps
            > 600 * leg
        )
        assert all(tensor.is_cpu for tensor in bench.state()["learner"].values())


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two CUDA GPUs")
def test_two_gpus_give_the_losses_of_the_cpu():
    assert losses(trained("sac", devices="cuda:0,cuda:1")) == pytest.approx(losses(trained("sac")), rel=0.02, abs=2e-3)
