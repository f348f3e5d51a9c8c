"""Recorded episodes: RLlib's JSON lines and Minari's datasets."""
