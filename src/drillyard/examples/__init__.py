"""The built-in scenes: light versions of the ideas behind the examples of ML-Agents, using only `drillyard.sdk`."""
