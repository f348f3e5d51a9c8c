"""Resolves the `auto` settings: the default policy, the engine, the device and the threads."""
