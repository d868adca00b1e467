"""How many players suit this machine, and where their messages are decoded."""

import logging
import time
from collections.abc import Callable
from contextlib import closing

import psutil

from drillyard.envs.pool import Pool
from drillyard.errors import PlayerError

logger = logging.getLogger(__name__)

MOST_PLAYERS = 64
LEAST_GAIN = 1.25  # Doubling the players must bring this much, since learning needs some of the processor too.
TRIAL_SECONDS = 1.0
WORKERS_FROM_CORES, WORKERS_FROM_PLAYERS = 8, 4


def cores() -> int:
    """The logical processors that this process may use."""
    process = psutil.Process()
    return len(process.cpu_affinity() or ()) if hasattr(process, "cpu_affinity") else psutil.cpu_count() or 1


def decodes_in_workers(choice: str, players: int) -> bool:
    """A worker takes work off the trainer's thread but adds to the total, so it pays only with cores to spare."""
    return choice == "workers" or (
        choice == "auto" and players >= WORKERS_FROM_PLAYERS and cores() >= WORKERS_FROM_CORES
    )


def trial(pool: Pool, seconds: float = TRIAL_SECONDS) -> tuple[float, int]:
    """Plays with blank actions. Returns the decisions a second, and the bytes of memory that the players take."""
    with closing(pool):
        pool.start(lambda player: None)
        _play(pool, 0)  # The players boot.
        return _play(pool, seconds), sum(map(_memory, psutil.Process().children(recursive=True)))


def _play(pool: Pool, seconds: float) -> float:
    """Goes on past the time until every player has answered, or a slow game would seem to gain nothing from more."""
    silent, decisions, started = set(range(len(pool.players))), 0, time.perf_counter()
    while silent or time.perf_counter() < started + seconds:
        for player, exchange in pool.receive():
            specs, counts = player.environment.specs, {key: len(own.deciding()) for key, own in exchange.steps.items()}
            player.send({key: specs[key].action_spec.empty_action(count) for key, count in counts.items() if count})
            decisions += sum(counts.values())
            silent.discard(player.worker)
    return decisions / (time.perf_counter() - started)


def _memory(process: psutil.Process) -> int:
    try:
        return int(process.memory_info().rss)
    except psutil.Error:
        return 0


def best_count(measure: Callable[[int], tuple[float, int]]) -> int:
    """Doubles the players for as long as that pays, and while they would fit into half of the free memory."""
    count, (rate, memory) = 1, measure(1)
    findings = [f"{rate:,.0f} decisions/s with 1"]
    while count < MOST_PLAYERS:
        if 4 * memory > psutil.virtual_memory().available:
            findings.append("no memory for more")
            break
        try:
            doubled, memory = measure(2 * count)
        except PlayerError as error:  # A game may allow one instance only, or fill the graphics card's memory.
            logger.warning("%s", error)
            findings.append(f"{2 * count} failed")
            break
        findings.append(f"{doubled:,.0f} with {2 * count}")
        if doubled <= LEAST_GAIN * rate:
            break
        count, rate = 2 * count, doubled
    logger.info("Using --num-envs %d: %s.", count, ", ".join(findings))
    return count
