"""What a run keeps on disk: its folder, its record and its checkpoints."""
