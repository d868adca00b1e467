"""One scene with a behavior for each kind of network that a checkpoint can hold. Run as a script, it is a player."""

import runpy

from games import RACE, SCENES, Behavior, Sensor, parade, scene, vector

VECTOR, GOAL = vector(5), Sensor("goal", (3,), kind=1)
ENTITIES, IMAGE = Sensor("entities", (3, 2), (4, 1)), Sensor("image", (2, 36, 37), (1, 2, 2))
HYBRID, CONTINUOUS, DISCRETE = (2, (3, 2)), (2, ()), (0, (3, 2))
MEMORY = {"memory": {"sequence_length": 4, "memory_size": 8}}
SMALL, NORMALIZED = {"hidden_units": 8}, {"hidden_units": 8, "normalize": True}


def signals(network, **gail):
    own = {"network_settings": network, "strength": 0.001}
    return {"reward_signals": {"rnd": own, "gail": own | gail, "extrinsic": {}, "curiosity": own}}


POCA, SAC, SHARED = {"trainer_type": "poca"}, {"trainer_type": "sac"}, {"hyperparameters": {"shared_critic": True}}

# name: sensors, actions, network_settings, other settings
ANIMALS = {
    **{
        kind: ([IMAGE, VECTOR], HYBRID, {"vis_encode_type": kind}, {})
        for kind in ("simple", "nature_cnn", "resnet", "fully_connected")
    },
    "match3": ([Sensor("board", (2, 5, 6), (1, 2, 2))], DISCRETE, {"vis_encode_type": "match3"}, {}),
    "entities": ([ENTITIES, VECTOR, Sensor("more", (2, 5), (4, 1))], HYBRID, {}, {}),
    "entities_alone": ([ENTITIES], DISCRETE, {}, {}),
    "goal": ([GOAL, VECTOR], HYBRID, {"num_layers": 3}, {}),
    "goal_one_layer": ([GOAL, VECTOR], HYBRID, {"num_layers": 1}, {}),
    "goal_as_input": ([GOAL, VECTOR], HYBRID, {"goal_conditioning_type": "none"}, {}),
    "many_branches": ([VECTOR], (0, tuple(range(2, 14))), {}, {}),
    "shared": ([VECTOR], HYBRID, {}, SHARED),
    "shared_memory": ([GOAL, VECTOR], HYBRID, {"normalize": True, **MEMORY}, SHARED),
    "signals": ([GOAL, VECTOR, ENTITIES], DISCRETE, {}, signals(SMALL, use_actions=True)),
    "signals_continuous": ([VECTOR], CONTINUOUS, {}, signals(SMALL)),
    "signals_vail": (
        [IMAGE, VECTOR],
        HYBRID,
        {"normalize": True},
        signals(NORMALIZED, use_vail=True, use_actions=True),
    ),
    "poca": ([GOAL, VECTOR, ENTITIES], DISCRETE, {}, POCA),
    "poca_memory": ([IMAGE, VECTOR], HYBRID, {"normalize": True, **MEMORY}, POCA | signals(SMALL)),
    "sac": ([GOAL, VECTOR], DISCRETE, {}, SAC),
    "sac_continuous": ([VECTOR, ENTITIES], CONTINUOUS, {}, SAC),
    "sac_memory": ([IMAGE, VECTOR], HYBRID, {"normalize": True, **MEMORY}, SAC | signals(SMALL)),
}
BEHAVIORS = {name: Behavior(f"{name}?team=0", sensors, *actions) for name, (sensors, actions, *_) in ANIMALS.items()}
ZOO = parade(list(BEHAVIORS.values()))


def alone(name):
    """One behavior's part of the scene."""
    key = BEHAVIORS[name].name
    return scene(BEHAVIORS[name])(lambda world: ({key: exchange[key]} for exchange in ZOO.play(world)))


if __name__ == "__main__":
    SCENES["zoo"] = ZOO
    runpy.run_path(str(RACE / "player"), run_name="__main__")
