"""A run's folder, and the checkpoints and models in it."""
