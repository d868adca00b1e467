"""Episodes' returns in a scene that plays alone."""

from collections import defaultdict

from drillyard.sdk.academy import Academy
from drillyard.steps import Actions, Steps


class Scores:
    """Listens to an Academy's records. A return includes group rewards, and leaves out an episode's first record."""

    def __init__(self, academy: Academy) -> None:
        self.finished: defaultdict[str, list[tuple[int, float]]] = defaultdict(list)  # id and return, by behavior
        self._running: dict[int, float] = {}
        academy.on_records.append(self._count)

    def _count(self, key: str, steps: Steps, actions: Actions) -> None:
        rewards = (steps.reward + steps.group_reward).tolist()
        for agent, reward, ended in zip(steps.agent.tolist(), rewards, steps.ended.tolist(), strict=True):
            if agent in self._running:
                self._running[agent] += reward
                if ended:
                    self.finished[key].append((agent, self._running.pop(agent)))
            elif not ended:
                self._running[agent] = 0.0

    def __str__(self) -> str:
        lines = [
            f"{key}: mean return {sum(total for _, total in episodes) / len(episodes):.3f}, episodes {len(episodes)}"
            for key, episodes in self.finished.items()
        ]
        return "\n".join(lines) or "No episode finished."
