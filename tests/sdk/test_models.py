from dataclasses import replace

import numpy as np
import pytest
from sdk_probes import KEY, Probe, Trainer, adding, order

from drillyard.catalog import load_scene
from drillyard.cli.watch import keep_score
from drillyard.errors import ModelError, SceneError
from drillyard.inference import Decision
from drillyard.sdk import Academy, Behavior
from drillyard.steps import Actions


class Tally:
    """A policy whose action is how many decisions it remembers."""

    memory_size = 1

    def __init__(self, spec):
        pass

    def act(self, steps, memory):
        return Decision(Actions(memory + 100, np.zeros((len(steps), 0), np.int32)), memory + 1)


def probe(**settings):
    return Probe(behavior=replace(Probe.behavior, **settings))


@pytest.mark.parametrize(
    ("kind", "connected", "model", "action"),
    [
        ("default", True, Tally, 1),
        ("default", False, Tally, 100),
        ("default", False, None, 7),
        ("heuristic", True, Tally, 7),
        ("heuristic", False, Tally, 7),
        ("inference", True, Tally, 100),
        ("inference", False, Tally, 100),
    ],
)
def test_the_behavior_type_says_who_decides(kind, connected, model, action):
    scene = adding(Probe(), agent := probe(type=kind, model=model))
    if connected:
        assert Trainer(scene).step().order == ("D0 D1" if action == 1 else "D0")
    else:
        Academy(scene).step()
    assert agent.received == [action]


def test_inference_needs_a_model():
    with pytest.raises(SceneError, match="has no model"):
        Academy().add(probe(type="inference"))


def test_a_model_for_a_mistyped_behavior_gets_one_warning(caplog):
    for name in "Probe", "Porbe":
        academy = Academy(adding(Probe()), models={name: Tally})
        academy.step()
        academy.step()
    assert caplog.messages == [
        "models has one for 'Porbe', but no agent has that behavior so far. Did you mean 'Probe'?"
    ]


def test_memory_lasts_one_episode_and_a_finished_agent_is_not_observed():
    agent, seen = Probe(max_step=2), []
    academy = Academy(adding(agent), models={"Probe": Tally})
    academy.on_records.append(lambda key, steps, actions: seen.append(steps))
    for _ in range(3):
        academy.step()
    assert agent.received == [100, 101, 100]
    assert agent.log.count("observe") == 3
    assert (order(seen[-1]), seen[-1].obs[0].tolist()) == ("I0 D0", [[0], [1]])


def test_endings_are_observed_on_request():
    seen = []
    academy = Academy(adding(Probe(max_step=2)), models={"Probe": Tally})
    academy.observe_endings = True
    academy.on_records.append(lambda key, steps, actions: seen.append(steps))
    for _ in range(3):
        academy.step()
    assert (order(seen[-1]), seen[-1].obs[0].tolist()) == ("I0 D0", [[2], [1]])


def test_set_model_ends_the_record_but_not_the_game():
    trainer = Trainer(adding(agent := Probe())).step()
    agent.set_model("Probe", None)
    assert trainer.step().order == "D0"
    agent.set_model("Other", None)
    orders = {key: order(steps) for key, steps in trainer.step().exchange.steps.items()}
    assert orders == {KEY: "T0", "Other?team=0": "D0"}
    assert (agent.log.count("begin"), agent.completed_episodes, agent.step_count) == (1, 0, 4)


def test_models_and_types_can_be_swapped_and_a_refused_model_changes_nothing(tmp_path):
    academy = Academy(adding(agent := Probe()))
    academy.step()
    with pytest.raises(ModelError):
        agent.set_model("Probe", tmp_path / "missing.onnx")
    academy.step()
    agent.set_model("Probe", Tally)
    academy.step()
    agent.set_behavior_type("heuristic")
    academy.step()
    assert agent.received == [7, 7, 100, 7]


def test_unitys_own_model_gets_its_published_score_in_basic(unity_files):
    academy = Academy(load_scene("Basic"), num_areas=50, models={"Basic": unity_files / "models" / "discrete.onnx"})
    board = keep_score(academy, 500)["Basic?team=0"]
    while board.finished < 500:
        academy.step()
    assert board.returns.mean() == pytest.approx(0.93, abs=0.005)


def test_unitys_recurrent_model_runs_and_a_seed_repeats_it(unity_files):
    model = unity_files / "models" / "hybrid-lstm.onnx"
    behavior = Behavior("Probe", observation_size=8, continuous_size=2, discrete_branches=[2, 3], model=model)

    def moves(seed):
        made = []
        hooks = {"collect_observations": lambda sensor: sensor.add([0.1] * 8), "on_action_received": made.append}
        academy = Academy(adding(Probe(behavior=behavior, max_step=4, **hooks)), seed=seed)
        for _ in range(10):
            academy.step()
        return [(actions.continuous.tolist(), actions.discrete.tolist()) for actions in made]

    assert moves(5) == moves(5) != moves(6)
