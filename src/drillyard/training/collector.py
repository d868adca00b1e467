"""One turn of the loop: receive, act once for each policy, send, and then record while the players simulate."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from drillyard.envs.pool import Player, Pool
from drillyard.errors import PlayerError, RunError
from drillyard.specs import BehaviorSpec
from drillyard.steps import Actions, Array, Steps
from drillyard.training.reporting.timers import Timers
from drillyard.training.screen import Screen, is_sound
from drillyard.training.side import Side

ID_BITS = 0xFFFFFFFF


class Route(NamedTuple):
    """Where one player's agents of one team go."""

    side: Side | None  # None for a behavior with nothing to learn
    screen: Screen
    slot: int  # The upper half of its agents' and groups' ids, which makes them unique within the run.


class Part(NamedTuple):
    """One player's share of a side's batch, and where its actions go."""

    steps: Steps
    reply: dict[str, Actions]
    key: str


def _globalised(steps: Steps, slot: int) -> Steps:
    if not slot:
        return steps
    group = (
        np.where(steps.group, steps.group & ID_BITS | slot << 32, 0) if np.count_nonzero(steps.group) else steps.group
    )
    return Steps(
        steps.agent & ID_BITS | slot << 32,
        steps.obs,
        steps.reward,
        steps.ended,
        steps.interrupted,
        steps.allowed,
        group,
        steps.group_reward,
    )


def _act(side: Side, parts: list[Part]) -> tuple[Steps, Mapping[str, Array]]:
    """Decides for all the parts in one pass, and puts the actions into their replies."""
    steps = Steps.join([part.steps for part in parts])
    decision = side.memories.act(side.policy, steps)
    if not is_sound(decision.actions.continuous):
        raise RunError(f"{side.name}: the policy's actions are not finite. Scale the observations down.")
    start = 0
    for part in parts:
        end = start + len(part.steps) - int(np.count_nonzero(part.steps.ended))
        if end > start:
            part.reply[part.key] = decision.actions[start:end] if len(parts) > 1 else decision.actions
        start = end
    return steps, decision.notes


class Collector:
    def __init__(
        self, pool: Pool, meet: Callable[[str, BehaviorSpec, Steps, Player], Side | None], timers: Timers
    ) -> None:
        """`meet` is called once for each `Name?team=N`, with the first steps in which an agent of it decides."""
        self.pool, self.meet, self.timers = pool, meet, timers
        self.known: dict[str, tuple[Side | None, Screen]] = {}
        self.slots = 0
        self.routes: dict[tuple[int, str], Route] = {}

    def _route(self, player: Player, key: str, steps: Steps) -> Route:
        spec = player.environment.specs[key]
        if key not in self.known:
            seen = tuple(sensor if is_sound(sensor) else np.zeros_like(sensor) for sensor in steps.obs)
            self.known[key] = self.meet(key, spec, replace(steps, obs=seen), player), Screen(key, spec)
        side, screen = self.known[key]
        if spec != screen.spec:
            raise PlayerError(
                f"{key} has other sensors or actions in player {player.worker} than it had at first. "
                "Start a new run for the changed game."
            )
        self.slots += 1
        route = self.routes[player.worker, key] = Route(side, screen, self.slots - 1)
        return route

    def _abandon(self, player: Player) -> None:
        """Drops the unfinished segments and the memories of a player that was reset or restarted."""
        for key in [key for worker, key in self.routes if worker == player.worker]:
            route = self.routes.pop((player.worker, key))
            if route.side:
                route.side.abandon(route.slot)

    def turn(self) -> list[Player]:
        """Serves the players whose turn it is, and returns them."""
        arrivals = self.pool.receive()
        self.timers.lap("game")
        replies: list[dict[str, Actions]] = []
        parts: dict[Side, list[Part]] = {}
        for player, exchange in arrivals:
            if player.fresh:
                self._abandon(player)
            reply: dict[str, Actions] = {}
            replies.append(reply)
            for key, steps in exchange.steps.items():
                route = self.routes.get((player.worker, key))
                if route is None and steps.ended.all():
                    continue  # Endings before any decision teach nothing, and some behaviors never decide.
                route = route or self._route(player, key, steps)
                if route.side:
                    parts.setdefault(route.side, []).append(
                        Part(_globalised(route.screen(steps), route.slot), reply, key)
                    )
                else:
                    reply[key] = route.screen.spec.action_spec.empty_action(len(steps.deciding()))

        decided = [(side, *_act(side, own)) for side, own in parts.items()]
        for (player, _), reply in zip(arrivals, replies, strict=True):
            player.send(reply)
        for side, steps, notes in decided:
            if side.learning:
                side.keep(steps, notes)
            else:
                side.ghost_steps += len(steps) - int(np.count_nonzero(steps.ended))
        self.timers.lap("acting")
        return [player for player, _ in arrivals]
