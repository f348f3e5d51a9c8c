"""Translates torch modules into the engine's layers. Nothing here imports JAX."""
