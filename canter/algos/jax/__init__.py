"""SB3 models whose updates run on the engine."""
