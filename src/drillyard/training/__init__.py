"""A training run: the loop between players and learners, and everything that it keeps on disk."""
