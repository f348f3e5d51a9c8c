"""From presets, files and flags to one RunSpec. Nothing in this package imports torch or JAX."""
