"""Resolves the `auto` settings: the engine, the device and the threads."""
