"""A scene in the driver's own process, as an `Environment`. There is no thread and nothing is serialised."""

import time

from drillyard.errors import SceneError
from drillyard.sdk.academy import Academy, Scene
from drillyard.specs import BehaviorSpec
from drillyard.steps import Exchange, Reply


class SceneEnvironment:
    """`receive` runs the scene up to its next exchange, so an exception in one of its hooks comes out there."""

    def __init__(self, scene: Scene, *, seed: int = 0, num_areas: int = 1, timeout_wait: float = 60) -> None:
        self.academy = Academy(scene, seed=seed, num_areas=num_areas, connected=True)
        self.specs: dict[str, BehaviorSpec] = {}
        self._timeout = timeout_wait
        self._reply: Reply | None = None

    def send(self, reply: Reply) -> None:
        self._reply = reply

    def receive(self) -> Exchange:
        academy, reply, self._reply = self.academy, self._reply, None
        if reply is None:
            raise SceneError("The scene is waiting for a reply. Call send before each receive.")
        if academy.initialized:
            academy.finish_step(reply)
        else:  # As in Unity, the first parameters are there before the scene is, and its first step resets it.
            academy.side_channels.process_side_channel_message(reply.side_channel)
        deadline = time.monotonic() + self._timeout
        while not (steps := academy.begin_step()):
            academy.finish_step(Reply())
            if not (academy.agents or academy.before_step or academy.after_step or academy._held):
                raise SceneError("The scene has no enabled agent. Pass each of them to academy.add.")
            if time.monotonic() > deadline:
                raise SceneError(
                    f"No agent asked the trainer for a decision within {self._timeout:g} s. One needs the default "
                    "behavior type, and either a requester or a call to request_decision."
                )
        for key in steps:
            self.specs[key] = academy.specs[key]
        return Exchange(steps, academy.side_channels.generate_side_channel_messages())

    def close(self) -> None:
        self.academy.close()
