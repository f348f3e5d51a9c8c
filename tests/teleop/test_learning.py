"""`train --teleop`, in the real window."""

import itertools
import os
import signal
import threading
from pathlib import Path

import numpy as np
import pygame
import pytest
import stable_baselines3
from harness import SMALL_FLAGS, record_of
from lanes import Lane, write_encoder
from windows import post, press, tap, until

import canter
from canter.algos.registry import ALGOS

RUN = Path("logs/sac/EndlessLane-v0_1")
LIMIT = "env_wrapper:[{canter.wrappers.SteeringRateLimit: {max_change: 0.125}}]"


def command(*settings, algo="sac", engine="sb3"):
    """One env only, so that it is the last that was made."""
    start = ["train", "--teleop", "--algo", algo, "--env", "lanes:EndlessLane-v0", "--key-map", "keys.yml"]
    encoder = ["-vae", write_encoder("vae.safetensors"), "--engine", engine]
    return [*start, *encoder, *SMALL_FLAGS, "learning_starts:4", "single_env:true", *settings]


def stored(run=RUN):
    (path,) = run.glob("resume_buffer_*.npz")
    with np.load(path) as columns:
        names = "actions", "rewards", "dones", "timeouts", "observations"
        return {name: np.squeeze(columns[f"arrays/{name}"][: columns["numbers/pos"]]) for name in names}


def steps_left(shown):
    return int(shown.score.split()[-5].replace(",", ""))


def agent_drives(count):
    start = steps_left((yield from until(lambda shown: not shown.is_manual)))
    return (yield from until(lambda shown: steps_left(shown) <= start - count))


def learner_is_ready():
    return until(lambda shown: "learn" not in shown.note)


@pytest.mark.parametrize("engine", ["sb3", "jax"])
def test_a_takeover_pays_the_penalty_and_closing_saves(engine, drive):
    def script():
        yield
        tap("m")
        yield from agent_drives(10)
        tap("m")
        yield from until(lambda shown: shown.is_manual)
        yield from learner_is_ready()
        post(pygame.QUIT)

    status, out, _ = drive(script, *command(engine=engine))
    buffer, lane, record = stored(), Lane.made[-1], record_of(RUN)
    steps = len(buffer["rewards"])
    assert (status, record["status"], record["resume_step"], lane.resets) == (0, "interrupted", steps, 1)
    assert "To go on:" in out
    assert buffer["dones"].tolist() == [0] * (steps - 1) + [1]
    assert (buffer["rewards"][-1], buffer["timeouts"].sum()) == (-500, 0)
    # The person's steps, all at rest, are before and after the agent's and in neither the buffer nor the log.
    first = next(index for index, action in enumerate(lane.actions) if action != 4)
    assert 4 + 2 * buffer["actions"] == pytest.approx(lane.actions[first : first + steps], abs=1e-5)
    encode = canter.load(RUN).make_env().observation
    assert np.array_equal(buffer["observations"][0], encode(lane.frames[first - 1]))
    lines = (RUN / "0.monitor.csv").read_text().splitlines()[2:]
    assert [[float(cell) for cell in line.split(",")[:2]] for line in lines] == [
        [pytest.approx(buffer["rewards"].sum(), abs=1e-3), steps]
    ]
    assert stable_baselines3.SAC.load(RUN / "resume.zip")._n_updates == steps - 4


@pytest.mark.parametrize(
    "setting",
    [
        "gamma:0.9999",
        "normalize:true",
        "env_wrapper:[{gymnasium.wrappers.ClipReward: {min_reward: -1, max_reward: 1}}]",
        "env_wrapper:[{canter.wrappers.TruncatedOnSuccessWrapper: {reward_offset: -10}}]",
    ],
)
def test_a_takeover_that_could_pay_more_than_going_on_keeps_the_further_costs(setting, drive):
    def script():
        yield
        tap("m")
        yield from agent_drives(10)
        tap("m")
        yield from until(lambda shown: shown.is_manual)
        tap("q")

    assert drive(script, *command(setting))[0] == 0
    buffer = stored()
    assert (buffer["dones"].sum(), buffer["timeouts"][-1]) == (1, 1)
    assert buffer["rewards"][-1] == pytest.approx(-1 if "Clip" in setting else -510 if "offset" in setting else -500)


def test_training_needs_a_price_for_a_takeover_and_a_buffer_that_knows_truncations(cli):
    Path("keys.yml").write_text("actions: [{name: aim}]")
    status, _, err = cli(*command())
    assert (status, "training needs a takeover_reward" in err, RUN.exists()) == (2, True, False)
    status, _, err = cli(*command("replay_buffer_kwargs:{handle_timeout_termination: false}"))
    assert (status, "needs handle_timeout_termination" in err) == (2, True)


def test_the_person_drives_and_is_obeyed_while_it_learns(drive, monkeypatch):
    updating, may_end, update = threading.Event(), threading.Event(), stable_baselines3.SAC.train

    def endless_update(model, **arguments):
        updating.set()
        may_end.wait(120)
        update(model, **arguments)

    monkeypatch.setattr(stable_baselines3.SAC, "train", endless_update)

    def script():
        yield
        tap("m")
        yield from agent_drives(6)
        tap("m")
        yield from until(lambda _: updating.is_set())
        press("d")
        yield from until(lambda _: Lane.made[-1].actions[-3:] == [6, 6, 6])
        tap("m")
        assert (yield from until(lambda shown: "once it has learned" in shown.note)).is_manual
        may_end.set()
        yield from agent_drives(3)
        tap("q")

    assert drive(script, *command())[0] == 0


@pytest.mark.parametrize("engine", ["sb3", "jax"])
def test_manual_steps_are_stored_as_executed_and_in_the_policys_units(engine, drive):
    def script():
        yield
        press("d")
        tap("b")
        yield from until(lambda _: Lane.made[-1].actions[-2:] == [6, 6])
        tap("q")

    assert drive(script, *command(LIMIT, "normalize:true", "frame_stack:2", engine=engine))[0] == 0
    buffer = stored()
    assert buffer["actions"][:5].tolist() == [0.25, 0.5, 0.75, 1, 1]
    assert (4 + 2 * buffer["actions"]).tolist() == Lane.made[-1].actions[-len(buffer["actions"]) :]
    assert (buffer["dones"].sum(), buffer["dones"][-1], buffer["timeouts"][-1]) == (1, 1, 1)
    assert not buffer["observations"][0, :4].any()  # a fresh stack


def test_a_takeover_just_before_quitting_keeps_its_penalty(drive):
    def script():
        yield
        tap("m")
        yield from agent_drives(6)
        tap("m", "q")

    assert drive(script, *command())[0] == 0
    buffer = stored()
    assert (buffer["rewards"][-1], buffer["dones"][-1], buffer["timeouts"].sum()) == (-500, 1, 0)


def test_manual_steps_end_at_the_budget_and_are_learned_from_at_the_middle_of_a_falling_rate(drive):
    def script():
        yield
        tap("b")
        yield from until(lambda shown: steps_left(shown) < 20)

    assert drive(script, *command("learning_rate:lin_0.01"), "-n", "20")[0] == 0
    assert (record_of(RUN)["status"], record_of(RUN)["step"], len(stored()["rewards"])) == ("finished", 20, 20)
    model = stable_baselines3.SAC.load(RUN / "resume.zip")
    assert model._n_updates == 16
    assert model.actor.optimizer.param_groups[0]["lr"] == pytest.approx(0.004)  # that of step 12, between 4 and 20


def test_dqn_stores_the_persons_choice(drive):
    Path("keys.yml").write_text(
        "takeover_reward: -500\nactions: [{name: idle}, {name: one, key: 1}, {name: two, key: 2}]"
    )

    def script():
        yield
        press("2")
        tap("b")
        yield from until(lambda _: Lane.made[-1].actions[-5:] == [2] * 5)
        tap("q")

    assert drive(script, *command("env_kwargs.is_discrete:true", algo="dqn"))[0] == 0
    assert set(stored(Path("logs/dqn/EndlessLane-v0_1"))["actions"]) == {2}


@pytest.mark.parametrize(("engine", "status"), [("sb3", 0), ("jax", 0), ("sb3", 128 + signal.SIGINT)])
def test_a_stop_cuts_the_updates_short_but_keeps_what_the_person_drove(engine, status, drive):
    def script():
        yield
        tap("m")
        yield from agent_drives(6)
        press("d")
        tap("b", "m")
        yield from until(lambda _: Lane.made[-1].actions[-20:] == [6] * 20)
        os.kill(os.getpid(), signal.SIGINT) if status else tap("q")

    assert drive(script, *command("gradient_steps:1e9", engine=engine))[0] == status
    buffer, actions = stored(), Lane.made[-1].actions
    driven = actions[next(index for index, action in enumerate(actions) if action != 4) :]
    assert 4 + 2 * buffer["actions"] == pytest.approx(driven, abs=1e-5)
    assert (record_of(RUN)["resume_step"], buffer["dones"].sum()) == (len(driven), 2)


@pytest.mark.parametrize("stuck_in", ["the env", "an evaluation"])
def test_a_signal_leaves_what_would_never_end(stuck_in, drive):
    def script():
        yield
        tap("m")
        yield from agent_drives(6)
        if stuck_in == "the env":
            Lane.made[-2].step = lambda _: (os.kill(os.getpid(), signal.SIGTERM), threading.Event().wait(120), 1 / 0)
        else:
            tap("m")
            yield from until(lambda _: Lane.made[-1].actions)
            os.kill(os.getpid(), signal.SIGTERM)

    assert drive(script, *command("single_env:false", "eval_freq:1"))[0] == 128 + signal.SIGTERM
    assert record_of(RUN)["resume_step"] == len(stored()["rewards"]) >= 6


def test_a_change_of_hands_does_not_jerk_the_steering(drive):
    def script():
        yield
        press("d")
        yield from until(lambda _: Lane.made[-1].actions[-1] > 5.99)
        tap("b")
        yield from until(lambda shown: len(Lane.made[-1].actions) > 100 and shown.keys[3][2])
        tap("q")

    smoothing = ", {canter.wrappers.ActionSmoothingWrapper: {smoothing_coef: 0.1}}]"
    assert drive(script, *command(LIMIT.replace("]", smoothing)))[0] == 0
    assert min(itertools.dropwhile(lambda action: action <= 5.99, Lane.made[-1].actions)) > 5.99


@pytest.mark.slow
@pytest.mark.parametrize(
    "algo", [name for name, algo in ALGOS.items() if algo.off_policy and not name.startswith("skill")]
)
def test_every_off_policy_algorithm_learns_under_a_person(algo, drive):
    is_discrete = algo.endswith("dqn")
    if is_discrete:
        Path("keys.yml").write_text(
            "takeover_reward: -500\nactions: [{name: idle}, {name: one, key: 1}, {name: two, key: 2}]"
        )

    def script():
        yield
        tap("m")

    settings = [f"env_kwargs.is_discrete:{is_discrete}", "env_kwargs.max_episode_steps:50", "single_env:false"]
    settings += ["gamma:0", "learning_rate:0.005", "train_freq:1", "learning_starts:100", "n_timesteps:1500"]
    words = command(*settings, "policy_kwargs:{net_arch: [32, 32]}", algo=algo, engine="auto")
    write_encoder("vae.safetensors", z_size=16)
    assert drive(script, *words)[0] == 0
    # The best constant action earns -50 an episode. Of the choices, 2 earns -100 and 1 earns -150.
    assert record_of(f"logs/{algo}/EndlessLane-v0_1")["test_score"] > (-115 if is_discrete else -30)


def test_testing_and_resetting_are_no_failures(drive):
    def script():
        yield
        lane = Lane.made[-1]
        tap("m")
        yield from agent_drives(3)
        tap("r")
        yield from until(lambda _: lane.resets == 2)
        yield from agent_drives(3)
        tap("t")
        left = steps_left((yield from until(lambda shown: shown.note == "testing")))
        taken = len(lane.actions)
        assert steps_left((yield from until(lambda _: len(lane.actions) > taken + 5))) == left
        assert lane.resets == 2
        tap("q")

    assert drive(script, *command())[0] == 0
    buffer, lane, agent = stored(), Lane.made[-1], canter.load(RUN)
    assert buffer["dones"].sum() == buffer["timeouts"].sum() == 2
    assert lane.actions[-1] == agent.act(agent.make_env().observation(lane.frames[-2]))[0]


def test_a_signal_saves_it_and_a_resume_reopens_the_window_and_finishes(drive, cli):
    def until_the_signal():
        yield
        tap("m")
        yield from agent_drives(5)
        os.kill(os.getpid(), signal.SIGTERM)

    def to_the_end():
        yield
        tap("m")

    words = command("single_env:false", "env_kwargs.max_episode_steps:20", "eval_freq:10")
    status, _, err = cli(*words, "n_envs:4")
    assert (status, "n_envs: 4 cannot be honoured" in err) == (2, True)
    assert drive(until_the_signal, *words)[0] == 128 + signal.SIGTERM
    total = record_of(RUN)["resume_step"] + 30
    assert drive(to_the_end, "train", "--resume", "-n", total)[0] == 0
    record = record_of(RUN)
    assert (record["status"], record["step"], len(stored()["rewards"])) == ("finished", total, total)
    assert len(np.load(RUN / "evaluations.npz")["timesteps"]) > 1


def test_an_envs_error_ends_both_threads_and_leaves_a_resume_checkpoint(drive):
    def script():
        yield from learner_is_ready()
        tap("m")
        yield from agent_drives(3)
        Lane.made[-1].breaks_after = len(Lane.made[-1].actions) + 1

    threads = threading.active_count()
    with pytest.raises(RuntimeError, match="the simulator broke"):
        drive(script, *command())
    assert (record_of(RUN)["status"], threading.active_count()) == ("failed", threads)
    assert record_of(RUN)["resume_step"] == len(stored()["rewards"]) > 3


def test_the_cars_own_penalty_grows_with_its_speed(drive):
    def script():
        yield from learner_is_ready()
        tap("m")
        yield from agent_drives(10)
        tap("m")
        yield from until(lambda shown: shown.is_manual)
        tap("q")

    words = ["train", "--teleop", "--algo", "sac", "--env", "DriveBullet-v0", "--random-features", "--engine", "sb3"]
    assert drive(script, *words, "-params", "env_wrapper:null")[0] == 0
    assert -20 < stored(Path("logs/sac/DriveBullet-v0_1"))["rewards"][-1] < -10.1


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--teleop", "--algo", "ppo"], "ppo has none. These have: crossq, ddpg"),
        (["--teleop", "--algo", "sac", "--vec-env", "subproc"], "cannot have --vec-env subproc"),
        (["--teleop", "--algo", "sac", "-optimize"], "--teleop is for a single run"),
        (["--algo", "sac", "--record-folder", "frames"], "--record-folder needs --teleop"),
    ],
)
def test_what_cannot_be_driven_is_refused(words, message, cli):
    status, _, err = cli("train", "--env", "Pendulum-v1", *words)
    assert status == 2
    assert message in err
