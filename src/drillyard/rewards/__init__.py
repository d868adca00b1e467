"""Reward signals: the game's own, and those that a network learns."""
