"""Checks that an algorithm fits an env, chooses its policy, and builds its model."""
