"""Hyperparameter studies, with Optuna."""
