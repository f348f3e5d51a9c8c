"""The user's own algorithm class trains, resumes, plays and exports, and its own methods always run."""

import copy
import pickle

import numpy as np
import own_algos
import pytest
import sb3_contrib
import stable_baselines3 as sb3
import torch
from harness import SMALL, Payload, python, record_of, replace_member
from stable_baselines3.common.callbacks import BaseCallback

import canter
from canter.config.own_algos import name_of_algo
from canter.config.request import Request

ON_POLICY = {"n_steps": 16, "batch_size": 16, "n_epochs": 1, "n_envs": 1, "policy_kwargs": {"net_arch": [8]}}


class Watch(BaseCallback):
    """Keeps the model, and what `look` saw in it as training started."""

    def __init__(self, look=lambda model: None):
        super().__init__()
        self.look = look

    def _on_training_start(self):
        self.seen = copy.deepcopy(self.look(self.model))

    def _on_step(self):
        return True


@pytest.fixture
def train(tmp_path):
    def run(algo, steps=64, env="toys:Aim-v0", **options):
        is_off_policy = issubclass(algo, sb3.SAC)
        small = SMALL | {"train_freq": 8} if is_off_policy else ON_POLICY if issubclass(algo, sb3.PPO) else {}
        usual = {"seed": 0, "eval_episodes": 1, "verbose": 0, "log_folder": tmp_path / "logs"}
        return canter.train(algo, env, steps, **usual | small | options)

    return run


@pytest.mark.parametrize(
    ("given", "name"),
    [
        (own_algos.MySAC, "own_algos:MySAC"),
        ("own_algos.MySAC", "own_algos:MySAC"),
        (sb3.SAC, "sac"),
        ("sb3_contrib:RecurrentPPO", "ppo_lstm"),
        ("TD3", "td3"),
    ],
)
def test_an_algorithm_has_one_name_however_it_is_given(given, name):
    assert name_of_algo(given) == name


def test_a_subclass_takes_the_preset_of_its_nearest_base():
    class Mine(sb3.DDPG):  # which is a subclass of TD3
        pass

    ours, stock = (Request(algo, "Pendulum-v1").spec(0) for algo in (Mine, "ddpg"))
    assert (ours.base_algo, ours.algo_name) == ("ddpg", "Mine")
    assert ours.as_preset() == stock.as_preset()


def test_a_preset_leaves_out_what_the_constructor_fixes_or_lacks():
    fixed = Request(own_algos.FixedGamma, "MountainCarContinuous-v0")
    assert "gamma" in Request("sac", "MountainCarContinuous-v0").settings
    assert "gamma" not in fixed.settings
    assert "(without gamma)" in fixed.entry_origin
    assert Request(own_algos.Narrow, "CartPole-v1").spec(0).hyperparams.keys() == {"learning_rate"}


def test_a_subclass_runs_its_own_update_with_its_own_arguments(train):
    run = train(own_algos.MySAC, bonus=-0.5, shape=(3, 4), callback=(watch := Watch()))
    assert type(watch.model) is own_algos.MySAC
    assert (watch.model.bonus, watch.model.shape, watch.model.bursts) == (-0.5, (3, 4), 3)
    assert run.path.parent.name == "own_algos.MySAC"
    assert record_of(run)["engine"] == "sb3"
    canter.resume(run, 80, callback=(watch := Watch()), verbose=0)
    assert watch.model.bursts == 5


def test_a_subclass_that_changes_no_update_learns_what_its_base_does(train):
    runs = train(own_algos.MySAC, eval_freq=16), train(sb3.SAC, eval_freq=16, engine="sb3")
    torch.testing.assert_close(*(run.load("final").policy.state_dict() for run in runs), rtol=0, atol=0)
    assert runs[0].test_score == runs[1].test_score


def state_of_curious(model):
    parts = {name: getattr(model, name).state_dict() for name in ("predictor", "declared", "policy")}
    parts["moments"] = model.extra_optimizer.state_dict()["state"]
    numbers = [model.errors.mean, model.errors.count, *model.recent, model.recent.maxlen, model.visits[2, "key"]]
    return parts | {"log_scale": model.log_scale.detach(), "numbers": np.array(numbers), "ent_coef": model.ent_coef}


def test_a_resume_restores_all_that_the_class_keeps_without_trust(train):
    run = train(own_algos.Curious, ent_coef=0.0, callback=(first := Watch()))
    canter.resume(run, 80, callback=(second := Watch(state_of_curious)), verbose=0)
    torch.testing.assert_close(second.seen, state_of_curious(first.model), rtol=0, atol=0)
    assert second.seen["ent_coef"] == pytest.approx(0.04)
    assert second.model.log_scale != first.model.log_scale  # its optimiser still holds it
    assert second.model.visits["new"] == 0
    plain = sb3.common.save_util.load_from_zip_file(run.path / "Aim-v0.zip")[0]
    assert plain["visits"][2, "key"] == second.model.visits[2, "key"]


def test_a_new_run_takes_the_networks_and_keeps_its_own_settings(train):
    run = train(own_algos.Curious, width=3, eval_episodes=0, callback=(first := Watch()))
    train(own_algos.Curious, 16, trained_agent=run, ent_coef=0.5, callback=(second := Watch(state_of_curious)))
    torch.testing.assert_close(second.seen, state_of_curious(first.model) | {"ent_coef": 0.5}, rtol=0, atol=0)
    assert (second.model.num_timesteps, second.model.width) == (16, 3)
    with pytest.raises(canter.CanterError, match=r"the stored declared does not fit .* size mismatch"):
        train(own_algos.Curious, trained_agent=run, width=2)


def test_a_new_run_takes_what_was_learned_or_drawn_and_not_what_the_old_settings_made(train):
    run = train(own_algos.Constrained, eval_episodes=0, callback=(first := Watch()))
    watch = Watch(lambda model: (model.multiplier.item(), model.dual.state[model.multiplier]["step"].item()))
    train(own_algos.Constrained, 16, seed=1, trained_agent=run, limit=25.0, rate=0.5, callback=watch)
    model = watch.model
    assert (model.as_tensor, model.as_array, model.dual.param_groups[0]["lr"]) == (25, [25], 0.5)
    assert watch.seen == (first.model.multiplier.item(), 4)
    assert model.projection.tolist() == first.model.projection.tolist()


def test_its_own_logger_goes_on_writing_and_a_dropped_callback_is_named(train, tmp_path, capsys):
    train(own_algos.OwnLog, folder=tmp_path / "own")
    assert "train/value_loss" in (tmp_path / "own/progress.csv").read_text()
    assert "never called its callback" in capsys.readouterr().err


@pytest.mark.parametrize(("buffer", "kept"), [(own_algos.Remembering, 64), (own_algos.RememberingObjects, 0)])
def test_a_buffer_of_ones_own_resumes_whole_or_is_refilled(train, buffer, kept):
    def look(model):
        return model.replay_buffer.size(), len(model.replay_buffer.added), model.replay_buffer.tree.sums.sum()

    run = train(sb3.SAC, replay_buffer_class=buffer, save_replay_buffer=True)
    canter.resume(run.path, 72, callback=(watch := Watch(look)), verbose=0)
    assert watch.seen == (kept, kept, kept)
    train(sb3.SAC, 8, trained_agent=run, replay_buffer_class=buffer, callback=(watch := Watch(look)))
    assert watch.seen == (0, 0, 0)


def test_a_subclass_starts_from_an_agent_of_its_base(train):
    run = train(sb3.SAC, eval_episodes=0)
    train(own_algos.MySAC, 8, trained_agent=run, callback=(watch := Watch(lambda model: model.policy.state_dict())))
    torch.testing.assert_close(watch.seen, run.load().policy.state_dict())
    with pytest.raises(canter.CanterError, match="was trained with sac, not own_algos:Curious"):
        train(own_algos.Curious, trained_agent=run)


def test_state_that_only_a_pickle_holds_needs_trust_to_resume_but_not_to_play(train):
    run = train(own_algos.Lazy)
    canter.load(run).act(np.zeros(2))
    with pytest.raises(canter.CanterError, match=r"Lazy's late only as a pickle.*trust=True"):
        canter.resume(run.path, 80, verbose=0)  # the Run that `train` returned would be trusted
    canter.resume(run.path, 80, trust=True, verbose=0, callback=(watch := Watch(lambda model: model.late is not None)))
    assert watch.seen
    assert watch.model.late.param_groups[0]["params"][0] is next(watch.model.policy.parameters())


def test_a_strangers_pickle_does_not_run(train, tmp_path):
    run, marker = train(own_algos.Biased), tmp_path / "ran"
    for name in ("best_model.zip", "resume.zip"):
        replace_member(run.path / name, "canter/pickled.json", '["offset"]')
        replace_member(run.path / name, "canter/pickled.pkl", pickle.dumps(Payload(marker)))
    for attempt in (lambda: canter.load(run.path), lambda: canter.resume(run.path, 80)):
        with pytest.raises(canter.CanterError, match="trust=True"):
            attempt()
    assert not marker.exists()


def test_an_overridden_predict_acts_everywhere_and_is_not_exported(train, cli):
    run = train(own_algos.Biased)
    agent = canter.load(run.path)
    assert agent.act(np.zeros(2)) == agent.predict(np.zeros(2))[0] == 0.25
    status, _, err = cli("export", run)
    assert (status, err.count("\n")) == (2, 1)
    assert "acts through its own predict()" in err


def test_a_class_with_its_own_load_goes_through_it_and_needs_trust(train):
    run = train(own_algos.SideFile, callback=(first := Watch()))
    for attempt in (lambda: canter.load(run.path), lambda: canter.resume(run.path, 80, callback=[])):
        with pytest.raises(canter.CanterError, match=r"own load\(\).*trust=True"):
            attempt()
    weights = first.model.policy.state_dict()
    torch.testing.assert_close(canter.load(run, "final", trust=True).policy.state_dict(), weights)
    watch = Watch(lambda model: (model.policy.state_dict(), model.replay_buffer.size(), model.loads))
    assert canter.resume(run, 80, trust=True, callback=watch, verbose=0).step == 80
    torch.testing.assert_close(watch.seen, (weights, 64, 1))

    start = {"trained_agent": run.path / "Aim-v0.zip", "trust": True}
    watch = Watch()
    assert train(own_algos.SideFile, 8, gamma=0.5, learning_rate=0.02, callback=watch, **start).step == 8
    assert (watch.model.gamma, watch.model.lr_schedule(1), watch.model.loads) == (0.5, 0.02, 2)
    with pytest.raises(canter.CanterError, match="keeps the stored renamed"):
        train(own_algos.SideFile, renamed=2, **start)


def test_a_pickled_policy_needs_trust_and_takes_no_replay_buffer_along(train):
    run = train(own_algos.PicklesItsPolicy, buffer_size=100_000, callback=(watch := Watch()))
    assert (run.path / "best_model.zip").stat().st_size < watch.model.replay_buffer.observations.nbytes
    with pytest.raises(canter.CanterError, match="trust=True"):
        canter.load(run.path)
    agent = canter.load(run.path, "final", trust=True)
    torch.testing.assert_close(agent.policy.state_dict(), watch.model.policy.state_dict())


def test_an_algorithm_from_scratch_learns_resumes_and_plays(train):
    run = train(own_algos.QTable, 4000, "FrozenLake-v1", env_kwargs={"is_slippery": False}, rate=1.0, eval_freq=1000)
    assert run.test_score == 1
    canter.resume(run, 4010, verbose=0, callback=(watch := Watch(lambda model: model.table)))
    assert watch.seen[14, 2] == 1  # one step to the right of this square is the goal
    assert canter.load(run.path, "final").act(14) == 2
    assert train(own_algos.QTable, 10, "FrozenLake-v1", trained_agent=run).test_score == 1


def test_the_commands_take_a_class_by_its_path(cli):
    small = ["-params", "learning_starts:40", "batch_size:8", "train_freq:8", "policy_kwargs.net_arch:[8]", "bonus:2"]
    status, out, _ = cli("train", "--algo", "own_algos:MySAC", "--env", "toys:Aim-v0", "-n", 64, *small)
    assert status == 0
    assert "own_algos.MySAC runs its own methods" in out
    assert cli("eval", "--algo", "MySAC")[0] == 0
    assert cli("enjoy", "--algo", "own_algos:MySAC", "--gif", "-n", 5)[0] == 0
    assert cli("export")[0] == 0
    assert cli("eval", "--algo", "sac")[0] == 2


def test_the_next_command_has_the_trust_that_it_needs(cli):
    out = cli("train", "--algo", "own_algos:SideFile", "--env", "toys:Aim-v0", "-n", 5, "--eval-episodes", 0)[1]
    assert out.endswith("--gif --trust\n")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("absent:MySAC", "cannot import 'absent'"),
        ("own_algos:MySac", "Did you mean 'MySAC'"),
        ("own_algos.py:MySAC", "should be module:Class"),
        ("own_algos:not_an_algorithm", "should be a subclass of SB3's BaseAlgorithm"),
        ("own_algos:BaseAlgorithm", "must define _setup_model, learn"),
        ("own_algos:MySAC -params bonsu:1", "Did you mean 'bonus'"),
        ("own_algos:MySAC --engine jax", "would skip the methods"),
        ("own_algos:MySAC --env CartPole-v1", "only supports"),
        ("own_algos:FixedGamma -params gamma:0.9", "has no setting 'gamma'"),
        ("own_algos:Narrow --env CartPole-v1", "has no default for needed"),
        ("own_algos:Unsavable", "cannot be saved: cannot pickle 'generator'"),
        ("own_algos:QTable --env FrozenLake-v1 --log-interval 2", "must take an argument named log_interval"),
    ],
)
def test_a_mistake_gets_one_line_and_leaves_no_run(cli, tmp_path, words, message):
    status, _, err = cli("train", "--env", "toys:Aim-v0", "-n", 10, "--algo", *words.split())
    assert (status, err.count("\n")) == (2, 1)
    assert message in err
    assert not list(tmp_path.rglob("run.json"))


SCRIPT = """
import canter
from stable_baselines3 import A2C

class Mine(A2C):
    def train(self):
        print("its own update")
        super().train()

canter.train(Mine, "toys:Aim-v0", 10, n_envs=1, n_steps=5, eval_episodes=1, verbose=0)
"""


def test_a_scripts_class_is_stored_and_opens_elsewhere_with_trust(cli, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    python("script.py", cwd=tmp_path)
    run = tmp_path / "logs/Mine/Aim-v0_1"
    for words in (["eval", run], ["train", "--resume", run, "-n", 15]):
        status, _, err = cli(*words)
        assert status == 2
        assert "a class of a script or a notebook" in err
    resumed = python("-m", "canter", "train", "--resume", run, "-n", 15, "--trust", cwd=tmp_path)
    assert resumed.stdout.count("its own update") == 1


@pytest.mark.slow
@pytest.mark.parametrize("name", ["SAC", "PPO", "CrossQ"])
def test_sbx_trains_and_opens_with_trust(tmp_path, name):
    pytest.importorskip("sbx")
    run = canter.train(f"sbx:{name}", "Pendulum-v1", 300, seed=0, log_folder=tmp_path, eval_episodes=1)
    with pytest.raises(canter.CanterError, match="trust=True"):
        canter.load(run.path)
    before = canter.load(run.path, "final", trust=True).act(np.ones(3))
    resumed = canter.resume(run, run.step + 300, trust=True)
    assert resumed.step >= run.step + 300
    assert canter.load(run.path, "final", trust=True).act(np.ones(3)) != before
    assert canter.export(run.path, trust=True).exists()  # which checks the file against the agent


class OneStep(sb3_contrib.TQC):
    def train(self, gradient_steps, batch_size=64):
        return [self.replay_buffer.sample(batch_size).rewards for _ in range(gradient_steps)]


class Careful(sb3_contrib.TQC):
    def train(self, gradient_steps, batch_size=64):
        return self.replay_buffer.sample(batch_size, env=self._vec_normalize_env).discounts


def test_a_preset_leaves_out_what_an_update_of_its_own_would_get_wrong():
    def taken(algo):
        return {"n_steps", "normalize"} & Request(algo, "toys:Aim-v0").settings.keys()

    assert taken(OneStep) == set()
    assert taken(Careful) == taken(type("Plain", (sb3_contrib.TQC,), {})) == {"n_steps", "normalize"}
