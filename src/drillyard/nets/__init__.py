"""The networks, with ML-Agents' shapes and initial weights, so that a configuration learns as it was tuned to."""
