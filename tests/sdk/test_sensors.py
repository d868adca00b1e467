import numpy as np
import pymunk
import pytest
from sdk_probes import KEY, Probe, Trainer, adding

from drillyard.errors import SceneError
from drillyard.sdk import (
    Actuator,
    Behavior,
    Boxes,
    BufferSensor,
    Circles,
    GoalSensor,
    GridSensor,
    ImageSensor,
    RaySensor,
    Sensor,
    StackingSensor,
    VectorSensor,
    View,
    scale_action,
)
from drillyard.sdk.sensors import unity_order
from drillyard.specs import ActionSpec, ObservationType
from drillyard.steps import Actions, Reply

BLIND = Behavior("Probe", continuous_size=1)


def sensing(*sensors, collect=lambda sensor: None, behavior=BLIND, **attributes):
    return Trainer(adding(Probe(behavior=behavior, sensors=sensors, collect_observations=collect, **attributes)))


def test_a_vector_takes_numbers_bools_sequences_and_one_hots():
    def collect(sensor):
        sensor.add(1, True, np.float32(0.5), (2, 3), np.array([4.0]))
        sensor.add_one_hot(1, 2)
        sensor.add_one_hot(-1, 2)

    trainer = sensing(collect=collect, behavior=Behavior("Probe", observation_size=10))
    assert trainer.steps.obs[0].tolist() == [[1, 1, 0.5, 2, 3, 4, 0, 1, 0, 0]]


def test_sensors_sort_as_in_dotnet():
    names = ["_z", "1", "a", "A", "ab", "B", "size_", "size10", "size2", "VectorSensor_size8", "VectorSensorA"]
    assert sorted(names[5:] + names[4::-1], key=unity_order) == names


def test_a_stack_is_oldest_first_and_a_reset_clears_it():
    behavior = Behavior("Probe", observation_size=1, stacked_vectors=3, continuous_size=1)
    trainer = Trainer(adding(Probe(behavior=behavior, max_step=2)))
    assert trainer.env.specs[KEY].observation_specs[0].name == "StackingSensor_size3_VectorSensor_size1"
    assert trainer.step(2).steps.obs[0].tolist() == [[1, 2, 2], [0, 0, 1]]
    assert trainer.send(Reply(reset=True)).steps.obs[0].tolist() == [[0, 0, 1]]


def test_agents_that_share_a_stacking_sensor_keep_their_own_frames():
    vector = VectorSensor(1)
    shared = [StackingSensor(vector, 2)]
    agents = [Probe(behavior=BLIND, sensors=shared, collect_observations=lambda _, n=n: vector.add(n)) for n in (1, 2)]
    assert Trainer(adding(*agents)).step().steps.obs[0].tolist() == [[1, 1], [2, 2]]


def test_images_go_channels_first_and_stack_on_that_axis():
    picture = np.arange(12, dtype=np.uint8).reshape(2, 3, 2)
    camera = ImageSensor(lambda: picture, width=3, height=2, channels=2)
    first = sensing(StackingSensor(camera, 2)).steps.obs[0][0]
    assert first.tolist() == [[[0] * 3] * 2] * 2 + [[[0, 2, 4], [6, 8, 10]], [[1, 3, 5], [7, 9, 11]]]


def test_a_buffer_is_padded_cut_and_emptied_and_a_goal_is_marked():
    buffer, goal, counts = BufferSensor(2, 1), GoalSensor(1), iter([3, 1])

    def collect(_):
        goal.add(5)
        for value in range(next(counts)):
            buffer.append([value + 1])

    trainer = sensing(goal, buffer, collect=collect)
    assert [obs.tolist() for obs in trainer.steps.obs] == [[[[1], [2]]], [[5]]]
    assert trainer.step().steps.obs[0].tolist() == [[[1], [0]]]
    specs = trainer.env.specs[KEY].observation_specs
    assert specs[0].dimension_property == (4, 1)
    assert (specs[1].name, specs[1].observation_type) == ("VectorSensor_size1_GoalSignal", ObservationType.GOAL_SIGNAL)


def test_rays_have_unitys_order_and_layout():
    right, ahead = Circles("b", [(5, 0)], 1), Boxes("wall", [(0, 3)], (1, 2))
    view = View((0, 0), [Circles("a", [(0, 0), (0, 8), (-12, 0)], 1), right, ahead, Circles("a", [], 1)])
    options = {"rays_per_direction": 1, "max_degrees": 90, "length": 10, "radius": 0}
    expected = np.array([[0, 0, 0, 0.2], [0, 1, 0, 0.4], [0, 0, 1, 1]])  # ahead, right, left
    assert RaySensor(lambda: view, ["a", "b"], **options).read(...) == pytest.approx(expected.ravel())
    sweeping = RaySensor(lambda: view, ["a", "b"], alternating=False, **options)
    assert sweeping.read(...) == pytest.approx(expected[[1, 0, 2]].ravel())


def test_a_grid_has_unitys_orientation_and_shows_the_nearer_thing():
    shapes = [Boxes("a", [(0, 2), (1.2, 0)], (0.5, 0.5)), Circles("b", [(0.9, 0)], 0.2), Circles("c", [(0, 1)], 0.2)]
    image = GridSensor(lambda: View((0, 0), shapes), ["a", "b"], cells=(3, 5)).read(...)
    assert image.shape == (2, 3, 5)
    assert np.argwhere(image == 255).tolist() == [[0, 1, 4], [1, 0, 2]]  # Ahead is to the right, and right is up.


@pytest.mark.parametrize("kind", ["circle", "box"])
def test_a_populations_rays_and_grids_agree_with_a_physics_library(kind):
    rng, count = np.random.default_rng(0), 20
    places, headings = rng.uniform(-0.5, 0.5, (count, 2)), rng.uniform(0, 7, count)
    centres = rng.uniform(2, 4, (count, 5, 2)) * rng.choice([-1, 1], (count, 5, 2))
    shapes = Circles("thing", centres, 0.8) if kind == "circle" else Boxes("thing", centres, (1, 2))
    rays = RaySensor(lambda: View(places, [shapes], headings), ["thing"], length=6, radius=0.3 * (kind == "circle"))
    grid = GridSensor(rays.look, ["thing"], cells=(7, 7))
    rays.attach((count,)), grid.attach((count,))
    rows = np.arange(1, count)
    for row, fan, image in zip(rows, rays.read(rows), grid.read(rows), strict=True):
        space, start = pymunk.Space(), pymunk.Vec2d(*places[row])
        for centre in centres[row]:
            body = pymunk.Body(body_type=pymunk.Body.STATIC)
            body.position = tuple(centre)
            space.add(body, pymunk.Circle(body, 0.8) if kind == "circle" else pymunk.Poly.create_box(body, (1, 2)))
        ends = [start + pymunk.Vec2d(6, 0).rotated(headings[row] + angle) for angle in rays.angles]
        hits = [[shape.segment_query(start, end, rays.radius) for shape in space.shapes] for end in ends]
        assert fan[2::3] == pytest.approx([min([1] + [hit.alpha for hit in ray if hit]) for ray in hits], abs=1e-5)
        for (i, j), value in np.ndenumerate(image[0]):
            cell = pymunk.Body(1, 1)
            cell.position, cell.angle = start + pymunk.Vec2d(j - 3, i - 3).rotated(headings[row]), headings[row]
            assert bool(value) == bool(space.shape_query(pymunk.Poly.create_box(cell, (1, 1))))


class Arm(Actuator):
    def write_discrete_action_mask(self, mask):
        mask.set_action_enabled(0, 1, False)

    def on_action_received(self, actions):
        self.received = actions.continuous.tolist(), actions.discrete.tolist()


def test_actuators_are_joined_by_name_and_see_only_their_own_part():
    wing, arm = Arm("Wing", discrete_branches=[2]), Arm("Arm", continuous_size=2, discrete_branches=[3])
    trainer = Trainer(adding(agent := Probe(actuators=[wing, arm])))
    assert trainer.env.specs[KEY].action_spec == ActionSpec(3, (3, 2))
    assert trainer.steps.allowed.tolist() == [[True, False, True, True, False]]
    trainer.send(Reply({KEY: Actions(np.array([[4.0, 5, 6]]), np.array([[2, 0]]))}))
    assert (arm.received, agent.received, wing.received) == (([4, 5], [2]), [6], ([], [0]))
    assert scale_action(3, 0, 10) == 20


class Masking(Probe):
    behavior = Behavior("Probe", observation_size=1, discrete_branches=[2, 2])

    def write_discrete_action_mask(self, mask):
        for action in self.forbidden:
            mask.set_action_enabled(1, action, False)


class Floats(Sensor):
    def read(self, rows):
        return np.full(self.spec.shape, 0.5).tolist()


def vector(*values):
    return lambda: sensing(collect=lambda sensor: sensor.add(values), behavior=Behavior("Probe", observation_size=2))


@pytest.mark.parametrize(
    ("start", "message"),
    [
        (vector(1), r"Agent 0 .* VectorSensor_size2: it got shape \(1,\), and declares \(2,\)"),
        (vector(1, 2, 3), r"Agent 0 .* VectorSensor_size2: it got shape \(3,\)"),
        (vector(1, np.nan), r"Agent 0 .* nan at index \[1\] of the sensor VectorSensor_size2"),
        (lambda: sensing(collect=lambda sensor: sensor.add(1)), "observation_size"),
        (lambda: sensing(ImageSensor(lambda: np.zeros((84, 84, 3)))), "Agent 0 .* CameraSensor: it got float64"),
        (lambda: sensing(b := BufferSensor(2, 2), collect=lambda _: b.append([1])), "Agent 0 .* BufferSensor"),
        (lambda: sensing(RaySensor(lambda: View((np.nan, 0), []), [])), "Agent 0 .* RayPerceptionSensor.* not finite"),
        (lambda: sensing(RaySensor(lambda: View((0, 1, 2), []), [])), r"Agent 0 .* shape \(3,\), and needs x and y"),
        (lambda: sensing(RaySensor(lambda: View((0, 0), [Boxes("a", [(1, 1)], 2)]), [])), "Agent 0 .* needs x and y"),
        (lambda: GridSensor(View, "wall"), r"list of tags, such as \['wall'\]"),
        (lambda: sensing(Floats("Own", (1, 2, 2), compressed=True)), "Agent 0 .* Own: it got float64.* uint8"),
        (lambda: sensing(VectorSensor(1), VectorSensor(1)), "name of its own"),
        (lambda: StackingSensor(BufferSensor(2, 2), 2), "Cannot stack"),
        (lambda: Trainer(adding(Masking(forbidden=[0, 1]))), "Agent 0 .* every action of branch 1"),
        (lambda: Trainer(adding(Masking(forbidden=[2]))), "Agent 0 .* action 2 of branch 1"),
    ],
)
def test_bad_observations_and_masks_name_the_agent_and_the_cause(start, message):
    with pytest.raises(SceneError, match=message):
        start()
