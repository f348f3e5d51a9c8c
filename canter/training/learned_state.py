"""Loads what a checkpoint has learned into a model, for a resume and for a new run that starts from it."""

import torch
from stable_baselines3.common.base_class import BaseAlgorithm

from canter.agent.own_model import load_own_state, start_from_own_state
from canter.algos.registry import find_algo
from canter.algos.weights import borrowing_torch, torch_policy, variables_of
from canter.common.reading import Archive, reading
from canter.config.objects import label_of
from canter.config.spec import RunSpec
from canter.runs.checkpoint import Checkpoint, load_weights, read_tensors
from canter.vec_env.statistics import restore_statistics


def load_learned_state(model: BaseAlgorithm, spec: RunSpec, checkpoint: Checkpoint, resumes: bool = False) -> None:
    """Load the weights, SAC's entropy coefficient, the statistics, and whatever else the user's own class keeps."""
    assert model.env is not None
    if checkpoint.members and resumes:
        load_own_state(model, checkpoint)
    elif checkpoint.members and label_of(checkpoint.spec.algo) == label_of(spec.algo):  # wherever the class is now
        start_from_own_state(model, spec, checkpoint)
    else:
        _load_stock_state(model, spec, checkpoint)
    with reading(checkpoint.path):
        if find_algo(spec.algo).searches_weights:
            model.weights = torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach()  # type: ignore[attr-defined]
        if checkpoint.spec.normalize or checkpoint.statistics:  # VecNormalize may be a vec_env_wrapper
            restore_statistics(model.env, checkpoint.statistics, frozen=False)


def _load_stock_state(model: BaseAlgorithm, spec: RunSpec, checkpoint: Checkpoint) -> None:
    with borrowing_torch(model), reading(checkpoint.path), Archive(checkpoint.path) as archive:
        load_weights(torch_policy(model), checkpoint, spec)
        saved = read_tensors(archive, "pytorch_variables") if "pytorch_variables.pth" in archive.namelist() else {}
        for name, variable in variables_of(model).items():
            if saved.get(name) is not None:
                variable.data.copy_(saved[name])
