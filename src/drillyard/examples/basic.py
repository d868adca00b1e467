"""Basic: walk along a line to the small goal nearby, or to the large one further off."""

from drillyard.sdk import Academy, Actions, Agent, Behavior, Canvas, VectorSensor

LENGTH, START = 20, 10
GOALS = {7: 0.1, 17: 1.0}  # position: reward
MOVES = (0, -1, 1)  # stay, left, right


class Walker(Agent):
    behavior = Behavior("Basic", observation_size=LENGTH, discrete_branches=[len(MOVES)])

    def on_episode_begin(self) -> None:
        self.position = START

    def collect_observations(self, sensor: VectorSensor) -> None:
        sensor.add_one_hot(self.position, LENGTH)

    def on_action_received(self, actions: Actions) -> None:
        self.position += MOVES[actions.discrete[0]]
        self.add_reward(-0.01)
        if self.position in GOALS:
            self.add_reward(GOALS[self.position])
            self.end_episode()

    def heuristic(self, actions: Actions) -> None:
        actions.discrete[0] = 2

    def draw(self, canvas: Canvas) -> None:
        canvas.view(-1, -3, LENGTH, 3)
        for position in range(LENGTH):
            canvas.box((position, -0.7), (0.9, 0.3), "slategray")
        for position, reward in GOALS.items():
            canvas.circle((position, 0), 0.2 + 0.3 * reward, "mediumseagreen")
            canvas.text((position, 1.2), f"+{reward:g}")
        canvas.box((self.position, 0), 0.9, "deepskyblue")


def build(academy: Academy) -> None:
    academy.step_seconds = 0.15
    for _ in range(academy.num_areas):
        academy.add(Walker())
