"""tqc's default preset has many settings, and each must give way to what the user brings."""

import pytest
import torch
from sb3_contrib.tqc.policies import TQCPolicy
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor, NatureCNN

import canter
from canter.agent.agent import policy_of
from canter.algos.policies.scaled import ScaledExtractor
from canter.algos.policies.vision import ImageExtractor
from canter.common.errors import CanterError, RunError
from canter.runs.checkpoint import read_checkpoint


class OwnPolicy(TQCPolicy):
    pass


@pytest.fixture
def trained(tmp_path):
    def train(env="toys:Aim-v0", **settings):
        small = {"n_timesteps": 30, "learning_starts": 20, "train_freq": 10, "gradient_steps": 1, "buffer_size": 100}
        small |= {"batch_size": 4, "eval_episodes": 1, "engine": "sb3"}
        run = canter.train("tqc", env, log_folder=tmp_path, seed=0, **small | settings)
        return next(run.path.glob("*-v0.zip"))

    return train


def network_of(path):
    actor = policy_of(read_checkpoint(path)).actor
    return type(actor.features_extractor), any(isinstance(each, torch.nn.LayerNorm) for each in actor.latent_pi)


@pytest.mark.parametrize(
    ("settings", "extractor", "has_layer_norm"),
    [
        ({}, ScaledExtractor, True),
        ({"env": "toys:AimInDict-v0"}, ScaledExtractor, True),
        ({"policy_kwargs": {"net_arch": [8]}}, ScaledExtractor, True),
        ({"env": "toys:AimInImage-v0"}, NatureCNN, True),
        ({"env": "toys:AimBySight-v0", "env_kwargs": {"image": "depth"}}, ImageExtractor, True),
        ({"env": "toys:ContinuousBits-v0", "replay_buffer_class": "HerReplayBuffer"}, CombinedExtractor, True),
        ({"policy_kwargs": {"features_extractor_class": FlattenExtractor}}, FlattenExtractor, True),
        ({"policy": OwnPolicy}, FlattenExtractor, False),
        ({"policy": OwnPolicy, "layer_norm": True}, FlattenExtractor, True),
    ],
)
def test_the_presets_network_gives_way(settings, extractor, has_layer_norm, trained):
    assert network_of(trained(**settings)) == (extractor, has_layer_norm)


def test_an_image_is_not_normalised(trained):
    normalize = read_checkpoint(trained("toys:AimInImage-v0")).spec.normalize
    assert (normalize.norm_obs, normalize.norm_reward) == (False, True)


@pytest.mark.parametrize(("settings", "bias"), [({}, 2), ({"replay_buffer_class": "HerReplayBuffer"}, 0)])
def test_the_presets_sampling_gives_way(settings, bias, trained):
    assert read_checkpoint(trained("toys:ContinuousBits-v0", **settings)).spec.recency_bias == bias


def test_the_presets_update_gives_way(trained):
    lean = {"optimize_memory_usage": True, "replay_buffer_kwargs": {"handle_timeout_termination": False}}
    used = read_checkpoint(trained(target_update_interval=2, **lean)).spec.hyperparams
    assert (used["policy_delay"], used["n_steps"]) == (1, 1)


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({"env": "toys:AimInImage-v0"}, "hold images"), ({"policy": OwnPolicy}, "the policy is your own")],
)
def test_the_users_own_scale_features_is_refused_where_it_cannot_apply(settings, reason, trained):
    with pytest.raises(CanterError, match=f"scale_features cannot be true, since .*{reason}"):
        trained(scale_features=True, **settings)


@pytest.mark.parametrize("is_scaled", [False, True])
def test_an_agent_keeps_its_scale_when_it_is_trained_further(is_scaled, trained):
    first = trained(scale_features=is_scaled)
    second = trained(trained_agent=first)
    assert network_of(second)[0] is (ScaledExtractor if is_scaled else FlattenExtractor)


@pytest.mark.parametrize(("before", "after"), [(0.9, 0.9), (0.99, None)])
def test_an_agent_keeps_the_unit_of_its_rewards_unless_that_followed_its_gamma(before, after, trained):
    second = trained(trained_agent=trained(normalize={"gamma": before}), gamma=0.95)
    assert read_checkpoint(second).spec.normalize.gamma == after


@pytest.mark.parametrize(("start", "is_told"), [(None, True), (99, True), (8, False)])
@pytest.mark.parametrize(
    "words",
    [
        "train --algo tqc --env toys:Aim-v0",
        "tune --algo tqc --env toys:Aim-v0 --n-trials 1 --n-evaluations 1 --n-finalists 0 --no-optim-plots",
        "benchmark --algos tqc --envs toys:Aim-v0 --seeds 1 -o results",
    ],
    ids=lambda words: words.split()[0],
)
def test_the_user_is_told_if_learning_would_start_after_the_end(words, start, is_told, cli):
    given = ["-params", f"learning_starts:{start}"] if start else []
    status, out, err = cli(*words.split(), "-n", 9, "--engine", "sb3", *given)
    assert (status, "will learn nothing, since learning_starts is" in " ".join((out + err).split())) == (0, is_told)


def test_a_runs_config_can_be_used_again_after_target_entropy_replaced_the_presets_setting(trained):
    config = next(trained(target_entropy=-3).parent.glob("*/config.yml"))
    assert read_checkpoint(trained(conf_file=config)).spec.hyperparams["target_entropy"] == -3


def test_her_that_has_no_whole_episode_yet_names_learning_starts(trained):
    with pytest.raises(RunError, match="none had ended at the first update, at step 1"):
        trained("toys:ContinuousBits-v0", replay_buffer_class="HerReplayBuffer", learning_starts=0, train_freq=1)


@pytest.mark.parametrize(("given", "is_told"), [([], True), (["train_freq:64"], False), (["gradient_steps:1"], False)])
def test_the_user_is_told_that_more_envs_share_the_presets_updates(given, is_told, cli):
    flags = "-n", 9, "--engine", "sb3", "-params", "learning_starts:999", "n_envs:2", *given
    out = cli("train", "--algo", "tqc", "--env", "toys:Aim-v0", *flags)[1]
    assert ("With 2 envs, the preset makes 32 updates for every 256 env steps." in out) == is_told
