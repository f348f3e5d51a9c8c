"""A resume takes again the Python objects that its run could not store, and nothing else."""

import gymnasium as gym
import own_algos
import pytest
import torch
import toys
from harness import SMALL, record_of

import canter
from canter.config import objects


@pytest.fixture
def train(tmp_path):
    def run(algo="sac", env="toys:Aim-v0", **options):
        usual = {"seed": 0, "eval_episodes": 1, "verbose": 0, "log_folder": tmp_path / "logs", "train_freq": 8}
        trained = canter.train(algo, env, 48, **usual | SMALL | options)
        objects._held.clear()  # as in a new process
        return trained.path

    return run


def aim(offset=50.0):
    return gym.wrappers.TimeLimit(toys.Aim(offset=offset), 10)


def test_an_env_is_given_again(train):
    run = train(env=lambda: aim())
    with pytest.raises(canter.CanterError, match="Pass it again"):
        canter.resume(run, 56)
    assert canter.resume(run, 56, env=(env := aim()), verbose=0).step == 56
    assert env.unwrapped.steps >= 8


def test_an_env_object_that_has_only_been_stepped_is_no_change_of_code(train, capsys):
    canter.resume(train(env=(env := aim())), 56, env=env)
    assert "Your code" not in capsys.readouterr().out


def test_a_plain_function_is_a_callback_as_in_sb3(train):
    steps = []
    train(callback=lambda variables, _: steps.append(variables["self"].num_timesteps) or True)
    assert steps == list(range(1, 49))


def test_an_agent_puts_its_wrappers_around_an_env_that_is_given_again(train):
    agent = canter.load(train(env=lambda: aim(), env_wrapper="canter.wrappers.HistoryWrapper"))
    with pytest.raises(canter.CanterError, match="Pass it again"):
        agent.make_env()
    env = agent.make_env(env=(bare := aim()))
    assert env.unwrapped is bare.unwrapped
    assert env.observation_space == agent.observation_space != bare.observation_space


def test_a_schedule_is_given_again_or_unpickled_with_trust(train):
    run = train(learning_rate=lambda progress: 0.01)
    with pytest.raises(canter.CanterError, match=r"learning_rate.*trust=True"):
        canter.resume(run, 56)
    rates = []
    watch = toys.Call(lambda call: rates.append(call.model.lr_schedule(0.5)))
    canter.resume(run, 56, trust=True, callback=watch, verbose=0)
    canter.resume(run, 64, learning_rate=lambda progress: 0.02, callback=watch, verbose=0)
    assert rates == [0.01] * 8 + [0.02] * 8


def test_a_python_configs_lambda_comes_from_the_config(cli, tmp_path):
    config = "hyperparams = {{'default': dict(n_timesteps=10, n_steps=5, learning_rate=lambda left: {})}}"
    (tmp_path / "settings.py").write_text(config.format(0.01))
    assert cli("train", "--algo", "a2c", "--env", "toys:Aim-v0", "-conf", "settings.py", "--eval-episodes", 0)[0] == 0
    objects._held.clear()
    (tmp_path / "settings.py").write_text(config.format(0.002))
    assert cli("train", "--resume", "logs/a2c/Aim-v0_1", "-conf", "settings.py", "-n", 20)[0] == 0


def test_a_class_may_have_moved_to_a_module(train, cli):
    class MySAC(own_algos.MySAC):
        pass

    run = train(MySAC)
    assert cli("train", "--resume", run, "-n", 56)[0] == 2
    assert cli("train", "--resume", run, "-n", 56, "--algo", "own_algos:MySAC")[0] == 0
    assert record_of(run)["spec"]["algo"] == "own_algos:MySAC"
    assert cli("eval", run)[0] == 0


@pytest.mark.parametrize(
    ("option", "name"),
    [
        ({"env": aim}, "env"),
        ({"algo": "td3"}, "algo"),
        ({"gamma": lambda: 0.5}, "gamma"),
        ({"learning_rate": 0.5}, "learning_rate"),
    ],
)
def test_all_else_stays_as_it_was(train, option, name):
    run = train(learning_rate=lambda progress: 0.01)
    with pytest.raises(canter.CanterError, match=f"a resumed run keeps its {name}"):
        canter.resume(run, 56, **option)


def test_a_network_with_a_lambda_in_it_plays_with_trust(train):
    run = train(policy_kwargs={"net_arch": [8], "activation_fn": lambda: torch.nn.LeakyReLU(0.3)})
    with pytest.raises(canter.CanterError, match=r"policy_kwargs: lambda.*trust=True"):
        canter.load(run)
    assert canter.load(run, trust=True).policy.actor.latent_pi[1].negative_slope == 0.3
