"""Reads RL Zoo's runs, and writes the files that RL Zoo expects in a run."""
