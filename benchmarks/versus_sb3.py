"""PPO on CartPole, in drillyard and in Stable-Baselines3, with equal network, batch, epochs and environments.

    python benchmarks/versus_sb3.py [STEPS]

The settings are Stable-Baselines3's defaults but for the number of environments: separate 64 x 64 actor and critic,
2048 steps an update, minibatches of 64, 10 epochs. Each trainer has a fresh process. The clock starts after the
imports and covers all the rest, which for drillyard includes writing the checkpoint and the `.onnx`.
"""

import subprocess
import sys
import tempfile
import time

ENVS, BUFFER, BATCH, EPOCHS, UNITS, RATE = 8, 2048, 64, 10, 64, 3e-4


def with_drillyard(steps, _):
    import drillyard.training.run  # It imports torch.

    behavior = {
        "trainer_type": "ppo",
        "max_steps": steps,
        "summary_freq": steps,
        "hyperparameters": {
            "batch_size": BATCH,
            "buffer_size": BUFFER,
            "num_epoch": EPOCHS,
            "learning_rate": RATE,
            "learning_rate_schedule": "constant",
        },
        "network_settings": {"hidden_units": UNITS, "num_layers": 2},
    }
    with tempfile.TemporaryDirectory() as folder:
        config = {
            "behaviors": {"CartPole-v1": behavior},
            "env_settings": {"env_path": "gym:CartPole-v1", "num_areas": ENVS, "seed": 0},
            "checkpoint_settings": {"results_dir": folder},
        }
        start = time.perf_counter()
        (result,) = drillyard.train(config).behaviors.values()
        return result.steps / (time.perf_counter() - start), result.mean_return


def with_sb3(steps, threads):
    import torch
    import torch._dynamo  # Its first optimiser would import this.
    from stable_baselines3 import PPO
    from stable_baselines3.common.env_util import make_vec_env

    torch.set_num_threads(threads)
    start = time.perf_counter()
    env = make_vec_env("CartPole-v1", ENVS, seed=0)
    sizes = {"n_steps": BUFFER // ENVS, "batch_size": BATCH, "n_epochs": EPOCHS}
    model = PPO("MlpPolicy", env, RATE, **sizes, policy_kwargs={"net_arch": [UNITS] * 2}, seed=0, device="cpu")
    model.learn(steps)
    returns = [episode["r"] for episode in model.ep_info_buffer]
    return model.num_timesteps / (time.perf_counter() - start), sum(returns) / len(returns)


CASES = {"drillyard": (with_drillyard, None), "SB3, 1 thread": (with_sb3, 1), "SB3, 2 threads": (with_sb3, 2)}

if __name__ == "__main__":
    steps = int(sys.argv[1]) if len(sys.argv) > 1 else 32 * BUFFER
    if len(sys.argv) > 2:
        train, threads = CASES[sys.argv[2]]
        rate, mean_return = train(steps, threads)
        print(f"{sys.argv[2]:15} {rate:7,.0f} steps/s, mean return of the last 100 episodes {mean_return:.0f}")
    else:
        for case in CASES:
            subprocess.run([sys.executable, __file__, str(steps), case], check=True)
