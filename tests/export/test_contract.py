import json

import numpy as np
import onnx
import pytest
import torch
from shapes import CONTINUOUS, DISCRETE, HYBRID, NETWORKS, VECTOR, feed, network_trainer, random_steps

from drillyard.errors import ModelError
from drillyard.export.actor import propose
from drillyard.export.contract import Proposal, export_model, verify_model
from drillyard.inference import open_session
from drillyard.specs import BehaviorSpec
from drillyard.steps import as_floats

# Those that ML-Agents' own exports use, which every Unity package has therefore been seen to load.
OPERATORS = {
    *("Add", "ArgMax", "Cast", "Clip", "Concat", "Constant", "Conv", "Div", "Exp", "Gemm", "Identity", "LeakyRelu"),
    *("Less", "Log", "LSTM", "MatMul", "MaxPool", "Mul", "Multinomial", "Pow", "RandomNormalLike", "ReduceMean"),
    *("ReduceSum", "Relu", "Reshape", "Sigmoid", "Slice", "Softmax", "Sqrt", "Squeeze", "Sub", "Tanh", "Transpose"),
    "Unsqueeze",
}


def signature(tensors):
    return [
        (t.name, t.type.tensor_type.elem_type, [d.dim_value or "batch" for d in t.type.tensor_type.shape.dim])
        for t in tensors
    ]


def feeds_for(steps, memory):
    feeds = {f"obs_{index}": as_floats(sensor) for index, sensor in enumerate(steps.obs)}
    if steps.allowed.shape[1]:
        feeds["action_masks"] = steps.allowed.astype(np.float32)
    return feeds | ({"recurrent_in": memory[:, None]} if memory.shape[1] else {})


def run(model, feeds):
    session = open_session(model)
    return dict(zip([output.name for output in session.get_outputs()], session.run(None, feeds), strict=True))


@pytest.mark.parametrize(
    ("network", "trainer_type"), [*((name, "ppo") for name in NETWORKS), ("vector", "sac"), ("everything", "sac")]
)
def test_every_network_exports_to_the_contract_and_acts_as_torch_does(network, trainer_type):
    trainer = network_trainer(network, trainer_type=trainer_type)
    feed(trainer, 16)
    data, actor, spec = trainer.export(), trainer.policy.actor, trainer.setup.spec
    model, size, (real, whole) = onnx.load_from_string(data), actor.memory_size, (1, 7)
    assert [(o.domain, o.version) for o in model.opset_import] == [("", 9)]
    assert {node.op_type for node in model.graph.node} <= OPERATORS
    assert signature(model.graph.input) == [
        *((f"obs_{i}", real, ["batch", *sensor.shape]) for i, sensor in enumerate(spec.observation_specs)),
        ("action_masks", real, ["batch", 5]),
        *[("recurrent_in", real, ["batch", 1, size])] * bool(size),
    ]
    assert signature(model.graph.output) == [
        ("version_number", real, [1]),
        ("memory_size", real, [1]),
        ("continuous_actions", real, ["batch", 2]),
        ("continuous_action_output_shape", real, [1]),
        ("deterministic_continuous_actions", real, ["batch", 2]),
        ("discrete_actions", whole, ["batch", 2]),
        ("discrete_action_output_shape", real, [1, 2]),
        ("deterministic_discrete_actions", whole, ["batch", 2]),
        *[("recurrent_out", real, ["batch", 1, size])] * bool(size),
    ]
    constants = {tensor.name: onnx.numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
    assert [constants[name].tolist() for name in ("version_number", "memory_size")] == [[3], [size]]
    assert constants["discrete_action_output_shape"].tolist() == [[3, 2]]
    assert constants["continuous_action_output_shape"].tolist() == [2]
    for node in model.graph.node:  # What Barracuda needs of a dense layer.
        if node.op_type == "Gemm":
            flags = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
            assert (flags["alpha"], flags["beta"], flags["transA"]) == (1, 1, 0)
            assert node.input[1] in constants
            assert node.input[2] in constants

    rng = np.random.default_rng(1)
    steps, memory = random_steps(spec, 11, rng), rng.uniform(-1, 1, (11, size)).astype(np.float32)
    feeds = feeds_for(steps, memory)
    assert all(np.isfinite(v).all() for v in run(data, {k: np.zeros_like(v[:1]) for k, v in feeds.items()}).values())
    results = run(data, feeds)
    expected = propose(actor, [torch.from_numpy(as_floats(x)) for x in steps.obs], torch.from_numpy(memory))
    np.testing.assert_allclose(
        results["deterministic_continuous_actions"], expected.deterministic_continuous, atol=1e-5
    )
    logits = np.where(steps.allowed, expected.logits, -np.inf)
    best = np.stack([logits[:, :3].argmax(1), logits[:, 3:].argmax(1)], 1)
    np.testing.assert_array_equal(results["deterministic_discrete_actions"], best)
    if size:
        np.testing.assert_allclose(results["recurrent_out"][:, 0], expected.memory, atol=1e-5)


def test_the_model_and_the_training_policy_sample_from_the_actors_distribution():
    trainer = network_trainer("vector")
    with torch.no_grad():
        trainer.policy.actor.log_std.fill_(np.log(0.5))
        trainer.policy.actor.logits.bias.copy_(torch.tensor([1.0, 5, 0, 0, 1]))
    one = random_steps(trainer.setup.spec, 1, np.random.default_rng(0))
    one.allowed[:] = True, False, True, True, True
    steps, memory = one[np.zeros(20_000, int)], np.zeros((20_000, 0), np.float32)
    expected = propose(trainer.policy.actor, [torch.from_numpy(one.obs[0])], torch.zeros(0))
    results, actions = run(trainer.export(), feeds_for(steps, memory)), trainer.policy.act(steps, memory).actions
    for continuous, discrete in (
        (results["continuous_actions"], results["discrete_actions"]),
        (actions.continuous, actions.discrete),
    ):
        np.testing.assert_allclose(continuous.mean(0), expected.deterministic_continuous[0], atol=0.01)
        np.testing.assert_allclose(continuous.std(0), 0.5 / 3, atol=0.01)
        assert 1 not in discrete[:, 0]
        assert (discrete[:, 0] == 0).mean() == pytest.approx(expected.logits[0, [0, 2]].softmax(0)[0].item(), abs=0.02)
        assert (discrete[:, 1] == 0).mean() == pytest.approx(expected.logits[0, 3:].softmax(0)[0].item(), abs=0.02)


@pytest.mark.parametrize(
    ("theirs", "actions", "network"),
    [
        ("continuous.onnx", CONTINUOUS, "vector"),
        ("discrete-branches.onnx", DISCRETE, "normalized"),
        ("runs/ppo-lstm-self-play/FPSBot.onnx", HYBRID, "memory"),
    ],
)
def test_names_order_types_and_ranks_are_those_of_real_models(unity_files, theirs, actions, network):
    ours = onnx.load_from_string(network_trainer(network, actions).export())
    real = onnx.load(unity_files / "models" / theirs)
    for side in "input", "output":
        a, b = ([(n, t, len(s)) for n, t, s in signature(getattr(model.graph, side))] for model in (ours, real))
        assert a == b
    facts = json.loads((unity_files / "models/expected.json").read_bytes())[theirs]
    assert (ours.ir_version, ours.opset_import[0].version) == (facts["ir_version"], facts["opset"])


def test_an_operator_that_unity_lacks_is_named():
    with pytest.raises(ModelError, match="cumsum"):
        export_model(lambda obs, _: Proposal(*[obs[0].cumsum(1)[:, :2]] * 2), BehaviorSpec((VECTOR,), CONTINUOUS))


def test_a_model_that_acts_otherwise_is_refused():
    spec = BehaviorSpec((VECTOR,), CONTINUOUS)
    model = export_model(lambda obs, _: Proposal(*[obs[0][:, :2]] * 2), spec)
    steps = random_steps(spec, 4, np.random.default_rng(0))
    with pytest.raises(ModelError, match="continuous actions differ"):
        verify_model(
            model, lambda obs, _: Proposal(*[obs[0][:, 1:3]] * 2), spec, steps.obs, steps.allowed, np.zeros((4, 0))
        )
