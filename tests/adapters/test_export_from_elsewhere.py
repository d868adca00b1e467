"""Networks that were trained by other libraries, exported for Unity."""

import numpy as np
import onnx
import pytest
import torch
from sb3_contrib import MaskablePPO, RecurrentPPO
from shapes import CAMERA, CONTINUOUS, DISCRETE, ENTITIES, HYBRID, VECTOR, random_steps
from stable_baselines3 import DQN, PPO, SAC
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize
from torch import nn

from drillyard.adapters import UnitySB3VecEnv
from drillyard.adapters.spaces import best_choices, observation
from drillyard.errors import ModelError
from drillyard.export import Proposal, export_module, export_sb3
from drillyard.inference import OnnxPolicy
from drillyard.specs import ActionSpec, BehaviorSpec, ObservationSpec
from drillyard.steps import Exchange, as_floats

# Those that every Unity inference library since Barracuda 2 imports.
OPERATORS = {
    *("Abs", "Add", "ArgMax", "AveragePool", "Cast", "Clip", "Concat", "Conv", "Div", "Elu", "Exp", "Gemm", "Greater"),
    *("Identity", "LeakyRelu", "Less", "Log", "MatMul", "Max", "MaxPool", "Min", "Mul", "Multinomial", "Neg", "Pow"),
    *("RandomNormalLike", "Reciprocal", "ReduceMax", "ReduceMean", "ReduceSum", "Relu", "Reshape", "Sigmoid", "Sign"),
    *("Slice", "Softmax", "Softplus", "Sqrt", "Sub", "Tanh", "Transpose", "Where"),
}


class Noise:
    def __init__(self, spec):
        self.specs, self.rng = {"Noise?team=0": spec}, np.random.default_rng(0)

    def send(self, reply):
        pass

    def receive(self):
        return Exchange({key: random_steps(spec, 4, self.rng) for key, spec in self.specs.items()})


def act(path, spec, steps, deterministic=True, memory=None):
    assert {node.op_type for node in onnx.load(path).graph.node} <= OPERATORS
    return OnnxPolicy(path, spec, deterministic=deterministic).act(steps, memory)


def trained(algorithm, spec, normalize=None, **options):
    env = UnitySB3VecEnv(Noise(spec))
    env = env if normalize is None else VecNormalize(env, clip_obs=1.5, **normalize)
    policy = "MlpPolicy" if len(spec.observation_specs) == 1 else "MultiInputPolicy"
    sizes = {"learning_starts": 8, "buffer_size": 64} if algorithm is SAC else {"n_steps": 4, "n_epochs": 1}
    return algorithm(policy, env, batch_size=16, learning_rate=0.003, seed=0, device="cpu", **sizes, **options).learn(
        16
    )


DEEP_GRID = ObservationSpec((6, 5, 4), compressed=True)  # Stable-Baselines3 takes this to be channels last.
CASES = {
    "ppo": (PPO, [VECTOR], CONTINUOUS, {}, {}),
    "ppo, one branch": (PPO, [VECTOR], ActionSpec(0, (4,)), None, {}),
    "ppo, camera": (PPO, [CAMERA, ENTITIES, VECTOR], CONTINUOUS, {"norm_obs_keys": ["obs_2"]}, {}),
    "ppo, eleven sensors": (PPO, [VECTOR] * 11, CONTINUOUS, {}, {"policy_kwargs": {"share_features_extractor": False}}),
    "ppo, turned image": (PPO, [DEEP_GRID], CONTINUOUS, None, {}),
    "ppo, normalised image": (PPO, [DEEP_GRID], CONTINUOUS, {}, {}),
    "ppo, hybrid": (PPO, [VECTOR], HYBRID, {"norm_obs": False}, {}),
    "ppo, gsde": (PPO, [VECTOR], CONTINUOUS, None, {"use_sde": True, "policy_kwargs": {"squash_output": True}}),
    "maskable": (MaskablePPO, [VECTOR], DISCRETE, {}, {}),
    "sac": (SAC, [VECTOR, VECTOR], CONTINUOUS, {}, {}),
    "sac, gsde": (SAC, [VECTOR], CONTINUOUS, None, {"use_sde": True}),
}


@pytest.mark.parametrize("case", CASES)
def test_an_exported_sb3_model_acts_as_predict_does(case, tmp_path):
    algorithm, sensors, actions, normalize, options = CASES[case]
    spec = BehaviorSpec(tuple(sensors), actions)
    model, steps = trained(algorithm, spec, normalize, **options), random_steps(spec, 50, np.random.default_rng(1))
    steps.allowed |= algorithm is PPO and actions is not HYBRID
    obs = observation(steps.obs)
    obs = obs if normalize is None else model.get_vec_normalize_env().normalize_obs(obs)
    masks = {"action_masks": steps.allowed} if algorithm is MaskablePPO else {}
    expected = model.predict(obs, deterministic=True, **masks)[0].reshape(50, -1)
    found = act(export_sb3(model, tmp_path / "new" / "model.onnx"), spec, steps).actions
    if actions is HYBRID:
        assert (found.discrete == best_choices(expected[:, 2:], steps.allowed, (3, 2))).all()
    if actions.continuous_size:
        assert found.continuous == pytest.approx(expected[:, :2], abs=1e-5)
    else:
        assert (found.discrete == expected).all()
    assert len(np.unique(expected, axis=0)) > 1


@pytest.mark.parametrize("case", ["ppo", "ppo, gsde", "sac", "sac, gsde"])
def test_sampled_actions_spread_as_sb3s_do(case, tmp_path):
    algorithm, sensors, actions, _, options = CASES[case]
    spec = BehaviorSpec(tuple(sensors), actions)
    model = trained(algorithm, spec, **options)
    steps = random_steps(spec, 1, np.random.default_rng(1))[np.zeros(4000, int)]
    if options:
        model.policy.reset_noise(4000)
    expected = model.predict(observation(steps.obs))[0]
    found = act(export_sb3(model, tmp_path / "model.onnx"), spec, steps, deterministic=False).actions.continuous
    assert found.std(0) == pytest.approx(expected.std(0), rel=0.1)
    assert found.mean(0) == pytest.approx(expected.mean(0), abs=0.1)


def test_a_loaded_model_must_be_told_about_its_normaliser(tmp_path):
    model = trained(PPO, BehaviorSpec((VECTOR, ENTITIES), DISCRETE), {})
    model.save(tmp_path / "model.zip")
    loaded = PPO.load(tmp_path / "model.zip")
    with pytest.raises(ModelError, match="vec_normalize="):
        export_sb3(loaded, tmp_path / "loaded.onnx")
    path = export_sb3(loaded, tmp_path / "loaded.onnx", vec_normalize=model.get_env())
    assert path.read_bytes() == export_sb3(model, tmp_path / "model.onnx").read_bytes()
    model.learn(16)  # Exporting has left it fit to train.


def test_sb3_models_that_unity_could_not_run_are_refused(tmp_path):
    env = UnitySB3VecEnv(Noise(BehaviorSpec((VECTOR,), ActionSpec(0, (3,)))))
    for model, message in [
        (PPO("MlpPolicy", VecFrameStack(env, 2)), "Stacked Vectors"),
        (PPO("MlpPolicy", "Pendulum-v1"), "which no Unity agent does"),
        (DQN("MlpPolicy", env, buffer_size=9), "not DQN"),
        (RecurrentPPO("MlpLstmPolicy", env), "not RecurrentPPO"),
    ]:
        with pytest.raises(ModelError, match=message):
            export_sb3(model, tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


LAYERS = [
    *(nn.ReLU(inplace=True), nn.GELU(), nn.GELU("tanh"), nn.ELU(), nn.SELU(), nn.Mish(), nn.SiLU(), nn.ReLU6()),
    *(
        nn.PReLU(),
        nn.Softplus(),
        nn.Softplus(2),
        nn.Softsign(),
        nn.Dropout(),
        nn.BatchNorm2d(4),
        nn.LayerNorm(9),
        nn.RMSNorm(9),
    ),
    *(nn.AvgPool2d(2), nn.MaxPool2d(2), nn.AdaptiveAvgPool2d(1)),
]


@pytest.mark.parametrize("layer", LAYERS, ids=repr)
def test_ordinary_layers_export(layer, tmp_path):
    torch.manual_seed(0)
    spec = BehaviorSpec((CAMERA,), HYBRID)
    steps = random_steps(spec, 7, np.random.default_rng(0))
    images = torch.tensor(as_floats(steps.obs[0]))
    module = nn.Sequential(nn.Conv2d(3, 4, 8, 4), layer, nn.Flatten(), nn.LazyLinear(7))
    module[0].weight.data *= 8
    module(images)  # Sizes the last layer, and gives batch normalisation some statistics.
    found = act(export_module(module, tmp_path / "model.onnx", spec), spec, steps).actions
    assert module.training
    expected = module.eval()(images).detach().numpy()
    assert found.continuous == pytest.approx(expected[:, :2], abs=1e-4)
    assert (found.discrete == best_choices(expected[:, 2:], steps.allowed, (3, 2))).all()


class Recurrent(nn.Module):
    def __init__(self):
        super().__init__()
        self.gru, self.lstm, self.head = nn.GRUCell(8, 4), nn.LSTMCell(4, 4), nn.Linear(4, 2)

    def forward(self, entities, vector, memory):
        first, *second = memory.chunk(3, 1)
        first = self.gru(torch.cat([entities.amax(1), vector], 1), first)
        second = self.lstm(first, second)
        mean = self.head(second[0])
        return Proposal(mean + torch.randn_like(mean), mean, memory=torch.cat([first, *second], 1))


def test_a_module_with_several_sensors_noise_and_memory(tmp_path):
    spec, module, rng = BehaviorSpec((ENTITIES, VECTOR), CONTINUOUS), Recurrent(), np.random.default_rng(0)
    steps, memory = random_steps(spec, 5, rng), rng.random((5, 12), np.float32)
    found = act(export_module(module, tmp_path / "model.onnx", spec, memory_size=12), spec, steps, memory=memory)
    expected = module(*map(torch.tensor, (*steps.obs, memory)))
    assert found.actions.continuous == pytest.approx(expected.deterministic_continuous.detach().numpy(), abs=1e-5)
    assert found.memory == pytest.approx(expected.memory.detach().numpy(), abs=1e-5)


class Function(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.forward = function


@pytest.mark.parametrize(
    ("module", "message"),
    [
        (nn.Linear(5, 3), r"tensor \[n, 2\].*returned shape \[n, 3\]"),
        (nn.Linear(4, 2), r"called with tensors of shapes \[n, 5\]"),
        (Function(lambda x: Proposal(logits=x)), "continuous is a tensor"),
        (Function(lambda x: x.cumsum(1)[:, :2]), "operator cumsum"),
        (Function(lambda x: x[:, :2] if x.sum() > 0 else x[:, 2:4]), "cannot be exported"),
        (Function(lambda x: torch.tensor(x.numpy()[:, :2])), "differ from|only its first axis"),
        ("model.pt", "torch.nn.Module"),
    ],
)
def test_a_module_that_does_not_fit_writes_no_file(module, message, tmp_path):
    with pytest.raises(ModelError, match=message):
        export_module(module, tmp_path / "model.onnx", BehaviorSpec((VECTOR,), CONTINUOUS))
    assert not list(tmp_path.iterdir())
