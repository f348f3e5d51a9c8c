"""Keeps torch from importing its compiler, which takes as long as torch itself, only to build or save an optimiser."""

import torch


def spare_optimizers_the_compiler() -> None:
    """torch wraps these methods to hide them from `torch.compile`. An optimiser's `step` still imports it."""
    for name in ("add_param_group", "state_dict", "load_state_dict"):
        method = getattr(torch.optim.Optimizer, name)
        setattr(torch.optim.Optimizer, name, getattr(method, "__wrapped__", method))
