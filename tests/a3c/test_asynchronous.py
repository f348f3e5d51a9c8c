"""A3C in real processes."""

import os
import signal

import numpy as np
import psutil
import pytest
import toys
from fork_server import workers_of
from harness import is_alive, record_of, small_spec, train_in, training, wait_until

import canter
from canter.agent.evaluation import evaluate
from canter.common.errors import RunError
from canter.runs.checkpoint import read_checkpoint
from canter.runs.monitor_file import read_monitor
from canter.training.outputs import Outputs
from canter.training.train import train

NETWORK = {"policy_kwargs": {"embedding_size": 16, "lstm_hidden_size": 16}}


def a3c_spec(hyperparams=None, **fields):
    return small_spec(NETWORK | (hyperparams or {}), **{"algo": "a3c", "policy": None, "n_envs": 2} | fields)


@pytest.mark.early
@pytest.mark.cold_start
def test_workers_pool_their_steps_and_statistics_while_another_process_evaluates(tmp_path):
    (notes := tmp_path / "notes").mkdir()
    fields = {"env": "faults:Faulty-v0", "env_kwargs": {"notes": str(notes)}, "normalize": True, "eval_freq": 1000}
    seen = []

    def look(callback):
        if callback.num_timesteps == 3000:
            seen.extend(callback.training_env.get_attr("steps"))

    outcome = train(a3c_spec(n_timesteps=4000, **fields), Outputs(log_folder=tmp_path), [call := toys.Call(look)])
    run, record = outcome.run, outcome.record
    assert 4000 <= record.step <= 4010
    assert call.n_calls == -(-record.step // 2)
    assert min(seen) > 0
    assert 3000 <= sum(seen) <= 4020

    first, second = (read_monitor(run.monitor(rank)) for rank in range(2))
    assert 4000 - 20 <= first[-1].step + second[-1].step <= 4020
    statistics = read_checkpoint(run.final_model).statistics
    assert statistics["observation/count"] == pytest.approx(4000, abs=30)
    assert statistics["observation/mean"] == pytest.approx([1, 0], abs=0.06)
    assert statistics["observation/var"] == pytest.approx([1 / 3, 1], abs=0.08)

    evaluations = np.load(run.evaluations)
    assert evaluations["timesteps"].tolist() == [1000, 2000, 3000, record.step]
    assert (np.diff(evaluations["seconds"]) >= 0).all()
    agent = canter.load(run.path)
    assert evaluate(agent, [agent.make_env(notes=None)], 2, record.seeds.evaluation).mean_return == record.best_score
    assert len({note.name.split("-")[0] for note in notes.iterdir()}) == 4
    assert {note.read_text() for note in notes.iterdir()} == {"closed"}


def test_a_late_result_keeps_the_weights_that_earned_it_and_holds_up_nobody(tmp_path):
    """The evaluator waits for the last step, and the last evaluation is made to lose."""
    gate = tmp_path / "gate"
    fields = {"env": "faults:Gated-v0", "eval_env_kwargs": {"gate": str(gate)}, "eval_freq": 3000, "save_freq": 3000}
    spec = a3c_spec(n_timesteps=6000, normalize=True, **fields)
    opens = toys.Call(lambda callback: callback.num_timesteps < 6000 or gate.write_text(str(os.getpid())))
    run = train(spec, Outputs(log_folder=tmp_path), [opens]).run
    best, then, final = map(read_checkpoint, (run.best_model, run.periodic_model(3000), run.final_model))
    assert best.step == 3000
    assert best.statistics["observation/count"] == then.statistics["observation/count"] > 100
    assert all((best.weights[name] == then.weights[name]).all() for name in best.weights)
    assert not (best.weights["value_net.weight"] == final.weights["value_net.weight"]).all()


@pytest.mark.parametrize(
    ("victim", "number", "status"),
    [
        ("group", signal.SIGINT, 130),
        ("worker", signal.SIGKILL, 1),
        pytest.param("main", signal.SIGTERM, 143, marks=pytest.mark.slow),
        pytest.param("evaluator", signal.SIGKILL, 1, marks=pytest.mark.slow),
        pytest.param("main", signal.SIGKILL, -9, marks=pytest.mark.slow),
    ],
)
def test_however_it_ends_it_leaves_a_resume_checkpoint_and_no_orphans(victim, number, status, tmp_path):
    run = tmp_path / "logs/a3c/Aim-v0_1"
    flags = "--workers", 2, "-n", 10**8, "--eval-freq", 500, "--resume-interval", 0.5
    with training(tmp_path, "--algo", "a3c", "--env", "toys:Aim-v0", *flags) as process:
        wait_until(lambda: record_of(run).get("best_step") and record_of(run)["resume_step"], process)
        family = psutil.Process(process.pid).children(recursive=True)
        worker, _, evaluator = workers_of(process.pid)
        os.kill({"group": -process.pid, "main": process.pid, "worker": worker, "evaluator": evaluator}[victim], number)
        output = process.communicate(timeout=120)[0]
        wait_until(lambda: not any(map(is_alive, family)))
    assert process.returncode == status, output
    assert status != 1 or f"{victim}{' 0' * (victim == 'worker')} died, killed by SIGKILL" in output
    saved = read_checkpoint(run / "resume.zip")
    assert saved.step > 0
    assert status == -9 or saved.step == record_of(run)["step"]
    if victim == "worker":
        assert canter.resume(run, saved.step + 100, eval_freq=-1).status == "finished"


@pytest.mark.slow
@pytest.mark.parametrize(("fault", "message"), [("raise", "gearbox jammed"), ("nan observation", "NaN")])
def test_an_envs_fault_comes_home(fault, message, tmp_path):
    with pytest.raises(RunError, match=message):
        train_in(tmp_path, a3c_spec(env="faults:Faulty-v0", env_kwargs={"fault": fault}, n_timesteps=10**6, n_envs=1))
    assert read_checkpoint(tmp_path / "a3c/Faulty-v0_1/resume.zip").step <= 30


@pytest.mark.parametrize("flags", [("--vec-env", "ray"), ("--device", "cuda"), ("-params", "single_env:true")])
def test_what_cannot_share_memory_is_refused(flags, cli):
    status, _, err = cli("train", "--algo", "a3c", *flags)
    assert (status, "share this machine's memory" in err) == (2, True)


@pytest.mark.slow
@pytest.mark.parametrize("shared_optimizer", [True, False])
def test_it_learns_what_needs_memory(shared_optimizer, tmp_path):
    hyperparams = {"gamma": 0.5, "learning_rate": 3e-3, "ent_coef": 0.02, "shared_optimizer": shared_optimizer}
    spec = a3c_spec(hyperparams, env="toys:Recall-v0", n_timesteps=20_000, eval_episodes=20)
    assert train_in(tmp_path, spec).test.mean_return > 9  # 4 without memory
