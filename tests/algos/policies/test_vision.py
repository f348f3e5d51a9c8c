"""A state and an image together."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from gymnasium import spaces
from harness import small_spec, train_in

import canter
from canter.algos.policies.vision import ImageEncoder
from canter.algos.registry import ALGOS
from canter.runs.checkpoint import read_checkpoint

FUSING = [name for name, algo in ALGOS.items() if "FusedPolicy" in algo.extra_policies]
SHORT = {"n_timesteps": 48, "eval_episodes": 1}
MOVING = {
    "env": "PointBullet-v0",
    "env_kwargs": {"moving_camera": True, "camera_size": 16, "max_episode_steps": 8},
    **SHORT,
}


def actions_for(run, change):
    """In two observations that differ in one part."""
    agent = canter.load(run.path)
    with agent.make_env() as env:
        one, other = (env.reset(seed=seed)[0] for seed in range(2))
    return agent.act(one), agent.act(one | {change: other[change]})


@pytest.mark.parametrize("algo", FUSING)
def test_a_factored_actors_gripper_does_not_depend_on_the_image(algo, tmp_path):
    fields = {"algo": algo, "policy": "FactoredPolicy", "layer_norm": ALGOS[algo].takes_layer_norm}
    run = train_in(tmp_path, small_spec(**fields, **MOVING)).run
    assert np.not_equal(*actions_for(run, "image")).tolist() == [False] * 3 + [True] * 2
    assert np.not_equal(*actions_for(run, "observation")).all()

    agent, draws = canter.load(run.path), []
    for brightness in (0, 255):
        torch.manual_seed(0)
        seen = {"image": np.full((16, 16, 3), brightness, np.uint8), "observation": np.zeros(3), "camera": np.zeros(2)}
        draws.append(agent.act(seen, deterministic=False))
    assert (draws[0][:3] == draws[1][:3]).all()
    stock = ALGOS[algo].model_class.load(run.final_model)
    torch.testing.assert_close(dict(stock.policy.state_dict()), read_checkpoint(run.final_model).weights)


@pytest.mark.parametrize(("policy", "sees"), [(None, True), ("StateOnlyPolicy", False)])
def test_the_fused_actor_sees_and_its_ablation_does_not(policy, sees, tmp_path):
    run = train_in(tmp_path, small_spec(policy=policy, normalize=True, **MOVING)).run
    assert np.not_equal(*actions_for(run, "image")).tolist() == [sees] * 5
    assert np.not_equal(*actions_for(run, "observation")).all()
    checkpoint = read_checkpoint(run.final_model)
    assert checkpoint.spec.policy == (policy or "FusedPolicy")
    assert checkpoint.spec.normalize.norm_obs_keys == ["camera", "observation"]


@pytest.mark.parametrize(
    ("algo", "image"), [("ddpg", "depth"), ("td3", "rgb"), ("sac", "millimetres"), ("ppo", "channels first")]
)
def test_a_tuple_with_any_kind_of_image_trains_its_encoder(algo, image, tmp_path):
    fields = {"env": "toys:AimBySight-v0", "env_kwargs": {"image": image}, "save_freq": 20, **SHORT}
    spec = small_spec({"batch_size": 8}, algo=algo, policy="FusedPolicy", normalize=True, frame_stack=2, **fields)
    run = train_in(tmp_path, spec).run
    first, final = (read_checkpoint(path).weights for path in (run.periodic_model(20), run.final_model))
    convolutions = [name for name in final if name.endswith("encoders.0.layers.0.weight")]
    assert convolutions
    assert not any(torch.equal(first[name], final[name]) for name in convolutions)
    assert canter.resume(run.path, 68).status == "finished"


def test_an_image_is_scaled_by_its_bounds_wherever_its_channels_are():
    shares = torch.rand(2, 1, 20, 16)
    layouts = {(1, 20, 16): shares, (20, 16, 1): shares.permute(0, 2, 3, 1), (20, 16): shares[:, 0]}
    features = []
    for high, (shape, batch) in zip((1, 5, 4000), layouts.items(), strict=True):
        torch.manual_seed(0)
        features.append(ImageEncoder(spaces.Box(0, high, shape), 8)(high * batch))
    torch.testing.assert_close(features[1:], [features[0]] * 2)


def test_sb3s_own_policy_stays_the_default_where_it_can_be_built(cli):
    flags = "--algo", "a2c", "--env", "toys:AimBySight-v0", "-n", 5, "--env-kwargs"
    assert "For a depth image, set policy: FusedPolicy" in cli("train", *flags, "image:millimetres")[1]
    assert "For a depth image" not in cli("train", *flags, "image:rgb")[1]
    runs = [json.loads(path.read_text()) for path in sorted(Path().glob("logs/a2c/*/run.json"))]
    assert [run["spec"]["policy"] for run in runs] == ["MultiInputPolicy", "FusedPolicy"]


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        ("Pendulum-v1", ["policy:FusedPolicy"], "-params: FusedPolicy needs a Dict or Tuple of a state and an image"),
        ("PointBullet-v0", ["policy:FactoredPolicy"], "needs actions that move a camera"),
        ("PointBullet-v0", ["policy:FactoredPolicy", "policy_kwargs.camera_actions:3"], "and others that do not"),
        ("PointBullet-v0", ["policy:FusedPolicy", "policy_kwargs.net_arc:[3]"], "Did you mean 'net_arch'?"),
    ],
)
def test_what_does_not_fit_is_refused(env, settings, message, cli):
    status, _, err = cli("train", "--algo", "td3", "--env", env, "-params", *settings)
    assert (status, message in err) == (2, True), err


@pytest.mark.slow
@pytest.mark.parametrize(("algo", "image"), [("ddpg", "rgb"), ("td3", "depth"), ("sac", "rgb"), ("ppo", "depth")])
def test_it_learns_what_only_the_image_shows(algo, image, tmp_path):
    own = {"n_steps": 64, "n_epochs": 4} if algo == "ppo" else {"learning_starts": 400, "buffer_size": 4000}
    fields = {"env": "toys:AimBySight-v0", "env_kwargs": {"image": image}, "eval_episodes": 20, "algo": algo}
    fields |= (
        {"n_timesteps": 5000} if algo == "ppo" else {"n_timesteps": 4000, "noise": "normal_0.2", "layer_norm": True}
    )
    own |= {"gamma": 0.1, "learning_rate": 1e-3, "policy_kwargs": {"net_arch": [32, 32]}}
    # A rare run of td3 never learns, and the number of threads changes the rounding that decides which.
    spec = small_spec(own, policy="FusedPolicy", num_threads=1, **fields)
    assert train_in(tmp_path, spec).test.mean_return > -2.5  # -5 without the image
