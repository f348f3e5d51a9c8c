"""Saves and loads a model of the user's own class, whose state Canter cannot know beforehand."""
