import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

SCENES = '''
from drillyard.sdk import Agent, Behavior, DecisionRequester


class Counter(Agent):
    """Sees its own step, and earns its action at each of `length` steps."""

    behavior = Behavior("Counter", observation_size=1, continuous_size=1)
    requester = DecisionRequester(1)

    def __init__(self, length):
        super().__init__()
        self.length = length

    def on_episode_begin(self):
        self.count = 0

    def collect_observations(self, sensor):
        sensor.add(self.count)

    def heuristic(self, actions):
        actions.continuous[0] = -self.count

    def on_action_received(self, actions):
        self.count += 1
        self.add_reward(actions.continuous[0] * self.academy.parameters.get("scale", 1))
        if self.count == self.length:
            self.end_episode()


class Other(Counter):
    behavior = Behavior("Other", observation_size=1, continuous_size=1)


def uneven(academy):
    print("building")
    for length in 2, 50:
        academy.add(Counter(length))


def timed(academy):
    agent = academy.add(Counter(2))
    academy.after_step.append(lambda: agent.add_reward(academy.engine.settings["time_scale"]))


def interrupted(academy):
    def interrupt():
        if academy.total_step_count == 25:
            raise KeyboardInterrupt

    for length in 22, 50, 20, 21:
        academy.add(Counter(length))
    academy.after_step.append(interrupt)


def endless(academy):
    academy.add(Counter(None))


def two(academy):
    academy.add(Counter(2))
    academy.before_step.append(lambda: academy.total_step_count == 30 and academy.add(Other(3)))
'''


@pytest.fixture
def make_model(tmp_path, monkeypatch):
    """Works in a folder with the scenes above in game.py. A model answers `observation + offset`, plus noise."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "game.py").write_text(SCENES)

    def make_model(name, offset=1.0, noise=0.0):
        constants = {"version_number": 3, "continuous_action_output_shape": 1, "offset": offset, "noise": noise}
        nodes = [
            *[
                helper.make_node("Constant", [], [key], value=numpy_helper.from_array(np.float32([value])))
                for key, value in constants.items()
            ],
            helper.make_node("Add", ["obs_0", "offset"], ["deterministic_continuous_actions"]),
            helper.make_node("RandomNormalLike", ["obs_0"], ["normal"]),
            helper.make_node("Mul", ["normal", "noise"], ["scaled"]),
            helper.make_node("Add", ["deterministic_continuous_actions", "scaled"], ["continuous_actions"]),
        ]
        outputs = [*list(constants)[:2], "continuous_actions", "deterministic_continuous_actions"]
        graph = helper.make_graph(
            nodes,
            "model",
            [helper.make_tensor_value_info("obs_0", TensorProto.FLOAT, ["batch", 1])],
            [helper.make_tensor_value_info(output, TensorProto.FLOAT, None) for output in outputs],
        )
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        onnx.save(helper.make_model(graph, opset_imports=[helper.make_opsetid("", 9)], ir_version=4), tmp_path / name)
        return name

    return make_model
