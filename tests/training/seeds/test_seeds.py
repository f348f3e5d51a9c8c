"""`canter train --seeds`, and `seeds=` in Python."""

import os
import shlex
import signal
import statistics
from pathlib import Path

import pytest
import torch
import toys
from gymnasium.wrappers import TimeLimit
from harness import record_of, training, wait_until
from stable_baselines3.common.callbacks import BaseCallback

import canter
from canter.cli.train_seeds import with_seeds
from canter.config.spec import RunSpec
from canter.runs.checkpoint import read_checkpoint

SMALL = ["--algo", "a2c", "--env", "toys:Aim-v0", "-n", 40, "--eval-episodes", 2, "--eval-freq", 10]
CONFIG = """
from stable_baselines3.common.callbacks import BaseCallback

class Count(BaseCallback):
    def _on_step(self):
        self.logger.record("mine/calls", self.n_calls)
        if self.model.seed == {fails} and self.n_calls == 15:
            raise RuntimeError("the gearbox jammed")
        return True

hyperparams = {{"default": {{"n_timesteps": 40, "policy": "MlpPolicy", "callback": Count()}}}}
"""


def folder(number):
    return Path(f"logs/a2c/Aim-v0_{number}")


def have_same_weights(*runs):
    first, second = (read_checkpoint(run / "Aim-v0.zip").weights for run in runs)
    return all(torch.equal(first[name], second[name]) for name in first)


def words_of(command):
    words = shlex.split(command)
    return words[words.index("train") :]


def test_each_seed_is_the_run_that_its_recorded_command_gives(cli):
    flags = ["-params", "learning_rate:0.02", "-tb", "board", "--save-freq", 20]
    status, out, _ = cli("train", *SMALL, "--seeds", 7, 3, 5, "--n-jobs", 2, *flags)
    records = [record_of(folder(number)) for number in (1, 2, 3)]
    assert (status, [record["seed"] for record in records]) == (0, [7, 3, 5])
    assert [Path(record["reporting"]["tensorboard"]).name for record in records] == ["A2C_1", "A2C_2", "A2C_3"]
    assert (folder(3) / "rl_model_20_steps.zip").exists()
    assert cli(*words_of(records[2]["command"]))[0] == 0  # the third ran on a worker that had been used
    assert have_same_weights(folder(3), folder(4))
    assert not have_same_weights(folder(3), folder(2))
    assert record_of(folder(4))["test_score"] == records[2]["test_score"]

    finals = [canter.evaluate(folder(number), which="final", seed="test").mean_return for number in (1, 2, 3)]
    bests = [record["test_score"] for record in records]
    assert finals != bests
    assert f"final models: {statistics.mean(finals):.1f} +/- {statistics.stdev(finals):.1f}, over 3 seeds" in out
    assert f"best models: {statistics.mean(bests):.1f} +/- " in out


def test_a_failed_seed_loses_no_other_and_each_has_a_new_callback(cli, inline):
    fails = RunSpec.of_env("any").model_copy(update={"seed": 1}).seeds.train
    Path("counting.py").write_text(CONFIG.format(fails=fails))
    status, out, err = cli("train", *SMALL, "--seeds", 3, "-conf", "counting.py")
    assert [record_of(folder(number))["status"] for number in (1, 2, 3)] == ["finished", "failed", "finished"]
    assert (status, err.count("RuntimeError: the gearbox jammed"), "1 of 3 seeds failed (1)" in err) == (1, 1, True)
    assert "over only 2 of 3 seeds" in out
    assert f"--resume {folder(2)} -conf counting.py" in out
    assert canter.Run(folder(3)).metrics["mine/calls"].values[-1] == 40


def test_a_lost_worker_goes_on_in_the_same_folder(cli):
    flags = ["--env", "faults:Faulty-v0", "--env-kwargs", "fault:die", "at:30", "--resume-interval", 1e-6]
    status, _, err = cli("train", *SMALL, "--eval-episodes", 0, *flags, "--seeds", 1)
    assert (status, "Trying again" in err) == (0, True)
    (run,) = Path("logs/a2c").iterdir()
    assert (record_of(run)["step"], len(record_of(run)["resumes"])) == (40, 1)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--seed", 0], "--seed does not go with --seeds"),
        (["--resume"], "--resume does not go with --seeds"),
        (["--teleop"], "a person drives one run"),
        (["--record", "data"], "one dataset would mix"),
        (["--ray", "local"], "canter benchmark --ray"),
        (["--vec-env", "ray"], "canter benchmark --ray"),
        (["-optimize"], "use --n-seeds"),
        (["--seeds", 0], "For that seed, use --seed 0"),
        (["--seeds", 4, 4], "has 4 twice"),
        (["--seeds", "1e12"], "at most 1,000"),
        (["--n-jobs", 0], "--n-jobs should be"),
        (["--n-jobs", 2, "--verbose", 2], "would mix the tables"),
        (["--n-jobs", 2, "-params", "single_env:True"], "--n-jobs must be 1"),
        (["-params", "gama:0.5"], "-params: a2c has no setting 'gama'"),
        (["--n-jobs", 2, "--env-kwargs", "ofset:1"], "ofset"),
    ],
)
def test_a_mistake_is_one_line_and_leaves_nothing(flags, message, cli, inline):
    status, _, err = cli("train", *SMALL, "--seeds", 3, *flags)
    assert (status, message in err, err.count("\n"), list(Path().iterdir())) == (2, True, 1, [])


@pytest.mark.parametrize(
    "flags", ["--seeds 1 2 -n 5 --n-jobs -1", "--n-j=2 -n 5 --seeds=3", "--seeds 2 --seeds 3 -n 5 --n-job 2"]
)
def test_a_seeds_command_loses_only_the_flags_of_all_seeds(flags):
    command = with_seeds(f"canter train -f 'my logs' {flags} --n-eval-envs 2", ["--seed", 1])
    assert command == "canter train -f 'my logs' -n 5 --n-eval-envs 2 --seed 1"


@pytest.mark.skipif(os.name != "posix", reason="it signals a process")
def test_a_signal_saves_every_run_and_the_printed_commands_finish_them(cli, tmp_path):
    flags = [*SMALL, "-n", 10**7, "--eval-freq", -1, "--seeds", 3, "--n-jobs", 2]
    with training(tmp_path, *flags) as process:
        wait_until(lambda: (folder(2) / "run.json").exists() and len(canter.Run(folder(2)).episodes.steps), process)
        process.send_signal(signal.SIGINT)
        out, _ = process.communicate(timeout=60)
    assert process.returncode == 130
    assert [record_of(run)["status"] for run in sorted(Path("logs/a2c").iterdir())] == ["interrupted"] * 2
    commands = out.partition("To go on:\n")[2].splitlines()
    steps = max(record_of(folder(number))["step"] for number in (1, 2)) + 5
    assert [cli(*words_of(command), "-n", steps)[0] for command in commands] == [0, 0, 0]
    runs = [canter.Run(folder(number)) for number in (1, 2, 3)]
    assert [(run.seed, run.status) for run in runs] == [(0, "finished"), (1, "finished"), (2, "finished")]


def test_in_python_each_seed_gets_a_copy_of_the_callers_objects(cli, capsys):
    class Count(BaseCallback):
        def _on_step(self):
            self.logger.record("mine/calls", self.n_calls)
            return True

    def make_env():
        return TimeLimit(toys.Aim(offset=0.0), 10)

    runs = canter.train("a2c", make_env, 40, seeds=range(4, 6), callback=Count(), eval_episodes=1, verbose=0)
    assert [(run.seed, run.metrics["mine/calls"].values[-1]) for run in runs] == [(4, 40), (5, 40)]
    assert record_of(runs[1].path)["command"] == "canter.train('a2c', make_env, seed=5, ...)"
    assert capsys.readouterr() == ("", "")
    single = canter.train("a2c", make_env, 40, seed=5, eval_episodes=1, verbose=0)
    assert single.test_score == runs[1].test_score


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"seeds": 2, "seed": 0}, "seed does not go with seeds"),
        ({"n_jobs": 2}, "it needs seeds"),
        ({"seeds": []}, "seeds: list should have at least 1 item"),
        ({"seeds": [-1]}, "seeds: input should be greater than or equal to 0"),
        ({"seeds": True}, "seeds: "),
        ({"seeds": 2, "njobs": 2}, "Did you mean 'n_jobs'"),
    ],
)
def test_mistakes_in_python(options, message, cli, inline):
    with pytest.raises(canter.CanterError, match=message):
        canter.train("a2c", "toys:Aim-v0", 40, **options)


def test_python_raises_if_every_seed_fails(cli, inline):
    with pytest.raises(canter.RunError, match=r"(?s)every seed failed.*gearbox"):
        canter.train("a2c", "faults:Faulty-v0", 40, seeds=2, env_kwargs={"fault": "raise"})
