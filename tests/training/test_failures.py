"""Runs whose env, callback or worker fails, or that meet NaN."""

import multiprocessing

import numpy as np
import pytest
from faulty_runs import ENGINES, TD3, load_all, states
from harness import record_of, small_spec, train_in

import canter


@pytest.mark.parametrize(
    ("engine", "fault", "shown"),
    [("sb3", "raise", "RuntimeError: the gearbox jammed"), ("jax", "die", "died, killed by SIGKILL")],
)
def test_a_worker_that_fails_is_reported_and_all_is_cleaned_up(engine, fault, shown, tmp_path, run, notes, cli):
    (armed := tmp_path / "armed").touch()
    kwargs = ["--env-kwargs", f"fault:{fault}", f"notes:{notes}", f"only_if:{armed}"]
    status, _, err = cli("train", *TD3, "n_envs:2", "--engine", engine, "--vec-env", "subproc", "-n", "150", *kwargs)
    assert (status, record_of(run)["status"], load_all(run)) == (1, "failed", {"resume.zip": 58})
    assert "env worker 0" in err
    assert shown in err
    assert states(notes) == (["closed"] * 3 if fault == "raise" else ["closed", "open", "open"])
    assert multiprocessing.active_children() == []
    armed.unlink()
    assert "Finished after 150 steps" in cli("train", "--resume")[1]


@pytest.mark.parametrize("fault", ["refuse", "bad distribution"])
def test_no_error_of_an_env_passes_for_divergence(fault, tmp_path, run):
    with pytest.raises(ValueError, match="to satisfy the constraint"):
        train_in(tmp_path / "logs", small_spec(env="faults:Faulty-v0", env_kwargs={"fault": fault}))
    assert (load_all(run), record_of(run)["diverged"]) == ({"resume.zip": 29}, False)


@pytest.mark.parametrize(
    ("words", "step"),
    [
        ("--env-kwargs;fault:exit", 29),
        ("--eval-env-kwargs;fault:exit;at:3", 60),
        ("-params;callback:{faults.ExitIn: {method: _on_rollout_end}}", 50),
        ("-params;callback:{faults.ExitIn: {method: _on_training_end}}", 60),
    ],
)
def test_sys_exit_saves_and_is_no_success(words, step, run, cli):
    status, _, err = cli("train", *TD3, "--engine", "sb3", "-n", 60, *words.split(";"))
    assert (status, record_of(run)["status"], load_all(run)["resume.zip"]) == (1, "failed", step)
    assert "error: sys.exit(0) was called in " in err
    assert "faults.py, line" in record_of(run)["error"]


def test_a_worker_of_ars_that_raises_is_reported(tmp_path):
    spec = small_spec(algo="ars", env="faults:Faulty-v0", n_envs=2, env_kwargs={"fault": "raise"}, n_timesteps=500)
    with pytest.raises(canter.RunError, match="the gearbox jammed"):
        train_in(tmp_path, spec)
    assert multiprocessing.active_children() == []


def test_an_envs_own_error_is_raised_as_it_is_with_the_way_to_resume(tmp_path, run, notes):
    spec = small_spec(env="faults:Faulty-v0", n_envs=2, env_kwargs={"fault": "raise", "notes": str(notes)})
    with pytest.raises(RuntimeError, match=r"gearbox jammed\nThe resume checkpoint is at step 58: .* --resume"):
        train_in(tmp_path / "logs", spec)
    assert (record_of(run)["error"], states(notes)) == ("the gearbox jammed", ["closed"] * 3)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("--env-kwargs;fault:nan observation;at:55", "at step 55, the observation of env 0 holds NaN at index [1]."),
        ("--env-kwargs;fault:nan observation;at:50", "at step 50, the last observation of env 0"),
        ("--env-kwargs;fault:infinite reward;at:55", "at step 55, the reward of env 0 is infinity."),
        ("--eval-env-kwargs;fault:infinite reward;at:13", "in the evaluation at step 40: at step 3 of the episode"),
        ("-params;callback:{faults.Poison: {step: 55}}", "at step 55, NaN is in the weights ("),
        ("-params;learning_rate:1e30", "is in the weights ("),
    ],
)
def test_nan_and_infinity_fail_the_run_and_are_never_saved(engine, words, message, run, cli):
    flags = ["normalize:true", "--engine", engine, "-n", "100", "--eval-freq", "20", "--save-freq", "1"]
    status, _, err = cli("train", *TD3, *flags, *words.split(";"))
    assert (status, record_of(run)["status"]) == (1, "failed")
    assert message in err
    assert "Faulty-v0.zip" not in load_all(run)
    assert canter.load(run).act(np.ones(2)) in canter.load(run).action_space


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("algo", ["ppo", "sac", "dqn"])
def test_other_algorithms_notice_nan_in_their_weights(algo, engine, tmp_path):
    env = "toys:Pick-v0" if algo == "dqn" else "toys:Aim-v0"
    with pytest.raises(canter.RunError, match=r"at step (55|56|64), NaN is in the weights"):
        train_in(tmp_path, small_spec(algo=algo, env=env, engine=engine, callback={"faults.Poison": {"step": 55}}))
    assert load_all(next(tmp_path.glob("*/*"))) == {"resume.zip": 0}
