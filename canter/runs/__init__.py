"""Reads and writes what a run keeps on disk: its folder, its record, its logs and its checkpoints."""
