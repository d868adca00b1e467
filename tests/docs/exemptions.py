"""The manual's commands that a test cannot run. Those of `drillyard` among them still have their flags parsed."""

import re

# Each pattern is matched against "PAGE#HEADING COMMAND".
EXEMPTIONS = {
    r"\S+ pip install (?!\./)": "It needs an index, and changes the environment. The extras that it names are checked.",
    r"\S+ (py -m venv|python3 -m venv|\S+Activate\.ps1|source \S+/activate)": "It acts on the reader's own shell.",
    r"\S+ pytest$": "These tests would run themselves.",
    r"docs/development\.md#windows-under-wine ": "It installs system packages and a second Python.",
    r"\S+ drillyard .*--torch-device cuda": "It needs GPUs. tests/learners/test_devices.py has a stand-in.",
    r"\S+ (ray start|drillyard .*--ray HOST)": "It needs several machines. tests/training/test_ray.py has two nodes.",
    r".*\bbenchmarks\b": "It takes minutes, or needs ML-Agents. See tests/test_benchmarks.py.",
}


def exemption(place, command):
    """The pattern that excuses a command, or None."""
    return next((pattern for pattern in EXEMPTIONS if re.match(pattern, f"{place} {command}")), None)
