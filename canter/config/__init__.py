"""Turns presets, config files and flags into one RunSpec. Nothing in this package imports torch or JAX."""
