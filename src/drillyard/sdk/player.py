"""Plays a scene for a trainer over gRPC, as a Unity build does. The trainer may be drillyard or mlagents-learn."""

import contextlib
import logging
from collections.abc import Callable

import grpc

from drillyard.errors import PlayerError
from drillyard.sdk.academy import Scene
from drillyard.sdk.brain import as_steps
from drillyard.sdk.environment import SceneEnvironment
from drillyard.steps import Steps
from drillyard.wire import messages

logger = logging.getLogger(__name__)

_OPTIONS = (
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", -1),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 250),
)


def serve(scene: Scene, port: int = messages.EDITOR_PORT, *, wait: float = 30) -> bool:
    """Plays until the trainer on this machine's `port` is done. Returns False if none answers in `wait` seconds."""
    with grpc.insecure_channel(f"localhost:{port}", _OPTIONS) as channel:
        call = channel.unary_unary(messages.METHOD)
        try:
            greeting = call(messages.encode_player_hello(), timeout=wait, wait_for_ready=True)
        except grpc.RpcError:
            return False
        if (hello := messages.decode_trainer_hello(greeting)) is None:
            raise PlayerError(f"The trainer on port {port} turned this player away. Does it have one already?")
        logger.info("Connected to the trainer on port %d.", port)
        with contextlib.closing(SceneEnvironment(scene, seed=hello.seed, num_areas=hello.num_areas)) as environment:
            try:
                _play(environment, call)
            except grpc.RpcError as error:
                raise PlayerError(f"Lost the trainer on port {port}: {error.details()}") from None
            except BaseException:
                with contextlib.suppress(grpc.RpcError):  # Told that we have quit, the trainer need not time out.
                    call(messages.CLOSE, timeout=2)
                raise
            finally:
                timers = environment.academy.timers.items()
                logger.info("Time in the scene: %s.", ", ".join(f"{name} {seconds:.1f} s" for name, seconds in timers))
    return True


def _play(environment: SceneEnvironment, call: Callable[[bytes], bytes]) -> None:
    academy, encoder, message = environment.academy, messages.ExchangeEncoder(), messages.READY
    silent: dict[str, Steps] = {}  # Unity lists every behavior in every message, even with no records.
    while reply := messages.decode_reply(call(message), environment.specs):
        environment.send(reply)
        exchange = environment.receive()
        for brain in academy._brains.values():
            if brain.remote and brain.key not in silent:
                silent[brain.key] = as_steps([], brain.spec)
        exchange.steps = {**silent, **exchange.steps}
        message = encoder.encode(exchange, academy.specs)
