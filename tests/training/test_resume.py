"""What a resume restores. test_signals.py, test_kills.py and test_failures.py stop the runs in other ways."""

import contextlib
import copy
import json
import shlex
import shutil

import faults
import jax
import numpy as np
import pytest
import torch
import toys
from harness import ROOT, load, record_in, record_of, small_spec, train_in, with_data
from stable_baselines3.common.callbacks import BaseCallback
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator as TensorAccumulator

import canter
from canter.algos.registry import ALGOS
from canter.runs.checkpoint import read_checkpoint
from canter.runs.curves import read_episodes, read_terms
from canter.runs.monitor_file import read_monitor
from canter.training.outputs import Outputs
from canter.training.train import train

PICK, FALLING = {"env": "toys:Pick-v0"}, {"learning_rate": "lin_1e-3"}
HER = {"replay_buffer_class": "HerReplayBuffer", "replay_buffer_kwargs": {"copy_info_dict": True}}
CASES = {
    **{
        algo: {"algo": algo}
        for algo in ("a2c", "bc", "crossq", "marwil", "ppo", "ppo_lstm", "sac", "td3", "tqc", "trpo", "xqc")
    },
    **{algo: {"algo": algo, **PICK} for algo in ("dqn", "ppo_lstm_mask", "ppo_mask", "qrdqn")},
    "ppo_lstm on the engine": {"algo": "ppo_lstm", "engine": "jax"},
    "skill_ddpg": {"algo": "skill_ddpg", "env": "crates:Throw-v0", "noise": "pepsnorm_0.1_0.2"},
    "parameter noise": {
        "engine": "jax",
        "layer_norm": True,
        "noise": "adaptive-param_0.2,ou_0.2",
        "hyperparams": {"gradient_steps": 8},
    },
    "priorities": {"algo": "dqn", "prioritized_replay": True, **PICK},
    "a3c": {"algo": "a3c", "n_envs": 1},
    "ars": {"algo": "ars", "n_envs": 1, "hyperparams": {"zero_policy": False}},
    "ddpg on the engine": {"algo": "ddpg", "engine": "jax"},
    "td3 on the engine, n-step": {"engine": "jax", "overlap": True, "hyperparams": {"n_steps": 3}},
    "a buffer that has wrapped": {"hyperparams": {"buffer_size": 30}},
    "her": {"algo": "dqn", "env": "toys:Bits-v0", "normalize": None, "hyperparams": HER},
}


class Snapshot(BaseCallback):
    """The model's state as it ends one stretch, or as it starts the next."""

    def take(self):
        model, buffer = self.model, getattr(self.model, "replay_buffer", None)
        counts = ("num_timesteps", "_n_updates", "_episode_num", "_n_calls", "exploration_rate")
        numbers = {name: getattr(model, name, None) for name in counts}
        numbers["recent"] = [episode["r"] for episode in model.ep_info_buffer]
        for name in ("pos", "full", "observations", "next_observations", "actions", "rewards", "priorities", "highest"):
            numbers[name] = getattr(buffer, name, None)
        numbers["noise"] = [getattr(explorer, "scale", None) for explorer in getattr(model, "explorers", ())]
        numbers["infos"] = list(np.ravel(getattr(buffer, "infos", [])))
        if normalizer := model.get_vec_normalize_env():
            numbers["returns"] = vars(normalizer.ret_rms)
        tensors = {name: part.get("state", part) for name, part in model.get_parameters().items()}
        tensors |= {name: getattr(model, name) for name in ("weights", "log_ent_coef") if hasattr(model, name)}
        return copy.deepcopy(numbers), {
            name: jax.tree.map(lambda t: t.detach().clone(), part) for name, part in tensors.items()
        }

    def _on_training_start(self):
        self.first, self.rates = self.take(), {}

    def _on_rollout_start(self):
        self.rates[self.model.num_timesteps] = self.model.lr_schedule(self.model._current_progress_remaining)

    def _on_step(self):
        return True

    def _on_training_end(self):
        self.last = self.take()


def interrupted(folder, at=70, callbacks=(), outputs=None, hyperparams=None, **fields):
    fields = {"n_timesteps": 256, "policy": None, "callback": {"faults.SignalAt": {"steps": [at]}}} | fields
    spec = small_spec(FALLING | (hyperparams or {}), **fields)
    outcome = train(with_data(folder, spec), Outputs(log_folder=folder, **outputs or {}), callbacks)
    assert outcome.record.status == "interrupted"
    return outcome.run


def test_every_algorithm_is_covered():
    assert {case.get("algo", "td3") for case in CASES.values()} == set(ALGOS) - {"skill_dqn"}  # which is dqn


@pytest.mark.parametrize(
    ("case", "engines"),
    [
        *((case, ()) for case in CASES),
        *((case, ("jax", "sb3")) for case in ("a2c", "ppo", "sac", "tqc", "her")),
        *((case, ("sb3", "jax")) for case in ("a2c", "ppo", "sac", "dqn")),
    ],
    ids=str,
)
def test_learning_goes_on_from_the_very_state_at_which_it_stopped(case, engines, tmp_path):
    before, after = Snapshot(), Snapshot()
    first, second = ({"engine": engine} for engine in engines) if engines else ({}, {})
    fields = {"n_envs": 2, "normalize": True, "eval_freq": 50} | CASES[case] | first
    run = interrupted(tmp_path, callbacks=[before], **fields)
    result = canter.resume(run.path, callback=after, **second)
    np.testing.assert_equal(after.first[0], before.last[0])
    torch.testing.assert_close(after.first[1], before.last[1], rtol=0, atol=0)
    assert list(after.rates.values()) == pytest.approx([1e-3 * (1 - step / 256) for step in after.rates])
    assert (result.path, result.status) == (run.path, "finished")
    assert 256 <= result.step < 300
    evaluations = np.load(run.evaluations)
    assert [step // 50 for step in evaluations["timesteps"]] == [1, 2, 3, 4, 5, 5]
    assert evaluations["results"].mean(axis=1).max() == result.best_score


@pytest.mark.parametrize(("first", "second"), [("sb3", "jax"), ("jax", "sb3")])
def test_warm_up_and_the_opening_episodes_are_not_repeated(first, second, tmp_path):
    run, seen = interrupted(tmp_path, at=45, engine=first, n_timesteps=90, hyperparams={"n_steps": 3}), {}

    def look(callback):
        seen["buffer"] = callback.model.replay_buffer
        with getattr(callback.model, "borrowing_torch", contextlib.nullcontext)():
            greedy = callback.model.predict(callback.model._last_obs)[0]
        np.testing.assert_allclose(callback.locals["actions"], greedy, atol=1e-4)

    canter.resume(run.path, callback=toys.Call(look), engine=second)
    buffer = seen["buffer"]
    assert (buffer.pos, len(np.unique(buffer.observations[:90, 0, 1]))) == (90, 90)
    assert (buffer.dones[44], buffer.timeouts[44]) == (1, 1)  # or n-step returns would cross the gap
    assert record_of(run.path)["engine"] == second


def test_logs_and_tensorboard_continue(tmp_path):
    outputs = {"tensorboard_log": tmp_path / "tb", "log_interval": 1}
    run = interrupted(tmp_path, at=100, algo="dqn", n_timesteps=200, outputs=outputs, **PICK)
    earlier = run.monitor(0).read_text()
    with run.monitor(0).open("a") as file:
        file.write("9.0,10,99\n3.0,1")  # as after a kill
    canter.resume(run.path)
    assert run.monitor(0).read_text().startswith(earlier)
    times = [float(row.split(",")[2]) for row in run.monitor(0).read_text().splitlines()[2:]]
    assert (len(times), times) == (20, sorted(times))
    assert read_terms(run)["hit"].steps.tolist() == list(range(10, 210, 10))
    events = EventAccumulator(str(tmp_path / "tb/Pick-v0/DQN_1")).Reload().Scalars("rollout/ep_rew_mean")
    assert [event.step for event in events] == list(range(10, 210, 10))


def test_a_better_model_from_after_the_resume_checkpoint_is_kept(tmp_path):
    run = interrupted(tmp_path, at=20, eval_freq=50, n_timesteps=100, env_kwargs={"offset": 0})
    saved = {path: path.read_bytes() for path in (run.record, *run.path.glob("resume*"))}
    better = canter.resume(run.path, 1000)
    best = run.best_model.read_bytes()
    for path, content in saved.items():
        path.write_bytes(content)
    run.evaluations.unlink()  # as if killed between the best model and its row
    again = canter.resume(run.path)
    assert (again.step, again.best_score, run.best_model.read_bytes()) == (100, better.best_score, best)
    assert np.load(run.evaluations)["results"].mean(axis=1).max() == better.best_score


def test_resume_alone_takes_the_newest_unfinished_run_and_n_is_a_new_total(tmp_path, cli):
    older, newer = (interrupted(tmp_path / "logs", n_timesteps=100) for _ in range(2))
    train_in(tmp_path / "logs", small_spec())
    assert "Resuming logs/td3/Aim-v0_2 at step 70 of 100" in cli("train", "--resume")[1]
    assert "Resuming logs/td3/Aim-v0_1 at step 70 of 90" in cli("train", "--resume", "-n", "90")[1]
    assert "no unfinished run" in cli("train", "--resume")[2]
    assert "nothing left to do" in cli("train", "--resume", newer.path)[1]
    assert cli("train", "--resume", shutil.move(older.path, "moved"), "-n", "130")[0] == 0
    assert read_checkpoint(tmp_path / "moved/Aim-v0.zip").step == 130
    assert len({entry["seed"] for entry in record_of("moved")["resumes"]}) == 2


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("-n 10", "at step 70, past 10"),
        ("--seed 3", "keeps its seed"),
        ("-params gamma:0.5", "keeps its hyperparams"),
        ("-conf my.yml", "would be ignored"),
    ],
)
def test_what_cannot_change_is_refused_and_nothing_is_touched(words, message, tmp_path, cli):
    run = interrupted(tmp_path)
    files = {path: path.read_bytes() for path in run.path.glob("*.*")}
    status, _, err = cli("train", "--resume", run.path, *words.split())
    assert (status, message in err) == (2, True)
    assert files == {path: path.read_bytes() for path in run.path.glob("*.*")}


def test_a_python_config_runs_again_only_when_it_is_named(tmp_path, cli):
    config = "import faults; hyperparams = {'Aim-v0': dict(n_timesteps=60, callback=faults.SignalAt([20, 40]))}"
    (tmp_path / "my config.py").write_text(config)
    status, out, _ = cli("train", "--algo", "a2c", "--env", "Aim-v0", "-conf", "my config.py")
    assert (status, out.endswith("train --resume logs/a2c/Aim-v0_1 -conf 'my config.py'\n")) == (143, True)
    assert "Add: -conf 'my config.py'" in cli("train", "--resume")[2]
    assert [cli("train", "--resume", "-conf", "my config.py")[0] for _ in range(2)] == [143, 0]


def test_in_python_a_signal_ends_the_program_once_the_run_is_safe(tmp_path):
    callbacks = [faults.SignalAt([20], "SIGINT")]
    with pytest.raises(KeyboardInterrupt):
        canter.train("a2c", "toys:Aim-v0", 40, log_folder=tmp_path, callback=callbacks)
    with pytest.raises(canter.CanterError, match="had callback objects"):
        canter.resume(tmp_path / "a2c/Aim-v0_1")
    assert canter.resume(tmp_path / "a2c/Aim-v0_1", callback=[]).step == 40


@pytest.mark.parametrize("name", ["resume.zip", "resume_buffer_*", "best_model.zip", "run.json"])
def test_a_damaged_file_is_named_and_the_newest_good_checkpoint_offered(name, tmp_path, cli):
    run = interrupted(tmp_path, eval_freq=50, save_freq=30)
    (damaged,) = run.path.glob(name)
    damaged.write_bytes(damaged.read_bytes()[:300])
    status, _, err = cli("train", "--resume", run.path)
    assert (status, err.count("\n")) == (2, 1)
    assert f"{damaged} is damaged" in err
    assert f"The newest good checkpoint is {run.final_model} (step 70)" in err


def test_a_zip_that_is_cut_anywhere_is_called_damaged(tmp_path):
    """Past its first weights, what is left ends in a whole zip of torch's."""
    run = interrupted(tmp_path)
    content = run.resume_checkpoint.read_bytes()
    for size in range(0, len(content), len(content) // 12):
        run.resume_checkpoint.write_bytes(content[:size])
        with pytest.raises(canter.CanterError, match=r"resume.zip is damaged.*newest good checkpoint is .*Aim-v0.zip"):
            canter.load(run.resume_checkpoint)


@pytest.mark.parametrize(
    ("name", "damage", "episodes"),
    [
        ("0.monitor.csv", lambda content: content.replace(b",10,", b",\xff\0,", 1), 15),
        ("0.monitor.csv", lambda content: content.replace(b",", b";"), 6),
        ("0.monitor.csv", lambda content: bytes(len(content)), 6),
        ("0.terms.jsonl", lambda content: b"?" + content[1:], 16),
        ("evaluations.npz", lambda content: content[:300], 16),
    ],
)
def test_a_damaged_log_is_set_aside_and_blocks_nothing(name, damage, episodes, tmp_path, cli):
    run = train_in(tmp_path, small_spec(algo="dqn", **PICK)).run
    (run.path / name).write_bytes(damaged := damage((run.path / name).read_bytes()))
    status, _, err = cli("train", "--resume", run.path, "-n", 160)
    assert (status, record_of(run.path)["status"]) == (0, "finished")
    assert f"{name} is damaged" in err
    assert (run.path / f"{name}.damaged").read_bytes() == damaged
    assert len(read_monitor(run.monitor(0))) == episodes
    assert read_terms(run)
    assert read_episodes(run).steps[-6:].tolist() == list(range(110, 170, 10))
    assert np.load(run.evaluations)["timesteps"].tolist() == [100, 160]


def test_a_resume_that_cannot_start_leaves_a_finished_run_finished(tmp_path, cli):
    run = train_in(tmp_path, small_spec()).run
    before = run.record.read_bytes()
    shutil.rmtree(run.settings)
    run.settings.touch()
    assert "cannot write" in cli("train", "--resume", run.path, "-n", 150)[2]
    assert run.record.read_bytes() == before


def test_tensorboard_holds_no_step_twice_after_a_kill(tmp_path):
    outputs = {"tensorboard_log": tmp_path / "tb", "log_interval": 1}
    run = interrupted(tmp_path, at=60, algo="dqn", n_timesteps=100, outputs=outputs, **PICK)
    saved = {path: path.read_bytes() for path in (run.record, *run.path.glob("resume*"))}
    canter.resume(run.path)
    for path, content in saved.items():  # as if it had been killed before its next resume checkpoint
        path.write_bytes(content)
    canter.resume(run.path)
    folder, tag = str(tmp_path / "tb/Pick-v0/DQN_1"), "rollout/ep_rew_mean"
    for events in (EventAccumulator(folder).Reload().Scalars(tag), TensorAccumulator(folder).Reload().Tensors(tag)):
        assert [event.step for event in events] == list(range(10, 110, 10))


def test_recording_goes_on_but_only_where_the_run_has_recorded(tmp_path, cli):
    data = tmp_path / "episodes"
    run = interrupted(tmp_path, at=60, algo="dqn", n_timesteps=100, outputs={"record": data}, **PICK)
    spec = small_spec(algo="dqn", **PICK)
    assert f"Recording goes on, to {data}" in cli("train", "--resume", run.path)[1]
    assert len(load(spec, data).lengths) == 10

    others = record_in(tmp_path / "others", spec, episodes=1)
    for total, place in ((120, others), (140, tmp_path / "new")):
        record = record_of(run.path)
        record["reporting"] |= {"recording": {"output": str(place)}, "tensorboard": str(others)}
        run.record.write_text(json.dumps(record))
        assert f"add: --record {place}" in cli("train", "--resume", run.path, "-n", total)[2]
    assert (len(list(others.iterdir())), len(load(spec, others).lengths)) == (1, 1)
    assert not (tmp_path / "new").exists()


def test_auto_counts_when_it_is_given(tmp_path, cli):
    run = interrupted(tmp_path, engine="jax", at=20)
    assert "Engine: jax" in cli("train", "--resume", run.path, "-n", 25)[1]
    assert "Engine: sb3" in cli("train", "--resume", run.path, "-n", 30, "--engine", "auto", "--device", "auto")[1]


@pytest.mark.parametrize("name", ["[a-z]* ?", "-dash", "~draft", "a'b\"c $HOME; {x} %s", "é\N{SNOWMAN}"])
def test_paths_are_literal_text(name, tmp_path, cli):
    callback = "callback:{faults.SignalAt: {steps: [20]}}"
    out = cli("train", "--algo", "a2c", "--env", "toys:Aim-v0", "-n", 40, f"-f={name}", "-params", callback)[1]
    words = shlex.split(out.rpartition("To go on: ")[2])
    assert cli(*words[words.index("train") :])[0] == 0
    assert cli("enjoy", f"-f={name}", "--video", "-n", "2")[0] == 0
    assert (tmp_path / name / "a2c/Aim-v0_1/videos/best_model.mp4").is_file()
    assert [run["path"] for run in json.loads(cli("runs", "--json", f"-f={name}")[1])] == [f"{name}/a2c/Aim-v0_1"]


def test_a_run_of_format_1_still_opens_whole(tmp_path, cli):
    """The fixture was written once, and must never be written anew."""
    run = shutil.copytree(ROOT / "tests/fixtures/format-1", tmp_path / "run")
    record = record_of(run)
    assert canter.load(run).act(np.array([1.0, 0.0, 0.5])) == pytest.approx([-0.46657884], abs=1e-5)
    assert f"return {record['best_score']:,.1f}" in cli("eval", run, "--seed", "evaluation")[1]
    assert json.loads(cli("runs", run, "--json")[1])[0]["status"] == "interrupted"
    assert cli("plot", run)[0] == 0
    start = Snapshot()
    assert canter.resume(run, callback=start).step == 120
    assert (start.first[0]["pos"], start.first[0]["_n_updates"]) == (60, 40)
