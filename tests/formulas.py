"""The networks and losses as ML-Agents defines them, one row at a time in plain NumPy.

Weights `w` are a learner's `state_dict` as arrays. Nothing here calls drillyard.
"""

import math
from dataclasses import dataclass

import numpy as np


@dataclass
class Step:
    obs: np.ndarray
    allowed: np.ndarray
    continuous: np.ndarray  # on the learner's scale
    sent: np.ndarray
    discrete: np.ndarray
    reward: float = 0.0
    group_reward: float = 0.0
    next_obs: np.ndarray | None = None
    ended: bool = False
    done: bool = False  # ended, and not by a time limit


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def swish(x):
    return x * sigmoid(x)


def layer_norm(x):
    return (x - x.mean()) / math.sqrt(x.var() + 1e-5)


def linear(w, name, *inputs):
    return w[f"{name}.weight"] @ np.concatenate(inputs) + w[f"{name}.bias"]


def layers(w, name, *inputs):
    x, index = np.concatenate(inputs), 0
    while f"{name}.layers.{index}.weight" in w:
        x, index = swish(linear(w, f"{name}.layers.{index}", x)), index + 2
    return x


def lstm(w, name, x, state):
    """Returns the next state: hidden, then cell."""
    hidden, cell = np.split(state, 2)
    gates = w[f"{name}.lstm.weight_ih_l0"] @ x + w[f"{name}.lstm.bias_ih_l0"]
    i, f, g, o = np.split(gates + w[f"{name}.lstm.weight_hh_l0"] @ hidden + w[f"{name}.lstm.bias_hh_l0"], 4)
    cell = sigmoid(f) * cell + sigmoid(i) * np.tanh(g)
    return np.concatenate([sigmoid(o) * np.tanh(cell), cell])


def attention(w, name, members):
    members, results = [layer_norm(member) for member in members], []
    width = len(members[0])
    parts = [linear(w, f"{name}.query_key_value", member).reshape(3, 4, -1) for member in members]
    for member, (query, _, _) in zip(members, parts, strict=True):
        heads = []
        for head in range(4):
            scores = np.exp([query[head] @ key[head] / math.sqrt(width) for _, key, _ in parts])
            heads.append(sum(score * value[head] for score, (_, _, value) in zip(scores, parts, strict=True)))
            heads[-1] /= scores.sum()
        results.append(layer_norm(linear(w, f"{name}.out", *heads) + member))
    return np.mean(results, 0)


def branches(values, sizes):
    return np.split(values, np.cumsum(sizes)[:-1], -1) if sizes else []


def one_hot(step, sizes):
    return np.concatenate([[], *(np.eye(size)[choice] for size, choice in zip(sizes, step.discrete, strict=True))])


def softmax(logits):
    return np.exp(logits - logits.max()) / np.exp(logits - logits.max()).sum()


def entropy(chances):
    return -sum(p * math.log(p) for p in chances if p > 0)


def log_density(x, mean, deviation):
    return -((x - mean) ** 2) / (2 * deviation**2) - np.log(deviation * math.sqrt(2 * math.pi))


def policy(w, obs, allowed, sizes):
    """Returns the means, the deviations, and each branch's chances."""
    features, mean, deviation = layers(w, "actor.body", obs), np.zeros(0), np.zeros(0)
    if "actor.mean.weight" in w:
        free = w.get("actor.log_std")
        mean = linear(w, "actor.mean", features)
        deviation = np.exp(linear(w, "actor.log_std", features).clip(-20, 2) if free is None else free[0])
    logits = np.where(allowed, linear(w, "actor.logits", features), -1e8) if sizes else None
    return mean, deviation, [softmax(branch) for branch in branches(logits, sizes)]


def value(w, name, obs, *action):
    return linear(w, f"{name}.head", layers(w, f"{name}.body", obs, *action))


def group_value(w, observing, acting, most_agents):
    """MA-POCA's critic, given the observations of some agents, and the observations and actions of others."""
    members = [swish(linear(w, "critic.observing", obs)) for obs in observing]
    members += [swish(linear(w, "critic.acting", *both)) for both in acting]
    features = layers(w, "critic", attention(w, "critic.attention", members))
    return linear(w, "critic.head", features, [2 * len(members) / most_agents - 1])


def policy_loss_and_entropy(w, acted, steps, advantages, sizes, epsilon):
    """`acted` are the weights that chose the actions."""
    advantages = (advantages - np.mean(advantages)) / (np.std(advantages) + 1e-10)
    objectives, entropies = [], []
    for step, advantage in zip(steps, advantages, strict=True):
        (mean, deviation, chances), old = (policy(each, step.obs, step.allowed, sizes) for each in (w, acted))
        ratios = [*np.exp(log_density(step.continuous, mean, deviation) - log_density(step.continuous, *old[:2]))]
        ratios += [now[choice] / then[choice] for now, then, choice in zip(chances, old[2], step.discrete, strict=True)]
        objectives += [min(r * advantage, min(max(r, 1 - epsilon), 1 + epsilon) * advantage) for r in ratios]
        spread = np.mean(0.5 * np.log(2 * math.pi * math.e * deviation**2)) if len(mean) else 0
        entropies.append(spread + sum(map(entropy, chances)))
    return -np.mean(objectives), np.mean(entropies)


def sac_losses(w, held, steps, sizes, gamma, noise):
    """`held` are the weights through which no gradient flows. There is one reward signal."""
    terms = {name: [] for name in ("q1", "q2", "value", "actor", "coefficients")}
    alpha = np.exp(held["log_alpha"])

    def expected_q(name, step, action, chances):
        q = value(held, name, step.obs, action)
        return [p @ part for p, part in zip(chances, branches(q, sizes), strict=True)] if sizes else [q[0]]

    def fresh(weights, step):
        mean, deviation, chances = policy(weights, step.obs, step.allowed, sizes)
        sample = mean + deviation * noise
        log_pi = (log_density(sample, mean, deviation) - np.log(1 - np.tanh(sample) ** 2)).sum()
        return np.tanh(sample), log_pi, chances, np.array([entropy(branch) for branch in chances])

    for step in steps:
        backup = step.reward + step.group_reward + gamma * (1 - step.done) * value(held, "target", step.next_obs)[0]
        for name in "q1", "q2":
            q = value(w, name, step.obs, step.sent)
            taken = q @ one_hot(step, sizes) / len(sizes) if sizes else q[0]
            terms[name].append(0.5 * (taken - backup) ** 2)

        action, log_pi, chances, entropies = fresh(held, step)
        soft = min(np.mean(expected_q(name, step, action, chances)) for name in ("q1", "q2")) - alpha[0] * log_pi
        soft += np.mean(alpha[1:] * entropies) if sizes else 0
        terms["value"].append(0.5 * (value(w, "value", step.obs)[0] - soft) ** 2)
        coefficients = -w["log_alpha"][0] * (log_pi - len(action))
        coefficients += np.mean(-w["log_alpha"][1:] * (0.2 * np.log(sizes) - entropies)) if sizes else 0
        terms["coefficients"].append(coefficients)

        action, log_pi, chances, entropies = fresh(w, step)
        q = sum(expected_q("q1", step, action, chances))
        continuous = alpha[0] * log_pi - q if len(action) else 0
        terms["actor"].append(continuous + (-(alpha[1:] @ entropies) - q if sizes else 0))
    return {name: np.mean(values) for name, values in terms.items()}


def cloning_loss(w, steps, sizes, to_game, noise):
    losses = []
    for step in steps:
        mean, deviation, chances = policy(w, step.obs, True, sizes)
        squared = np.mean((to_game(mean + deviation * noise) - step.sent) ** 2) if len(mean) else 0
        surprises = [-math.log(branch[choice]) for branch, choice in zip(chances, step.discrete, strict=True)]
        losses.append(squared + (np.mean(surprises) if sizes else 0))
    return np.mean(losses)


def rnd_error(w, step):
    return ((layers(w, "rewards.rnd.predictor", step.obs) - layers(w, "rewards.rnd.target", step.obs)) ** 2).sum()


def curiosity_errors(w, step, sizes):
    """Returns the forward model's error and the inverse model's."""

    def model(name, *inputs):
        return linear(w, f"rewards.curiosity.{name}.2", swish(linear(w, f"rewards.curiosity.{name}.0", *inputs)))

    before, after = (layers(w, "rewards.curiosity.body", obs) for obs in (step.obs, step.next_obs))
    forward = 0.5 * ((model("forward_model", before, step.continuous, one_hot(step, sizes)) - after) ** 2).sum()
    guess, logits = np.split(model("inverse_model", before, after), [len(step.continuous)])
    chances = [softmax(part)[choice] for part, choice in zip(branches(logits, sizes), step.discrete, strict=True)]
    return forward, ((guess - step.continuous) ** 2).sum() - np.log(chances).sum()


def discriminator(w, x, noise):
    """Returns D, and VAIL's mean code."""
    code = sample = layers(w, "rewards.gail.body", x)
    if "rewards.gail.code.weight" in w:
        code = linear(w, "rewards.gail.code", code)
        sample = code + w["rewards.gail.code_scale"] * noise
    return sigmoid(linear(w, "rewards.gail.head", sample)[0]), code


def gail_losses(w, ours, theirs, blend, noise):
    """Returns the confusion, the gradient penalty and the KL divergence, for pairs of discriminator inputs."""
    rows, scale = [], w.get("rewards.gail.code_scale", 1)
    for policy_input, expert_input in zip(ours, theirs, strict=True):
        (d_policy, m_policy), (d_expert, m_expert) = (discriminator(w, x, noise) for x in (policy_input, expert_input))
        between = blend * expert_input + (1 - blend) * policy_input
        slope = [
            (discriminator(w, between + nudge, noise)[0] - discriminator(w, between - nudge, noise)[0]) / 2e-4
            for nudge in 1e-4 * np.eye(len(between))
        ]
        divergence = -(1 + np.log(scale**2) - scale**2 - m_expert**2 / 2 - m_policy**2 / 2).sum()
        rows.append([-math.log(d_expert) - math.log(1 - d_policy), 10 * (np.linalg.norm(slope) - 1) ** 2, divergence])
    return np.mean(rows, 0)
