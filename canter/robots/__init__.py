"""Runs on the quadruped envs keep their robot's description, say what was found in it, and export it."""
