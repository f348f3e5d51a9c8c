import pytest
import torch
from harness import record_of, small_spec, train_in

from canter.runs.checkpoint import read_checkpoint
from canter.training.setup import vec_env_choice
from canter.vec_env.single import make_env


@pytest.mark.parametrize(
    ("step_seconds", "fields", "has_callbacks", "processes"),
    [
        (0.001, {}, False, 4),
        (0.00001, {}, False, None),
        (0.001, {"n_timesteps": 2000}, False, None),
        (0.001, {"n_envs": 2}, False, 2),
        (0.001, {"n_envs": 1}, False, None),
        (0.001, {"n_envs": 9, "overlap": True}, False, 3),
        (0.001, {"num_threads": 1}, False, None),
        (0.001, {}, True, None),
    ],
)
def test_auto_splits_slow_envs_among_the_free_cores(step_seconds, fields, has_callbacks, processes, monkeypatch):
    monkeypatch.setattr(vec_env_choice, "usable_cores", lambda: 4)
    monkeypatch.setattr(vec_env_choice, "_measure_step", lambda *_: step_seconds)
    spec = small_spec(**{"vec_env": "auto", "n_envs": 8, "n_timesteps": 10**6} | fields)
    chosen, _ = vec_env_choice.resolve_vec_env(spec, make_env(spec), has_callbacks)
    assert (chosen.vec_env, chosen.env_processes) == ("split" if processes else "dummy", processes)


def test_the_choice_is_stored_and_does_not_change_what_is_learned(tmp_path, monkeypatch):
    monkeypatch.setattr(vec_env_choice, "usable_cores", lambda: 2)
    monkeypatch.setattr(vec_env_choice, "SECONDS_TO_START_WORKERS", -1e6)
    fields = {"algo": "a2c", "n_envs": 3, "n_timesteps": 1000, "normalize": True}
    auto, dummy = (train_in(tmp_path, small_spec(vec_env=kind, **fields)).run for kind in ("auto", "dummy"))
    stored = record_of(auto.path)["spec"]
    assert (stored["vec_env"], stored["env_processes"]) == ("split", 2)
    torch.testing.assert_close(*(read_checkpoint(run.final_model).weights for run in (auto, dummy)), rtol=0, atol=0)
    assert len(auto.monitor(2).read_text().splitlines()) == len(dummy.monitor(2).read_text().splitlines()) > 30
