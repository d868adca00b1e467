"""DungeonEscape: the dragon has the key, and whoever slays it dies too. The whole party wins if one of them gets out.

Places are complex numbers: x + yj.
"""

from drillyard.sdk import Academy, Actions, Agent, AgentGroup, Behavior, BufferSensor, Canvas, VectorSensor

EDGE, REACH, PARTY, TIME_LIMIT = 4.0, 1.2, 3, 40
MOVES = (0, -1, 1, 1j, -1j)  # stay, left, right, up, down


class Dungeon:
    """One area. It owns the rules and the episode, since these belong to no one hero."""

    def __init__(self, academy: Academy) -> None:
        self.academy, self.party = academy, AgentGroup(academy)
        self.heroes = [academy.add(Hero(self)) for _ in range(PARTY)]
        academy.on_reset.append(self.restart)
        academy.after_step.append(self.referee)
        academy.on_draw.append(self.draw)

    def somewhere(self) -> complex:
        return complex(*self.academy.rng.uniform(-EDGE, EDGE, 2))

    def restart(self) -> None:
        self.key, self.door = self.somewhere(), complex(self.somewhere().real, EDGE)
        self.guarded, self.time = True, 0
        self.bearer: Hero | None = None
        for hero in self.heroes:
            hero.enable()
            self.party.add(hero)

    def referee(self) -> None:
        self.time += 1
        finder = next((hero for hero in self.heroes if hero.enabled and abs(hero.place - self.key) < REACH), None)
        if self.bearer:
            self.key = self.bearer.place
        elif finder and self.guarded:
            self.guarded = False
            finder.disable()
        elif finder:
            self.bearer = finder
        if self.bearer and abs(self.key - self.door) < REACH:
            self.party.add_reward(1)
            self.party.end_episode()
            self.restart()
        elif self.time == TIME_LIMIT:
            self.party.interrupt_episode()
            self.restart()

    def draw(self, canvas: Canvas) -> None:
        canvas.view(-5.2, -5.2, 5.2, 5.2)
        canvas.box((0, 0), 2 * EDGE + 1, "#39445a")
        canvas.box(xy(self.door + 0.5j), (1.6, 0.4), "mediumseagreen")
        for hero in self.heroes:
            canvas.circle(xy(hero.place), 0.4 if hero.enabled else 0.2, "deepskyblue" if hero.enabled else "gray")
        if self.guarded:
            canvas.circle(xy(self.key), 0.8, "tomato")
        canvas.box(xy(self.key), 0.35, "gold")


class Hero(Agent):
    behavior = Behavior("DungeonEscape", observation_size=4, discrete_branches=[len(MOVES)])

    def __init__(self, dungeon: Dungeon) -> None:
        self.dungeon = dungeon

    def initialize(self) -> None:
        self.mates = BufferSensor(PARTY - 1, 4)
        self.sensors = [self.mates]

    def on_episode_begin(self) -> None:
        self.place = self.dungeon.somewhere()

    def way(self) -> complex:
        return (self.dungeon.door if self is self.dungeon.bearer else self.dungeon.key) - self.place

    def collect_observations(self, sensor: VectorSensor) -> None:
        sensor.add(*xy(self.way() / 2), self.dungeon.guarded, self is self.dungeon.bearer)
        for mate in self.dungeon.heroes:
            if mate.enabled and mate is not self:
                self.mates.append([*xy((mate.place - self.place) / EDGE), mate is self.dungeon.bearer, 1])

    def on_action_received(self, actions: Actions) -> None:
        self.place = complex(*(min(max(part, -EDGE), EDGE) for part in xy(self.place + MOVES[actions.discrete[0]])))

    def heuristic(self, actions: Actions) -> None:
        actions.discrete[0] = min(range(len(MOVES)), key=lambda action: abs(self.way() - MOVES[action]))


def xy(place: complex) -> tuple[float, float]:
    return place.real, place.imag


def build(academy: Academy) -> None:
    academy.step_seconds = 0.25
    for _ in range(academy.num_areas):
        Dungeon(academy)
