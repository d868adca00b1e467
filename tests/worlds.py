"""Random worlds whose agents spawn, die and decide at their own times, and a slow, obvious reading of them."""

from dataclasses import dataclass, field

import numpy as np

from drillyard.steps import Steps


@dataclass(eq=False)
class Report:
    """`tag` is unique, and serves as the observation and the action, so that any wrong link shows."""

    tag: int
    time: int
    agent: int
    group: int
    reward: float
    group_reward: float
    ended: bool
    interrupted: bool
    first: bool = False
    mates: list = field(default_factory=list)
    mates_reward: float = 0.0


def exchanges(seed, count=60, spoil=0.0):
    """Yields lists of reports in wire order, with the awkward orders that Unity sends among them."""
    rng, tags = np.random.default_rng(seed), iter(range(1, 10**9))
    period = {agent: rng.integers(1, 4) for agent in range(rng.integers(1, 9))}
    group = {agent: rng.integers(0, 3) for agent in period}
    for time in range(count):
        if rng.random() < 0.2:
            agent = max(group) + 1
            period[agent], group[agent] = rng.integers(1, 4), rng.integers(0, 3)
        wiped, pending = rng.integers(1, 3) if rng.random() < 0.1 else None, []
        for agent in list(period):
            kinds = "D" * int(time % period[agent] == 0)
            if group[agent] == wiped or rng.random() < 0.1:
                kinds = rng.choice(["T", "TD", "TD", "TD", "DT", "TT", "TDT"])
                if kinds == "T" and rng.random() < 0.5:
                    del period[agent]
            pending.append([(agent, kind == "T") for kind in kinds])
        reports = []
        while pending := [queue for queue in pending if queue]:
            agent, ended = pending[rng.integers(len(pending))].pop(0)
            reward = np.nan if rng.random() < spoil else rng.integers(-4, 5) / 4
            cut = ended and rng.random() < 0.3
            reports.append(Report(next(tags), time, agent, group[agent], reward, rng.integers(0, 3) / 2, ended, cut))
        if reports:
            yield reports


def as_steps(reports):
    def column(name, dtype):
        return np.array([getattr(report, name) for report in reports], dtype)

    obs, ended = column("tag", np.float32)[:, None], column("ended", bool)
    steps = Steps(
        column("agent", np.int64), (obs,), column("reward", np.float32), ended, column("interrupted", bool),
        np.ones((len(reports), 0), bool), column("group", np.int64), column("group_reward", np.float32),
    )  # fmt: skip
    return steps, {"sent": -obs[~ended]}


class SlowRecorder:
    """One list of reports for each agent."""

    def __init__(self, horizon):
        self.horizon, self.open, self.totals, self.spoiled = horizon, {}, {}, set()
        self.segments, self.episodes = [], []

    def record(self, reports):
        before = {agent: segment[-1] for agent, segment in self.open.items()}
        counted = [report for report in reports if self._take(report)]
        now = {agent: segment[-1] for agent, segment in self.open.items()}
        for report in counted:
            endings = [other for other in counted if other.ended]
            seen = [*endings, *(r for r in now.values() if not (r.first and r.time == report.time))]
            others = seen if report.ended else now.values()
            report.mates = [o for o in others if o.agent != report.agent and o.group == report.group != 0]
            for waiting in before.values():
                if waiting.agent != report.agent and waiting.group == report.group != 0 and not report.first:
                    waiting.mates_reward += np.nan_to_num(report.reward)

    def _take(self, report):
        agent = report.agent
        if agent not in self.open:
            if report.ended:
                return False
            report.first, self.open[agent], self.totals[agent] = True, [report], np.zeros(3)
            self.spoiled.discard(agent)
        else:
            self.open[agent].append(report)
            self.totals[agent] += report.reward, report.group_reward, 1
        if np.isnan(report.reward):
            self.spoiled.add(agent)
        if report.ended or len(self.open[agent]) > self.horizon:
            if agent not in self.spoiled:
                self.segments.append(self.open[agent])
                self.episodes += [self.totals[agent].tolist()] * report.ended
            self.open[agent] = [report]
        if report.ended:
            del self.open[agent]
        return True
