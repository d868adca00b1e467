"""Starting from what an earlier run, or ML-Agents, has saved."""
