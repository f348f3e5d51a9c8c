"""Turns the `forward` of a module that the table lacks into a `Graph`, by running it and recording what it does."""
