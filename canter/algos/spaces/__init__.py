"""Adapters between an env's spaces and those that an algorithm's policy can use."""
