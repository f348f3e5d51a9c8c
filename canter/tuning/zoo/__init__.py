"""Trains a trial of a study that RL Zoo made."""
