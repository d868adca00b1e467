"""Every figure that the docs quote: `python -m benchmarks --help`, from the repository's root."""
