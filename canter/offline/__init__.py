"""Offline learning: behaviour cloning and MARWIL on a recorded dataset.

`feature` connects `--dataset` to a run, `marwil` has both algorithms, and `experience` turns a dataset into batches.
"""
