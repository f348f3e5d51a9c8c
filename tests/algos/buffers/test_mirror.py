import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from harness import plain_python, record_of
from parity import assert_same_training, build, learn, use_same_noise
from stable_baselines3.common.buffers import ReplayBuffer

import canter
from canter.algos.buffers.mirror import Mirror
from canter.common.errors import CanterError

PENDULUM = {"observation_signs": [1, -1, -1], "action_signs": [-1]}
SMALL = {"n_timesteps": 60, "learning_starts": 20, "batch_size": 8, "eval_episodes": 0, "verbose": 0, "seed": 0}
SMALL |= {"policy_kwargs": {"net_arch": [4]}, "engine": "sb3"}


class Symmetric(gym.Wrapper):
    mirror = PENDULUM


class OwnBuffer(ReplayBuffer):
    pass


def test_every_other_row_is_mirrored_before_it_is_normalised():
    model = build("sb3", "td3", "Pendulum-v1", normalize="dict", mirror=PENDULUM)
    buffer, normalizer = model.replay_buffer, model.get_vec_normalize_env()
    buffer.add(np.array([0.5, 0.25, 1]), np.array([0.5, -0.5, 2]), np.array([0.75]), np.ones(1), np.zeros(1), [{}])
    normalizer.obs_rms.mean[:], normalizer.obs_rms.var[:] = 0.5, 4
    batch = model.mirror.sample(buffer.sample, 4, normalizer)
    assert np.allclose(batch.observations, [[0, -0.375, -0.75], [0, -0.125, 0.25]] * 2)
    assert np.allclose(batch.next_observations, [[0, 0, -1.25], [0, -0.5, 0.75]] * 2)
    assert batch.actions.tolist() == [[-0.75], [0.75]] * 2
    assert (buffer.observations[0].tolist(), normalizer.norm_obs) == ([[0.5, 0.25, 1]], True)


@pytest.mark.parametrize("settings", [{"normalize": "dict", "n_steps": 3}, {"replay_buffer_class": OwnBuffer}])
def test_both_engines_learn_the_same_from_it(settings, monkeypatch):
    use_same_noise(monkeypatch)
    common = {"env": "Pendulum-v1", "steps": 220, "learning_starts": 170, **settings}
    ours, stock = (learn(engine, "td3", mirror=PENDULUM, **common) for engine in ("jax", "sb3"))
    assert_same_training(ours, stock)
    with pytest.raises(AssertionError):
        assert_same_training(ours, learn("sb3", "td3", **common))


def test_a_run_learns_from_mirrored_batches_and_its_zip_opens_in_plain_sb3(tmp_path):
    settings = SMALL | {"env_wrapper": Symmetric, "log_folder": tmp_path}
    runs = [canter.train("td3", "Pendulum-v1", mirror=mirror, **settings) for mirror in (True, False)]
    actions = [canter.load(run.path / "Pendulum-v1.zip").act(np.ones(3, np.float32)) for run in runs]
    assert actions[0] != actions[1]
    path = str(runs[0].path / "Pendulum-v1.zip")
    plain_python("-c", f"import sys; sys.modules['canter'] = None; import stable_baselines3 as s; s.TD3.load({path!r})")


@pytest.mark.parametrize(
    ("algo", "settings", "message"),
    [
        ("td3", {}, "PendulumEnv has no attribute 'mirror'"),
        ("td3", {"env_wrapper": [Symmetric, gym.wrappers.TimeAwareObservation]}, "TimeAwareObservation has no attr"),
        ("td3", {"env_wrapper": Symmetric, "frame_stack": 2}, "frame_stack"),
        ("ppo", {"env_wrapper": Symmetric}, "ppo has no replay buffer"),
    ],
)
def test_it_is_refused_where_the_symmetry_is_unknown(algo, settings, message, tmp_path):
    with pytest.raises(CanterError, match=f"mirror cannot be true, since .*{message}"):
        canter.train(algo, "Pendulum-v1", mirror=True, log_folder=tmp_path, **settings)


@pytest.mark.parametrize(
    ("settings", "is_kept"),
    [
        ({"env_wrapper": {"canter.wrappers.FrameSkip": {"skip": 2}}, "eval_env_kwargs": {"area": "step"}}, True),
        ({"env_wrapper": "canter.wrappers.ActionSmoothingWrapper"}, False),
        ({"frame_stack": 2}, False),
    ],
)
def test_a_preset_loses_it_behind_a_wrapper_that_may_change_the_symmetry(settings, is_kept, tmp_path, capsys):
    run = canter.train("td3", "AidaBullet-v0", log_folder=tmp_path, **SMALL | settings | {"verbose": 1})
    assert record_of(run.path)["spec"].get("mirror", False) == is_kept
    assert ("mirror is false, since" in "".join(capsys.readouterr())) != is_kept


@pytest.mark.parametrize(
    ("declared", "message"),
    [
        (True, "a dict with some of the keys"),
        ({"observations_order": [0, 1, 2]}, "a dict with some of the keys"),
        ({"observation_order": [0, 1]}, "each index from 0 to 2 once"),
        ({"observation_order": [0, 0, 1]}, "each index from 0 to 2 once"),
        ({"observation_signs": [1, 0, 1]}, "3 numbers, each 1 or -1"),
        ({"observation_order": [1, 2, 0]}, "does not restore entry 0 of the observation"),
        ({"observation_order": [1, 0, 2], "observation_signs": [-1, 1, 1]}, "does not restore entry 0"),
        ({"action_signs": [-1]}, "the bounds of entry 0 of the action differ"),
    ],
)
def test_a_declaration_that_is_no_symmetry_is_refused(declared, message):
    with pytest.raises(CanterError, match=message):
        Mirror.of(declared, spaces.Box(-np.inf, np.inf, (3,)), spaces.Box(0, 1, (1,)))
