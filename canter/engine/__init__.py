"""The compiled engine: SB3 algorithms whose updates run in JAX."""
