"""From agents' reports to minibatches, with agents as an axis throughout. NumPy only."""
