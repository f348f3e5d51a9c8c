"""The algorithms that Canter can train, and how a RunSpec becomes one of their models."""
