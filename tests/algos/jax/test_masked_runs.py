"""Whole runs of ppo_mask on the engine. The env raises at a forbidden action."""

import choosers  # noqa: F401 (it registers the env)
import pytest
import torch
from harness import small_spec, train_in
from sb3_contrib import MaskablePPO

from canter.training.setup import vec_env_choice
from canter.vec_env.single import make_env


def masked_spec(actions="unlike", **fields):
    arguments = {"actions": actions, "allowed": 0.5}
    return small_spec(algo="ppo_mask", env="choosers:Choose-v0", env_kwargs=arguments, engine="jax", **fields)


@pytest.mark.slow
def test_envs_in_other_processes_give_the_same_weights(tmp_path):
    def weights(vec_env):
        outcome = train_in(tmp_path / vec_env, masked_spec(n_envs=3, vec_env=vec_env, env_processes=2))
        assert (outcome.record.engine, outcome.record.fallbacks) == ("jax", [])
        return MaskablePPO.load(outcome.run.final_model).policy.state_dict()

    expected = weights("dummy")
    for vec_env in ("split", "subproc"):
        torch.testing.assert_close(weights(vec_env), expected, rtol=0, atol=0)


@pytest.mark.parametrize("actions", ["one", "unlike", "bits"])
def test_auto_times_a_masked_env_with_allowed_actions(actions, monkeypatch):
    monkeypatch.setattr(vec_env_choice, "usable_cores", lambda: 2)
    spec = masked_spec(actions, n_envs=4, vec_env="auto", n_timesteps=2000, num_threads=None)
    _, (note,) = vec_env_choice.resolve_vec_env(spec, make_env(spec), must_stay=False)
    assert "a step takes" in note
