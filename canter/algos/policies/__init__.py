"""Policies and feature extractors that SB3 lacks."""
