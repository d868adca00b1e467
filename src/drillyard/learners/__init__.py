"""The algorithms. A learner sees chunks of experience, and never an environment or a file."""
