"""Each loss equals its formula on a small fixed batch, and each weight moves down that formula's slope."""

from dataclasses import replace

import formulas as f
import numpy as np
import pytest
import torch
from shapes import CONTINUOUS, DISCRETE, HYBRID, MEMORY, VECTOR, random_steps

from drillyard.config import load_settings
from drillyard.experience.transitions import outcomes
from drillyard.inference import Memories
from drillyard.learners.learner import Setup
from drillyard.specs import BehaviorSpec
from drillyard.training.reporting.stats import Stats
from drillyard.training.trainer import Trainer

ACTIONS = pytest.mark.parametrize("actions", [CONTINUOUS, DISCRETE, HYBRID], ids=["continuous", "discrete", "hybrid"])
NOISE, BLEND, GAMMA, LAMBD, BETA, EPSILON = 0.7, 0.3, 0.9, 0.8, 0.2, 0.1
SMALL = {"hidden_units": 4}
# One character per exchange: a decision, a true Ending, an Interruption, or nothing. There are 8 steps.
LIVES = ["dE..", "dddI", "ddE.", "ddI."]
GROUPED = [0, 1, 2]  # The last agent is in no group.
ROWS = 8


class Unrandom(np.random.Generator):
    """Draws constants, and each row in turn, so that a formula can know what a learner drew."""

    def standard_normal(self, size, dtype=np.float32):
        return np.full(size, NOISE, dtype)

    def random(self, size, dtype=np.float32):
        return np.full(size, BLEND, dtype)

    def integers(self, low, high=None, size=None):
        return 0 if size is None else np.resize(np.arange(low, high), size)

    def choice(self, among, size):
        return np.resize(among, size)


class Bench:
    """A trainer with scrambled weights, which has played `LIVES`. Each episode is a list of `Step`s."""

    def __init__(self, actions, hyperparameters=(), demos=None, network=(), seed=0, **behavior):
        behavior = {"trainer_type": "ppo", "reward_signals": {"extrinsic": {"gamma": GAMMA}}, **behavior}
        hyper = {"batch_size": ROWS, "buffer_size": 100, "learning_rate_schedule": "constant", "learning_rate": 1e-4}
        if behavior["trainer_type"] != "sac":
            hyper |= {"num_epoch": 1, "lambd": LAMBD, "beta": BETA, "epsilon": EPSILON}
        behavior |= {"hyperparameters": hyper | dict(hyperparameters), "network_settings": SMALL | dict(network)}
        settings = load_settings({"behaviors": {"Test": behavior}}).behavior("Test")
        self.spec, self.sizes, self.stats = BehaviorSpec((VECTOR,), actions), actions.discrete_branches, Stats()
        self.rng = np.random.default_rng(seed)
        setup = Setup(self.spec, settings, Unrandom(np.random.PCG64(0)), self.stats.add, {"demo": demos})
        self.trainer = Trainer("Test", setup, self.stats, (), inference=False)
        self.learner = self.trainer.learner
        self.acted = self.scramble(0.4)
        self.trainer.adopt_loaded_weights()

    def weights(self):
        return {key: tensor.double().numpy().copy() for key, tensor in self.learner.state_dict().items()}

    def scramble(self, deviation):
        for parameter in self.learner.parameters():
            scale = deviation * min(1, 4 / parameter.shape[-1] ** 0.5)
            parameter.data += torch.tensor(self.rng.normal(0, scale, parameter.shape), dtype=torch.float32)
        return self.weights()

    def play(self, lives=LIVES):
        self.episodes, memories = [[] for _ in lives], Memories(0)
        for marks in map(np.array, zip(*lives, strict=True)):
            steps = random_steps(self.spec, len(lives), self.rng, np.isin(marks, ["E", "I"]))
            steps = replace(steps, interrupted=marks == "I", group=np.isin(steps.agent, GROUPED) * 1)[marks != "."]
            decision = memories.act(self.trainer.policy, steps)
            self.trainer.recorder.record(steps, decision.notes)
            answers = zip(decision.notes["continuous"], decision.notes["sent"], decision.actions.discrete, strict=True)
            for row, agent in enumerate(steps.agent):
                if episode := self.episodes[agent]:
                    last = episode[-1]
                    last.reward, last.group_reward = float(steps.reward[row]), float(steps.group_reward[row])
                    last.next_obs, last.ended, last.done = steps.obs[0][row], steps.ended[row], marks[agent] == "E"
                if not steps.ended[row]:
                    episode.append(f.Step(steps.obs[0][row], steps.allowed[row], *next(answers)))
        self.steps = [step for episode in self.episodes for step in episode]
        self.trainer.recorder.link()
        self.chunk = self.trainer.recorder.take()
        return self

    def reported(self):
        self.learner.finish()
        return {tag: tally.value for tag, tally in self.stats.take().items()}

    def learn(self):
        self.learner.learn(self.chunk, ROWS)
        return self.reported()

    def assert_descended(self, before, loss, *prefixes):
        """Adam's first step is against the sign of the gradient. Over many weights, that fixes each term's weight."""
        after, checked = self.weights(), 0
        for key, parameter in self.learner.named_parameters():
            for index in list(np.ndindex(*parameter.shape))[:: -(-parameter.numel() // 8)] * key.startswith(prefixes):
                nudge = np.zeros(parameter.shape)
                nudge[index] = 1e-4
                slope = (loss(before | {key: before[key] + nudge}) - loss(before | {key: before[key] - nudge})) / 2e-4
                if abs(slope) > 1e-4:
                    assert np.sign(before[key][index] - after[key][index]) == np.sign(slope), (key, index)
                    checked += 1
        assert checked >= 20


def close_to(expected):
    return pytest.approx(expected, rel=2e-4, abs=1e-6)


def assert_reported(reported, expected):
    assert {tag: reported[tag] for tag in expected} == close_to(expected)


@ACTIONS
@pytest.mark.parametrize("shared", [False, True], ids=["apart", "shared_critic"])
def test_ppo(actions, shared):
    """With RND beside the game's reward, whose returns differ in discount and run on past an ending."""
    rnd = {"gamma": 0.5, "strength": 0.3, "network_settings": SMALL}
    signals = {"extrinsic": {"gamma": GAMMA, "strength": 2}, "rnd": rnd}
    bench = Bench(actions, {"shared_critic": shared}, reward_signals=signals).play()
    before, gamma, returns, advantages = bench.scramble(0.35), np.array([GAMMA, 0.5]), [], []
    for episode in bench.episodes:
        advantage, first = 0, len(returns)
        for step in reversed(episode):
            reward = np.array([2 * (step.reward + step.group_reward), 0.3 * f.rnd_error(before, step)])
            value, ahead = f.value(before, "critic", step.obs), f.value(before, "critic", step.next_obs)
            advantage = reward + gamma * ahead * [not step.done, 1] - value + gamma * LAMBD * advantage
            returns.insert(first, advantage + value)
            advantages.insert(first, advantage.mean())

    def terms(w):
        w = w | {key.replace("actor", "critic"): w[key] for key in w if shared and key.startswith("actor.body")}
        errors = [f.value(w, "critic", step.obs) - target for step, target in zip(bench.steps, returns, strict=True)]
        policy = f.policy_loss_and_entropy(w, bench.acted, bench.steps, advantages, bench.sizes, EPSILON)
        return np.array([*policy, np.mean(np.square(errors))])

    policy, entropy, value = terms(before)
    assert policy != close_to(
        f.policy_loss_and_entropy(before, bench.acted, bench.steps, advantages, bench.sizes, 9)[0]
    )
    assert_reported(
        bench.learn(), {"Losses/Policy Loss": abs(policy), "Policy/Entropy": entropy, "Losses/Value Loss": value}
    )
    bench.assert_descended(before, lambda w: terms(w) @ [1, -BETA, 0.5], "actor", "critic")


def poca_terms(bench, before, epsilon):
    """Returns a function from weights to the policy loss, the entropy, and the value and baseline losses."""
    episodes = bench.episodes

    def mates(agent, time):
        others = [other for other in GROUPED if other != agent and agent in GROUPED]
        return [episodes[other][time] for other in others if time < len(episodes[other])]

    def estimates(w):
        for agent, episode in enumerate(episodes):
            for time, step in enumerate(episode):
                acting = [(mate.obs, mate.continuous, f.one_hot(mate, bench.sizes)) for mate in mates(agent, time)]
                everyone = [step.obs, *(mate.obs for mate in mates(agent, time))]
                yield f.group_value(w, everyone, [], 3)[0], f.group_value(w, [step.obs], acting, 3)[0]

    (values, baselines), returns = np.array([*estimates(before)]).T, []
    for agent, episode in enumerate(episodes):
        first, last, others = len(returns), episode[-1], mates(agent, len(episode) - 1)
        over = last.done and all(mate.ended for mate in others)
        ahead = 0 if over else f.group_value(before, [last.next_obs, *(mate.next_obs for mate in others)], [], 3)[0]
        for time, step in reversed(list(enumerate(episode))):
            reward = step.reward + step.group_reward + sum(mate.reward for mate in mates(agent, time))
            returns.insert(first, reward + GAMMA * ahead)
            ahead = (1 - LAMBD) * values[first + time] + LAMBD * returns[first]

    def terms(w):
        value, baseline = np.array([*estimates(w)]).T
        clipped = baselines + (baseline - baselines).clip(-epsilon, epsilon)
        errors = np.mean((value - returns) ** 2), np.maximum((baseline - returns) ** 2, (clipped - returns) ** 2).mean()
        policy = f.policy_loss_and_entropy(w, bench.acted, bench.steps, returns - baselines, bench.sizes, epsilon)
        return np.array([*policy, *errors])

    return terms


def test_poca():
    bench = Bench(HYBRID, trainer_type="poca").play()
    before = bench.scramble(0.15)
    terms = poca_terms(bench, before, EPSILON)
    tags = "Losses/Policy Loss", "Policy/Entropy", "Losses/Value Loss", "Losses/Baseline Loss"
    assert_reported(bench.learn(), dict(zip(tags, abs(terms(before)), strict=True)))
    bench.assert_descended(before, lambda w: terms(w) @ [1, -BETA, 0.5, 0.25], "critic.acting", "critic.layers.2")


def test_pocas_baseline_is_clipped_to_its_old_estimate_and_its_value_is_not():
    once, twice = (
        Bench(HYBRID, {"num_epoch": epochs, "learning_rate": 0.1}, trainer_type="poca").play() for epochs in (1, 2)
    )
    before = once.weights()
    once.learn()
    clipped, free = (poca_terms(once, before, epsilon) for epsilon in (EPSILON, 1e9))
    *_, value, baseline = (clipped(before) + clipped(once.weights())) / 2
    assert clipped(once.weights())[3] > 1.01 * free(once.weights())[3]
    assert_reported(twice.learn(), {"Losses/Value Loss": value, "Losses/Baseline Loss": baseline})


@ACTIONS
def test_sac(actions):
    bench = Bench(actions, {"steps_per_update": ROWS, "tau": 0.25, "init_entcoef": 0.5}, trainer_type="sac").play()
    before = bench.weights()

    def losses(w):
        return f.sac_losses(w, before, bench.steps, bench.sizes, GAMMA, NOISE)

    tags = {"Q1": "q1", "Q2": "q2", "Value": "value", "Policy": "actor"}
    assert_reported(bench.learn(), {f"Losses/{tag} Loss": losses(before)[name] for tag, name in tags.items()})
    bench.assert_descended(before, lambda w: sum(losses(w).values()), "actor", "q1.h", "q2.h", "value.h", "log_alpha")
    after = bench.weights()
    assert after["target.head.weight"] == close_to(
        0.75 * before["target.head.weight"] + 0.25 * after["value.head.weight"]
    )

    # The coefficients' loss is not logged. It is linear in them, and Adam's first moment is a tenth of the gradient.
    slopes = [losses(before | {"log_alpha": unit})["coefficients"] for unit in np.eye(1 + len(bench.sizes))]
    assert 10 * after["optimizer.moments"][0, -len(slopes) :] == close_to(slopes)


def test_an_entropy_coefficient_of_zero_stays_zero():
    bench = Bench(HYBRID, {"init_entcoef": 0, "learning_rate": 0.1}, trainer_type="sac").play()
    assert_reported(bench.learn(), {"Policy/Continuous Entropy Coeff": 0, "Policy/Discrete Entropy Coeff": 0})
    assert bench.trainer.state_dict()["learner"]["log_alpha"].exp().tolist() == [0, 0, 0]


@ACTIONS
@pytest.mark.parametrize(("algorithm", "to_game"), [("ppo", lambda a: a / 3), ("sac", np.tanh)])
def test_cloning(actions, algorithm, to_game):
    expert, cloning = Bench(actions, seed=1).play(), {"demo_path": "demo", "num_epoch": 1}
    bench = Bench(actions, demos=expert.chunk, trainer_type=algorithm, behavioral_cloning=cloning)

    def loss(w):
        return f.cloning_loss(w, expert.steps, bench.sizes, to_game, NOISE)

    bench.learner.cloning.update(0)
    assert_reported(bench.reported(), {"Losses/Pretraining Loss": loss(bench.acted)})
    bench.assert_descended(bench.acted, loss, "actor")


@pytest.mark.parametrize(("step", "rate"), [(0, 0.005), (60, 0.002), (100, 0)])
def test_cloning_fades_out(step, rate):
    cloning = {"demo_path": "demo", "num_epoch": 1, "strength": 0.5, "steps": 100}
    bench = Bench(HYBRID, {"learning_rate": 0.01}, Bench(HYBRID).play().chunk, behavioral_cloning=cloning)
    bench.learner.cloning.update(step)
    assert abs(bench.weights()["actor.mean.bias"] - bench.acted["actor.mean.bias"]) == close_to([rate, rate])


@pytest.mark.parametrize(
    ("settings", "steps"), [({}, 12), ({"samples_per_update": 5}, 6), ({"samples_per_update": 1}, 12)]
)
def test_cloning_takes_three_passes_over_all_rows_or_samples_per_update(settings, steps):
    cloning = {"demo_path": "demo", "batch_size": 2, **settings}
    bench = Bench(HYBRID, demos=Bench(HYBRID).play().chunk, behavioral_cloning=cloning)
    bench.learner.cloning.update(0)
    assert bench.weights()["cloning.optimizer.steps"] == steps


def signal_bench(actions, name, demos=None, **settings):
    """Also returns functions that give the signal's rewards, and that update it."""
    bench = Bench(actions, demos=demos, reward_signals={name: {"network_settings": SMALL, **settings}}).play()
    rewards, columns, rows = bench.learner.rewards, outcomes(bench.chunk, bench.sizes), bench.chunk.steps

    def update():
        (statistics,) = rewards.update(columns, rows, bench.learner.setup.rng)
        return statistics

    return bench, lambda: rewards.evaluate(columns, rows)[:, 0], update


def test_rnd():
    bench, rewards, update = signal_bench(HYBRID, "rnd", strength=0.5)

    def errors(w):
        return np.array([f.rnd_error(w, step) for step in bench.steps])

    assert rewards() == close_to(0.5 * errors(bench.acted))
    assert_reported(update(), {"Losses/RND Loss": errors(bench.acted).mean()})
    bench.assert_descended(bench.acted, lambda w: errors(w).mean(), "rewards.rnd.predictor")
    assert all((bench.weights()[key] == old).all() for key, old in bench.acted.items() if "rnd.target" in key)


@ACTIONS
def test_curiosity(actions):
    def errors(w):
        return np.array([f.curiosity_errors(w, step, bench.sizes) for step in bench.steps])

    bench, *_ = signal_bench(actions, "curiosity")
    strength = 1 / float(np.median(errors(bench.acted)[:, 0]))  # So the ceiling holds back half of the rewards.
    bench, rewards, update = signal_bench(actions, "curiosity", strength=strength)
    forward, inverse = errors(bench.acted).mean(0)
    assert not rewards().any()
    assert_reported(update(), {"Losses/Curiosity Forward Loss": forward, "Losses/Curiosity Inverse Loss": inverse})
    assert rewards() == close_to(np.minimum(strength * errors(bench.weights())[:, 0], 1))
    bench.assert_descended(bench.acted, lambda w: errors(w).mean(0) @ [2, 8], "rewards.curiosity")


@pytest.mark.parametrize("use_vail", [False, True], ids=["gail", "vail"])
@pytest.mark.parametrize("use_actions", [False, True], ids=["observations", "actions"])
def test_gail(use_actions, use_vail):
    expert, settings = Bench(HYBRID, seed=1).play(), {"use_actions": use_actions, "use_vail": use_vail}
    bench, rewards, update = signal_bench(HYBRID, "gail", expert.chunk, demo_path="demo", strength=2, **settings)
    bench.learner.state_dict()["rewards.gail.beta"].fill_(beta := 0.01 * use_vail)
    ours, theirs = (
        [
            np.hstack([s.obs, *[s.sent, f.one_hot(s, bench.sizes), s.done] * use_actions]).astype(float)
            for s in own.steps
        ]
        for own in (bench, expert)
    )
    before = bench.weights()
    confusion, penalty, divergence = f.gail_losses(before, ours, theirs, BLEND, NOISE)
    assert rewards() == close_to([-2 * np.log(1 - f.discriminator(before, x, 0)[0] * (1 - 1e-7)) for x in ours])
    expected = {"Losses/GAIL Loss": confusion, "Policy/GAIL Grad Mag Loss": penalty}
    assert_reported(update(), expected | ({"Losses/GAIL KL Loss": divergence} if use_vail else {}))
    assert any(bench.learner.rewards.gail_optimizer.gradients.compiled.values())
    assert bench.weights()["rewards.gail.beta"] == close_to(use_vail * max(0, beta + 0.0005 * (divergence - 0.5)))
    bench.assert_descended(
        before, lambda w: f.gail_losses(w, ours, theirs, BLEND, NOISE) @ [1, 1, beta], "rewards.gail"
    )


@pytest.mark.parametrize("algorithm", ["ppo", "poca"])
def test_a_recurrent_critic_remembers_each_episode_by_itself_across_segments_and_updates(algorithm):
    bench = Bench(HYBRID, network=MEMORY, trainer_type=algorithm, time_horizon=3)
    recorder, memories, w = bench.trainer.recorder, Memories(8), bench.acted
    remembered, expected, checked = {}, {}, 0
    for exchange in range(1, 61):
        steps = random_steps(bench.spec, 5, bench.rng, bench.rng.random(5) < 0.12)[bench.rng.random(5) < 0.8]
        steps.group[:] = 0
        recorder.record(steps, memories.act(bench.trainer.policy, steps).notes)
        for agent, obs, ended in zip(steps.agent, steps.obs[0], steps.ended, strict=True):
            if algorithm == "ppo":
                features, crowding = f.layers(w, "critic.body", obs), []
            else:
                member = f.swish(f.linear(w, "critic.observing", obs))
                features, crowding = f.layers(w, "critic", f.attention(w, "critic.attention", [member])), [1]
            state = remembered.pop(agent, np.zeros(8))
            after = f.lstm(w, "critic.memory", features, state)
            expected[obs.tobytes()] = f.linear(w, "critic.head", after[:4], crowding), state
            remembered |= {} if ended else {agent: after}
        if exchange % 7 == 0:
            recorder.link()
            chunk = recorder.take()
            values, columns = bench.learner.appraise(chunk, outcomes(chunk, bench.sizes))
            for row in [*chunk.steps, *chunk.final]:
                value, state = expected[chunk["obs_0"][row].tobytes()]
                assert np.allclose(values[row], value, atol=1e-5)
                assert np.allclose(columns["critic_memory"][row], state, atol=1e-5)
                checked += chunk["age"][row] > 3
    assert checked > 50
