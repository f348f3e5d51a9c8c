"""Replay buffers that SB3 lacks, and the memory that buffers need."""
