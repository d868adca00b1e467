"""Transitions as a player sent them and as each adapter shows them, worked out one agent at a time."""

from collections import Counter

import numpy as np

from drillyard.specs import ActionSpec, BehaviorSpec, ObservationSpec
from drillyard.steps import Exchange, Steps


def sensors_of(obs):
    parts = [obs[f"obs_{index}"] for index in range(len(obs))] if isinstance(obs, dict) else obs
    return b"".join(part.tobytes() for part in parts) if isinstance(parts, list) else parts.tobytes()


def flat(action):
    parts = [action["continuous"], action["discrete"]] if isinstance(action, dict) else [action]
    return tuple(float(value) for part in parts for value in np.ravel(part))


def row_of(batch, row):
    return {key: part[row] for key, part in batch.items()} if isinstance(batch, dict) else batch[row]


class Ledger:
    """Collects transitions: (agent id, observation, action, reward, next observation, terminated, truncated)."""

    def __init__(self):
        self.transitions, self.open, self.running, self.returns = Counter(), {}, Counter(), []

    def act(self, who, agent, obs, action):
        assert who not in self.open
        self.open[who] = int(agent), sensors_of(obs), flat(action)

    def outcome(self, who, reward, obs, terminated=False, truncated=False):
        self.transitions[*self.open.pop(who), float(reward), sensors_of(obs), bool(terminated), bool(truncated)] += 1
        self.running[who] += float(reward)
        if terminated or truncated:
            self.returns.append(self.running.pop(who))

    def without_ids(self):
        return Counter(transition[1:] for transition in self.transitions.elements())


class Tap:
    """An environment that notes the transitions which pass through it."""

    def __init__(self, environment, ledger=None):
        self.environment, self.ledger, self.steps, self.exchanges = environment, ledger or Ledger(), {}, 0

    @property
    def specs(self):
        return self.environment.specs

    def send(self, reply):
        if reply.reset:
            self.ledger.open = {who: step for who, step in self.ledger.open.items() if who[0] is not self}
        for key, steps in ({} if reply.reset else self.steps).items():
            rows = np.flatnonzero(~steps.ended)
            assert len(reply.actions.get(key, ())) == len(rows)
            for place, row in enumerate(rows):
                chosen = reply.actions[key]
                if steps.agent[row] not in steps.agent[row + 1 :]:
                    action = {"continuous": chosen.continuous[place], "discrete": chosen.discrete[place]}
                    self.ledger.act(
                        (self, key, steps.agent[row]), steps.agent[row], [o[row] for o in steps.obs], action
                    )
        self.environment.send(reply)

    def receive(self):
        exchange = self.environment.receive()
        self.steps, self.exchanges = exchange.steps, self.exchanges + 1
        for key, steps in self.steps.items():
            carried = Counter()
            for row, agent in enumerate(steps.agent):
                carried[agent] += steps.reward[row] + steps.group_reward[row]
                overtaken = not steps.ended[row] and agent in steps.agent[row + 1 :]
                if (self, key, agent) in self.ledger.open and not overtaken:
                    ended, cut, obs = steps.ended[row], steps.interrupted[row], [o[row] for o in steps.obs]
                    self.ledger.outcome((self, key, agent), carried[agent], obs, ended and not cut, ended and cut)
        return exchange

    def close(self):
        self.environment.close()


class Chaos:
    """Up to `most` agents that decide, end, die and spawn at random, in every order that Unity can report."""

    def __init__(self, seed, most=6):
        self.rng, self.ids, self.reply = np.random.default_rng(seed), list(range(most)), None
        sensors = ObservationSpec((2,)), ObservationSpec((1, 2, 2), compressed=True)
        self.specs = {"Chaos?team=0": BehaviorSpec(sensors, ActionSpec(1, (2, 3)))}

    def send(self, reply):
        self.reply = reply

    def receive(self):
        rng, rows = self.rng, []
        while not rows:
            for place, agent in enumerate(self.ids):
                story = rng.choice(["", "D", "T", "TD", "DT", "TT", "TDT", "DTD"], p=[0.3, 0.4] + [0.05] * 6)
                rows += zip(np.sort(rng.random(len(story))), [agent] * len(story), story, strict=True)
                if story.endswith("T") and rng.random() < 0.5:
                    self.ids[place] = max(self.ids) + 1
        _, agent, kind = map(np.array, zip(*sorted(rows), strict=True))
        n, ended = len(rows), kind == "T"
        obs = rng.random((n, 2), np.float32), rng.integers(0, 256, (n, 1, 2, 2), np.uint8)
        reward, shared = rng.integers(-8, 8, (2, n)).astype(np.float32)
        allowed = (rng.random((n, 5)) < 0.6) | np.array([0, 1, 0, 0, 1], bool)
        steps = Steps(agent, obs, reward, ended, ended & (rng.random(n) < 0.5), allowed, agent % 2, shared)
        return Exchange({"Chaos?team=0": steps})

    def close(self):
        pass


def random_actions(spec, allowed, rng):
    """A batch of the Gymnasium action space that respects the masks."""
    continuous = rng.uniform(-1, 1, (len(allowed), spec.continuous_size)).astype(np.float32)
    if not spec.discrete_branches:
        return continuous
    scores = np.split(rng.random(allowed.shape) + allowed, np.cumsum(spec.discrete_branches)[:-1], axis=1)
    discrete = np.stack([branch.argmax(1) for branch in scores], 1)
    discrete = discrete[:, 0] if spec.discrete_size == 1 else discrete
    return {"continuous": continuous, "discrete": discrete} if spec.continuous_size else discrete


def note_rows(ledger, slots, step):
    obs, reward, terminated, truncated, info = step
    for row, slot in enumerate(slots):
        if terminated[row] or truncated[row]:
            assert info["_final_obs"][row]
            ledger.outcome(slot, reward[row], info["final_obs"][row], terminated[row], truncated[row])
        elif info["active"][row] and not info["first"][row]:
            ledger.outcome(slot, reward[row], row_of(obs, row))
        else:
            assert reward[row] == 0


def choose_rows(ledger, slots, step, spec, rng):
    obs, *_, info = step
    actions = random_actions(spec, info.get("action_mask", np.ones((len(slots), 0))), rng)
    for row in np.flatnonzero(info["active"]):
        ledger.act(slots[row], info["agent_id"][row], row_of(obs, row), row_of(actions, row))
    return actions


def through_vector(env, steps):
    ledger, rng, slots, step = Ledger(), np.random.default_rng(0), range(env.num_envs), env.reset()
    for _ in range(steps):
        step = env.step(choose_rows(ledger, slots, step, env.behavior_spec.action_spec, rng))
        assert step[0] in env.observation_space
        note_rows(ledger, slots, step)
    return ledger


def through_send_and_recv(env, steps):
    ledger, rng = Ledger(), np.random.default_rng(0)
    env.async_reset()
    for _ in range(steps):
        step = env.recv()
        slots = step[-1]["env_id"]
        note_rows(ledger, slots, step)
        actions = choose_rows(ledger, slots, step, env.behavior_spec.action_spec, rng)
        for part in np.array_split(rng.permutation(len(slots)), 2):
            env.send(row_of(actions, part), slots[part])
    return ledger


def through_sb3(env, steps):
    ledger, rng, obs, infos = Ledger(), np.random.default_rng(0), env.reset(), env.reset_infos
    for _ in range(steps):
        actions = random_actions(env.behavior_spec.action_spec, np.stack(env.env_method("action_masks")), rng)
        for slot, info in enumerate(infos):
            if info.get("active", True):
                ledger.act(slot, 0, row_of(obs, slot), actions[slot])
        obs, reward, done, infos = env.step(actions)
        for slot, info in enumerate(infos):
            if done[slot]:
                cut = info["TimeLimit.truncated"]
                ledger.outcome(slot, reward[slot], info["terminal_observation"], not cut, cut)
            elif info.get("active", True) and not info.get("first"):
                ledger.outcome(slot, reward[slot], row_of(obs, slot))
    return ledger


def sample(env, name, info):
    mask = {"mask": info["action_mask"]} if "action_mask" in info else {}
    return env.action_space(name).sample(**mask)


def seed_spaces(env):
    for name in env.agents:
        env.action_space(name).seed(0)


def through_parallel(env, steps):
    ledger = Ledger()
    for count in range(steps):
        if not count or not env.agents:
            obs, infos = env.reset()
        if not count:
            seed_spaces(env)
        actions = {name: sample(env, name, infos[name]) for name in env.agents if infos[name].get("active", True)}
        for name, action in actions.items():
            ledger.act(name, infos[name]["agent_id"], obs[name], action)
        obs, rewards, terminated, truncated, infos = env.step(actions)
        for name in obs:
            if terminated[name] or truncated[name] or (infos[name].get("active", True) and name in ledger.open):
                ledger.outcome(name, rewards[name], obs[name], terminated[name], truncated[name])
            else:
                assert rewards[name] == 0
    return ledger


def through_aec(env, tap, exchanges):
    """Stops once every agent in the last exchange has had its turn, but before the game hears from the last of them."""
    ledger = Ledger()
    env.reset()
    seed_spaces(env)
    while True:
        if not env.agents:
            env.reset()
        name = env.agent_selection
        obs, reward, terminated, truncated, info = env.last()
        if name in ledger.open:
            ledger.outcome(name, reward, obs, terminated, truncated)
        if tap.exchanges >= exchanges and ledger.transitions.total() >= tap.ledger.transitions.total():
            return ledger
        action = None if terminated or truncated else sample(env, name, info)
        if action is not None:
            ledger.act(name, info["agent_id"], obs, action)
        env.step(action)
