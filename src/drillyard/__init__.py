"""Reinforcement learning for games."""

__version__ = "0.1.0"
