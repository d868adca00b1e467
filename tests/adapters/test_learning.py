from pathlib import Path

import numpy as np
import pytest
from players import free_port, race_build
from stable_baselines3 import PPO
from stable_baselines3.common.vec_env import VecNormalize

import drillyard
from drillyard.adapters import UnitySB3VecEnv
from drillyard.export import export_sb3

DOCS = Path(__file__).parents[2] / "docs"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "env", "solved"), [("CartPole", "CartPole-v1", 475), ("Pendulum", "Pendulum-v1", -200)]
)
def test_the_trainer_solves_gymnasium_tasks(name, env, solved, tmp_path):
    result = drillyard.train(DOCS / "configs" / f"{name}.yaml", env=f"gym:{env}", seed=0, results_dir=tmp_path)
    assert drillyard.evaluate(result.folder, f"gym:{env}", episodes=50, seed=1).mean_return >= solved


@pytest.mark.slow
def test_sb3_learns_balance_and_its_exported_model_scores_the_same(race, tmp_path):
    env = VecNormalize(UnitySB3VecEnv(race("balance")))
    assert env.num_envs == 12
    model = PPO("MlpPolicy", env, 1e-3, n_steps=128, batch_size=256, seed=0, device="cpu").learn(40_000)
    path = export_sb3(model, tmp_path / "Balance.onnx")

    game, returns, playing = UnitySB3VecEnv(race("balance", seed=5)), 0, np.ones(12, bool)
    obs = game.reset()
    while playing.any():
        obs, reward, done, _ = game.step(model.predict(env.normalize_obs(obs), deterministic=True)[0])
        returns, playing = returns + reward * playing, playing & ~done

    overrides = {"env_settings": {"env_args": ["--scene", "balance"], "base_port": free_port()}}
    score = drillyard.evaluate(path, race_build(), episodes=12, seed=5, deterministic=True, overrides=overrides)
    print(f"Stable-Baselines3 scores {returns.mean():.3f}, and its exported model {score.mean_return:.3f}")
    assert returns.mean() >= 90
    assert score.mean_return == pytest.approx(returns.mean(), abs=0.01)
