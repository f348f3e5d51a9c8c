"""Whole runs whose callbacks change the model: what they say, record, score and save."""

import copy

import meddling
import numpy as np
import pytest
import torch
from harness import record_of, small_spec
from meddling import Meddler
from torch import nn

import canter
from canter.runs.checkpoint import read_checkpoint
from canter.training.outputs import Outputs
from canter.training.train import train


def run_with(deed, folder, **fields):
    meddler = Meddler((deed, "step", 50))
    return train(small_spec(n_timesteps=70, **fields), Outputs(log_folder=folder), [meddler]), meddler


def test_a_fallback_is_said_once_and_recorded(tmp_path, capsys):
    outcome, _ = run_with(meddling.patch_train, tmp_path, engine="jax", overlap=True)
    note = "sb3 on cpu from step 50, without overlap (the jax engine does not cover a replaced model.train)"
    assert capsys.readouterr().out.count(f"Engine: {note}.\n") == 1
    record = record_of(outcome.run.path)
    assert (record["status"], record["engine"], record["fallbacks"]) == ("finished", "sb3", [note])


def test_a_run_that_froze_weights_resumes_on_the_engine(tmp_path):
    run = run_with(meddling.freeze_a_layer, tmp_path, engine="jax")[0].run
    assert canter.resume(run.path, 90, callback=[], gym_packages=["toys"], verbose=0).step == 90
    assert (record_of(run.path)["engine"], record_of(run.path)["fallbacks"]) == ("jax", [])


def normalize_a_weight(call):
    nn.utils.parametrizations.weight_norm(meddling.layers(call)[1])


@pytest.mark.parametrize("deed", [meddling.prune_a_layer, meddling.parametrize_a_layer, normalize_a_weight])
def test_a_checkpoint_holds_the_weights_in_effect(deed, tmp_path):
    outcome, meddler = run_with(deed, tmp_path, algo="a2c")
    layer, saved = meddling.layers(meddler)[1], read_checkpoint(outcome.run.final_model).weights
    layer(torch.zeros(layer.in_features))  # which brings a pruned weight up to date
    for name in ("weight", "bias"):
        torch.testing.assert_close(saved[f"mlp_extractor.value_net.0.{name}"], getattr(layer, name))
    assert canter.load(outcome.run.path, "final").act(np.zeros(2)).shape == (1,)


def test_evaluation_plays_the_network_as_a_callback_has_rebuilt_it(tmp_path):
    def end_every_episode(call):
        top = nn.Linear(1, 1).requires_grad_(False)
        top.weight.zero_(), top.bias.fill_(1)
        call.model.actor.mu.append(top)
        call.model.actor_target.mu.append(copy.deepcopy(top))  # SB3 averages the two, weight by weight

    outcome, _ = run_with(end_every_episode, tmp_path)
    assert outcome.record.status == "finished"
    assert outcome.test.lengths == [1] * len(outcome.test.lengths)
    assert -23 <= outcome.record.best_score <= -21
