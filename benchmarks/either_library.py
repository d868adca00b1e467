"""Timings that run unchanged on drillyard's Python and on ML-Agents', which has no drillyard. Each prints seconds."""

import sys
import time
from importlib import import_module


def step(library: str, build: str, port: str, scene: str, duration: str) -> float:
    """One round of the low-level API: read the steps, set blank actions, step."""
    module = import_module("drillyard.envs" if library == "drillyard" else "mlagents_envs.environment")
    env = module.UnityEnvironment(build, base_port=int(port), additional_args=["--scene", scene])
    env.reset()
    ((name, spec),) = env.behavior_specs.items()
    steps, start = 0, time.perf_counter()
    while (elapsed := time.perf_counter() - start) < float(duration):
        env.set_actions(name, spec.action_spec.empty_action(len(env.get_steps(name)[0])))
        env.step()
        steps += 1
    env.close()
    return elapsed / steps


def read_demo(library: str, path: str) -> float:
    """From the file to the arrays that the trainer learns from."""
    if library == "drillyard":
        read, arguments = import_module("drillyard.demos").read_demos, [path]
    else:
        read, arguments = import_module("mlagents.trainers.demo_loader").demo_to_buffer, [path, 1]
    start = time.perf_counter()
    read(*arguments)
    return time.perf_counter() - start


if __name__ == "__main__":
    print({"step": step, "read_demo": read_demo}[sys.argv[1]](*sys.argv[2:]))
