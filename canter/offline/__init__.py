"""Offline learning: behaviour cloning and MARWIL on a recorded dataset."""
