import json

import numpy as np
import pytest
import torch
from gymnasium.spaces import Box

import canter
from canter.algos.policies.vision import IMAGE_EXTRACTOR, ImageExtractor, is_depth_image


def test_tables_and_histories_of_vectors_are_not_images():
    images = Box(0, 9, (64, 64, 1)), Box(-np.inf, np.inf, (4, 24, 32)), Box(0, np.inf, (48, 64))
    assert all(map(is_depth_image, [*images, Box(0, 4000, (48, 64), np.uint16)]))
    shapes = (5, 5), (4, 376), (20, 20), (32, 376), (4, 11, 11), (20, 20, 20), (1, 16, 376), (32, 2, 32), (2, 32, 32, 3)
    others = Box(-1, 1, (64, 64)), Box(0, np.tile(np.arange(1.0, 65), (64, 1)), dtype=float), Box(0, 9, (64, 64), int)
    assert not any(map(is_depth_image, [*(Box(0, 1, shape) for shape in shapes), *others]))


def train(folder, algo, kind, **options):
    options |= {"learning_starts": 8, "buffer_size": 50} if algo in ("dqn", "sac") else {"n_steps": 8}
    options |= {"env_kwargs": {"kind": kind, "continuous": algo == "sac"}, "eval_episodes": 1, "log_folder": folder}
    options |= {} if algo == "a2c" else {"batch_size": 8}
    run = canter.train(algo, "frame_envs:Frames-v0", n_timesteps=16, seed=0, n_envs=1, **options)
    spec = json.loads((run.path / "run.json").read_text())["spec"]
    return run, spec, (spec["hyperparams"].get("policy_kwargs") or {}).get("features_extractor_class")


@pytest.mark.parametrize(
    ("algo", "kind", "options", "policy"),
    [
        ("a2c", "flat depth", {"normalize": True}, "CnnPolicy"),
        ("dqn", "depth", {"frame_stack": 3}, "CnnPolicy"),
        ("sac", "depth in dict", {}, "MultiInputPolicy"),
        ("ppo_lstm", "depth", {}, "CnnLstmPolicy"),
        ("a2c", "depth", {"policy": "CnnPolicy"}, "CnnPolicy"),
    ],
)
def test_a_depth_image_gets_a_cnn(algo, kind, options, policy, tmp_path):
    run, spec, extractor = train(tmp_path, algo, kind, **options)
    assert (spec["policy"], extractor) == (policy, IMAGE_EXTRACTOR)
    assert "normalize" not in options or not spec["normalize"]["norm_obs"]
    assert np.isfinite(canter.evaluate(run, episodes=1).mean_return)
    assert train(tmp_path, algo, kind, trained_agent=run.path)[2] == IMAGE_EXTRACTOR


def test_a_run_that_flattens_its_depth_image_goes_on_doing_so(tmp_path):
    run, spec, extractor = train(tmp_path, "a2c", "depth", policy="MlpPolicy")
    assert (spec["policy"], extractor) == ("MlpPolicy", None)
    assert canter.resume(run.path, 24).status == "finished"
    for start in ("trained_agent", "init_from"):
        _, spec, extractor = train(tmp_path, "a2c", "depth", **{start: run.path})
        assert (spec["policy"], extractor) == ("MlpPolicy", None)


@pytest.mark.parametrize("shape", [(1, 32, 40), (32, 40), (32, 40, 1)])
def test_stacked_frames_become_channels_along_whichever_axis_sb3_stacked_them(shape):
    frames = [torch.full((1, *shape), float(value)) for value in range(4)]
    stack = torch.cat(frames, -1)
    extractor, seen = ImageExtractor(Box(0, np.inf, stack.shape[1:]), frames=4), []
    extractor.parts.encoders[0].layers.register_forward_pre_hook(lambda _, inputs: seen.extend(inputs))
    extractor(stack)
    assert torch.equal(seen[0], torch.arange(4.0).reshape(1, 4, 1, 1).expand(1, 4, 32, 40))
