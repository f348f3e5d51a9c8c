"""Adapts a network to a new task: freezes some of its layers, and replaces those that no longer fit."""
