"""`--replace-layers`: what is kept, what starts anew, and what the run says of it."""

import functools
import re

import numpy as np
import pytest
import torch
from harness import record_of, small_spec, train_in
from stable_baselines3.common.callbacks import BaseCallback

import canter
from canter.algos.registry import ALGOS
from canter.algos.weights import optimizers_of
from canter.runs.checkpoint import read_checkpoint

ENV = "resizable:Resizable-v0"
TWO = {"policy_kwargs": {"net_arch": [8, 6]}}
PPO_FIRST = ["mlp_extractor.policy_net.0", "mlp_extractor.value_net.0"]
PPO_INPUTS = ["log_std", *PPO_FIRST]
CRITICS = ["critic.qf0.0", "critic.qf1.0"]
AGENTS = {
    "ppo": {"algo": "ppo", "normalize": True},
    "gsde": {"algo": "ppo", "hyperparams": TWO | {"use_sde": True}},
    "choices": {"algo": "ppo", "env_kwargs": {"choices": True}},
    "dict": {
        "algo": "ppo",
        "policy": "MultiInputPolicy",
        "normalize": True,
        "env_kwargs": {"observation": {"a": 2, "b": 3}},
    },
    "keys": {
        "algo": "ppo",
        "policy": "MultiInputPolicy",
        "normalize": {"norm_obs_keys": ["a", "b"]},
        "env_kwargs": {"observation": {"a": 2, "b": 3}},
    },
    "cnn": {
        "algo": "ppo",
        "policy": "CnnPolicy",
        "env_kwargs": {"observation": [36, 36, 1]},
        "hyperparams": {"policy_kwargs": {"net_arch": [4], "features_extractor_kwargs": {"features_dim": 4}}},
    },
    "lstm": {"algo": "ppo_lstm", "policy": "MlpLstmPolicy", "hyperparams": {"policy_kwargs": {"lstm_hidden_size": 4}}},
    "ars": {"algo": "ars"},
    "td3": {"algo": "td3", "save_replay_buffer": True},
    "sac": {"algo": "sac"},
    "crossq": {"algo": "crossq"},
    "dqn": {"algo": "dqn", "env_kwargs": {"choices": True}},
}


@pytest.fixture(scope="module")
def agent(tmp_path_factory):
    @functools.cache
    def train(name):
        spec = small_spec(**{"env": ENV, "n_timesteps": 60, "eval_episodes": 1, "hyperparams": TWO} | AGENTS[name])
        return train_in(tmp_path_factory.mktemp("logs"), spec).run.final_model

    return train


class Start(BaseCallback):
    """The model as learning starts."""

    def _on_training_start(self):
        policy = self.model.policy
        self.weights = {name: each.clone() for name, each in policy.state_dict().items()}
        names = {each: name for name, each in policy.named_parameters()}
        self.moments = {
            names.get(parameter, "log_ent_coef"): state["exp_avg"].clone()
            for optimizer in optimizers_of(self.model).values()
            for parameter, state in optimizer.state.items()
        }
        self.log_ent_coef = getattr(self.model, "log_ent_coef", torch.zeros(1)).item()
        self.vector = getattr(self.model, "weights", None)

    def _on_step(self):
        return False


@pytest.fixture
def start_from(agent, tmp_path, capsys):
    def start(name, flag="trained_agent", env=ENV, **settings):
        callback, options = Start(), {"log_folder": tmp_path, "engine": "sb3", "eval_episodes": 0, "verbose": 1}
        options |= {flag: agent(name), "replace_layers": True, "n_envs": 1}
        options |= {"buffer_size": 100} if AGENTS[name]["algo"] in ("td3", "sac", "crossq", "dqn") else {}
        capsys.readouterr()
        callback.run = canter.train(AGENTS[name]["algo"], env, 1, callback=callback, **options | settings)
        callback.out = capsys.readouterr().out
        return callback

    return start


def sizes(**changes):
    return {f"env_kwargs.{name}": value for name, value in changes.items()}


def stock_moments(path):
    """By name, as SB3 itself loads them."""
    spec = read_checkpoint(path).spec
    model = ALGOS[spec.algo].model_class.load(path)
    names = {each: name for name, each in model.policy.named_parameters()}
    states = (item for optimizer in optimizers_of(model).values() for item in optimizer.state.items())
    return {names.get(parameter, "log_ent_coef"): state["exp_avg"] for parameter, state in states}


@pytest.mark.parametrize(
    ("name", "settings", "replaced"),
    [
        ("ppo", {}, []),
        ("ppo", sizes(action=3), ["log_std", "action_net"]),
        ("ppo", sizes(observation=5), PPO_INPUTS),
        ("ppo", {"frame_stack": 2}, PPO_INPUTS),
        ("ppo", sizes(observation={"a": 2, "b": 2}), PPO_INPUTS),
        ("ppo", sizes(choices=True), ["action_net"]),
        ("choices", sizes(choices=False), ["log_std", "action_net"]),
        ("ppo", {"policy_kwargs.net_arch": [8, 6, 6]}, ["log_std", *(name[:-1] + "4" for name in PPO_FIRST)]),
        ("ppo", {"policy_kwargs.net_arch": [8]}, ["log_std", "action_net", "value_net"]),
        ("ppo", {"use_sde": True}, ["log_std"]),
        ("gsde", sizes(choices=True), ["action_net"]),
        ("gsde", sizes(action=1), ["log_std", "action_net"]),
        ("dict", sizes(observation={"a": 2, "b": 3, "c": 1}), PPO_INPUTS),
        ("dict", sizes(observation={"b": 3, "c": 2}), PPO_INPUTS),
        ("cnn", sizes(observation=[48, 48, 1]), ["log_std", "features_extractor.linear.0"]),
        ("cnn", sizes(observation=[36, 36, 3]), ["log_std", "features_extractor.cnn.0"]),
        ("lstm", sizes(observation=4), ["log_std", "lstm_actor", "lstm_critic"]),
        ("ars", sizes(action=1), ["action_net.4"]),
        ("td3", sizes(action=1), ["actor.mu.4", *CRITICS]),
        ("td3", sizes(observation=4, action=1), ["actor.mu.0", "actor.mu.4", *CRITICS]),
        ("sac", sizes(action=3), ["actor.mu", "actor.log_std", *CRITICS, "log_ent_coef"]),
        ("sac", sizes(observation=2), ["actor.latent_pi.0", *CRITICS, "log_ent_coef"]),
        ("sac", {"policy_kwargs.n_critics": 3}, [f"critic.qf2.{index}" for index in (0, 2, 4)]),
        ("ppo", {"policy_kwargs.net_arch": {"pi": [8, 6], "vf": [8]}}, ["value_net"]),
        (
            "crossq",
            sizes(observation=2),
            [f"{part}.{index}" for part in ("actor.latent_pi", "critic.qf0", "critic.qf1") for index in (0, 1)]
            + ["log_ent_coef"],
        ),
        ("dqn", sizes(action=4), ["q_net.q_net.4"]),
    ],
    ids=str,
)
def test_the_listed_layers_start_anew_and_the_others_keep_their_weights_and_moments(
    name, settings, replaced, agent, start_from
):
    start, before = start_from(name, **settings), read_checkpoint(agent(name)).weights
    assert re.findall(r"Replaced (\S+):", start.out) == replaced

    def is_new(name):
        return any(f"{name}.".removeprefix("pi_").removeprefix("vf_").startswith(f"{each}.") for each in replaced)

    for key, value in start.weights.items():
        if "_target." in key and not any(each.startswith(key.partition("_target")[0]) for each in replaced):
            assert torch.equal(value, before[key])
        elif "_target." in key:
            assert torch.equal(value, start.weights[key.replace("_target.", ".")])
        else:
            assert (key in before and torch.equal(value, before[key])) != is_new(key), key
    moments = {key: each for key, each in stock_moments(agent(name)).items() if not is_new(key)}
    moments = {key: each for key, each in moments.items() if key in [*start.weights, "log_ent_coef"]}
    torch.testing.assert_close(start.moments, moments, rtol=0, atol=0)
    if name == "sac":
        assert (start.log_ent_coef == 0) == ("log_ent_coef" in replaced)
    if name == "ars":
        assert torch.equal(start.vector, torch.cat([each.ravel() for each in start.weights.values()]))


def test_statistics_are_kept_for_each_key_that_fits(agent, start_from):
    start = start_from("dict", **sizes(observation={"a": 4, "b": 3, "c": 1}))
    assert re.findall(r"statistics of (obs\S+)", start.out) == ["observation/a", "observation/c"]
    before, after = (read_checkpoint(path).statistics for path in (agent("dict"), start.run.path / "Resizable-v0.zip"))
    kept = [group for group in ("return", "observation/a", "observation/b") if after[f"{group}/count"] > 10]
    assert kept == ["return", "observation/b"]
    np.testing.assert_allclose(after["observation/b/mean"], before["observation/b/mean"], atol=0.1)


def test_the_replay_buffer_comes_along_only_if_its_transitions_fit(start_from, monkeypatch):
    assert "optimiser state, replay buffer of" in start_from("td3", **{"policy_kwargs.net_arch": [8, 5]}).out
    assert "since frame_stack differs" in start_from("td3", frame_stack=2).out
    monkeypatch.setattr("resizable.Resizable.__init__.__defaults__", (4, 2, False))  # the env's code was edited
    assert "since a space differs" in start_from("td3").out


@pytest.mark.parametrize(
    ("name", "settings", "policy"),
    [
        ("keys", sizes(observation={"b": 3}), "MultiInputPolicy"),
        ("keys", sizes(observation=4), "MlpPolicy"),
        ("cnn", sizes(observation=4), "MlpPolicy"),
        ("ppo", {"env": "crates:Throw-v0"}, "JointPolicy"),
    ],
    ids=str,
)
def test_inherited_settings_give_way_to_another_kind_of_space(name, settings, policy, start_from):
    run = start_from(name, **settings).run
    assert record_of(run.path)["spec"]["policy"] == policy
    agent = canter.load(run.path)
    assert agent.action_space.contains(agent.act(agent.make_env().reset(seed=0)[0]))


def test_a_layer_that_is_dropped_is_named(start_from):
    out = start_from("ppo", **{"policy_kwargs.net_arch": [8]}).out
    assert "policy lacks them: mlp_extractor.policy_net.2, mlp_extractor.value_net.2\n" in out


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (
            {"replace_layers": False, **sizes(action=3)},
            r"log_std is \(2,\) there, and \(3,\) here\. .* add replace_layers=True",
        ),
        ({"replace_layers": False, **sizes(observation={"a": 2})}, "add replace_layers=True"),
        ({"replace_layers": False, "flag": "init_from", **sizes(action=3)}, "add replace_layers=True"),
        ({"flag": "init_from", "policy_kwargs.activation_fn": "nn.ReLU"}, "does not match"),
        ({"policy_kwargs.net_arch": [7], **sizes(action=1)}, "no layer of .* fits"),
        (
            {"freeze": "mlp_extractor.policy_net", **sizes(observation=4)},
            r"policy_net\.0 must be replaced, .* only what is kept: mlp_extractor.policy_net.2$",
        ),
    ],
    ids=str,
)
def test_what_cannot_work_is_refused_before_a_folder_is_made(settings, message, start_from, tmp_path):
    with pytest.raises(canter.CanterError, match=message):
        start_from("ppo", **settings)
    assert not list(tmp_path.glob("ppo/*"))


def test_another_algorithm_takes_the_layers_that_fit(agent, cli, tmp_path):
    words = ["--algo", "a2c", "--init-from", agent("ppo"), "--env", "CartPole-v1", "-n", 8, "--engine", "sb3"]
    status, out, _ = cli("train", *words, "--replace-layers", "-params", "freeze:mlp_extractor.*.2", "n_envs:1")
    assert (status, re.findall(r"Replaced (\S+):", out)) == (0, [*PPO_FIRST, "action_net"])
    before, after = (
        read_checkpoint(path).weights for path in (agent("ppo"), *tmp_path.glob("logs/*/*/CartPole-v1.zip"))
    )
    assert torch.equal(before["mlp_extractor.policy_net.2.weight"], after["mlp_extractor.policy_net.2.weight"])


@pytest.mark.parametrize("engine", ["sb3", "jax"])
def test_the_new_run_learns_resumes_and_plays(engine, agent, cli, tmp_path):
    words = ["-i", agent("td3"), "--replace-layers", "--env-kwargs", "observation:4", "action:1", "--engine", engine]
    small = ["learning_starts:10", "buffer_size:100", "batch_size:8", "freeze:actor.mu.2", "eval_episodes:1"]
    assert cli("train", *words, "-n", 20, "-params", *small)[0] == 0
    run = tmp_path / "logs/td3/Resizable-v0_1"
    before = read_checkpoint(run / "Resizable-v0.zip").weights
    assert cli("train", "--resume", run, "-n", 40)[0] == 0
    after = read_checkpoint(run / "Resizable-v0.zip").weights
    assert not torch.equal(after["actor.mu.0.weight"], before["actor.mu.0.weight"])
    assert torch.equal(after["actor.mu.2.weight"], read_checkpoint(agent("td3")).weights["actor.mu.2.weight"])
    assert canter.load(run).act(np.zeros(4, np.float32)).shape == (1,)


@pytest.mark.parametrize("algo", ["own_algos:Curious", "own_algos:SideFile"])
def test_a_class_of_the_users_keeps_the_layers_of_its_policy_and_says_that_the_rest_is_new(algo, cli, tmp_path):
    small = ["eval_episodes:1", "n_envs:1", "n_steps:8" if "Curious" in algo else "buffer_size:50", "batch_size:8"]
    assert cli("train", "--algo", algo, "--env", ENV, "-n", 8, "-params", *small)[0] == 0
    (agent,) = tmp_path.glob("logs/*/*/Resizable-v0.zip")
    words = ["train", "-i", agent, "--trust", "--env-kwargs", "action:3", "-n", 8, "-f", "new", "-params", *small]
    assert "add --replace-layers" in cli(*words)[2]
    status, out, _ = cli(*words, "learning_rate:0", "--replace-layers")
    assert (status, "beside its policy starts anew" in out) == (0, True)
    before, after = (read_checkpoint(path).weights for path in (agent, *tmp_path.glob("new/*/*/Resizable-v0.zip")))
    hidden = "mlp_extractor.policy_net.2.weight" if "Curious" in algo else "actor.latent_pi.2.weight"
    assert torch.equal(before[hidden], after[hidden])
