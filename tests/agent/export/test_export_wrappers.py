"""An exported file drives the bare env as the agent drives it through the run's wrappers."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from exporting import Player, Probe
from harness import ROOT, small_spec, train_in

import canter
import canter.wrappers
from canter.agent.export import check, images
from canter.agent.export.stages import KNOWN
from canter.runs.search import open_checkpoint

OURS, GYM = "canter.wrappers.", "gymnasium.wrappers."
ATARI, TIME_LEFT = "stable_baselines3.common.atari_wrappers.", "sb3_contrib.common.wrappers.TimeFeatureWrapper"
RESCALE = {GYM + "RescaleAction": {"min_action": -1, "max_action": 1}}
# The bare env's spaces, and the wrappers from the innermost on.
CASES = {
    "commands": (
        {},
        [
            {OURS + "SteeringRateLimit": {"max_change": 0.02}},
            {OURS + "FrameSkip": {"skip": 3}},
            OURS + "JerkPenalty",
            {OURS + "CommandHistory": {"n_commands": 3}},
            {OURS + "ActionSmoothingWrapper": {"smoothing_coef": 0.5}},
            RESCALE,
            OURS + "HistoryWrapper",
            TIME_LEFT,
        ],
    ),
    "other units between a limit and its history": (
        {"sees": "goal"},
        [
            {OURS + "ActionNoiseWrapper": {"noise_std": 0}},
            {OURS + "SteeringRateLimit": {"max_change": 0.05, "index": 1}},
            RESCALE,
            OURS + "HistoryWrapperObsDict",
            OURS + "CommandHistory",
            TIME_LEFT,
        ],
    ),
    "pedals": (
        {},
        [
            {GYM + "RescaleAction": {"min_action": 0, "max_action": 1}},
            OURS + "DeadZone",
            OURS + "CommandHistory",
        ],
    ),
    "nested": (
        {"sees": "mixed"},
        [
            {GYM + "FilterObservation": {"filter_keys": ["side", "place", "more"]}},
            {GYM + "DelayObservation": {"delay": 2}},
            {GYM + "TimeAwareObservation": {"flatten": False, "normalize_time": True}},
            {GYM + "DiscretizeAction": {"bins": 5}},
            {GYM + "RepeatAction": {"num_repeats": 2}},
            GYM + "FlattenObservation",
            OURS + "CommandHistory",
            {GYM + "FrameStackObservation": {"stack_size": 2}},
        ],
    ),
    "numbers": (
        {"sees": "doubles"},
        [
            {GYM + "MaxAndSkipObservation": {"skip": 3}},
            {GYM + "RescaleObservation": {"min_obs": -1, "max_obs": 2}},
            {GYM + "ReshapeObservation": {"shape": [4]}},
            {GYM + "DtypeObservation": {"dtype": "float32"}},
            {GYM + "DiscretizeObservation": {"bins": 4, "multidiscrete": True}},
            GYM + "TimeAwareObservation",
            {GYM + "FrameStackObservation": {"stack_size": 3, "padding_type": "zero"}},
            {GYM + "ClipReward": {"max_reward": 1}},
        ],
    ),
    "images": (
        {"sees": "image"},
        [
            {ATARI + "MaxAndSkipEnv": {"skip": 2}},
            {GYM + "ResizeObservation": {"shape": [24, 21]}},
            GYM + "GrayscaleObservation",
            GYM + "FlattenObservation",
        ],
    ),
    "warped": ({"sees": "image"}, [{ATARI + "WarpFrame": {"width": 10, "height": 12}}, GYM + "FlattenObservation"]),
}


@pytest.fixture(autouse=True)
def short_check(monkeypatch):
    monkeypatch.setattr(check, "DECISIONS", 100)


def run_with(folder, wrappers, **env_kwargs):
    fields = {
        "algo": "ppo",
        "env": "exporting:Probe-v0",
        "policy": None,
        "n_timesteps": 1,
        "normalize": True,
        "eval_episodes": 1,
    }
    # Without SB3's small last layer, the actions differ from step to step.
    spec = small_spec(
        {"policy_kwargs": {"net_arch": [8], "ortho_init": False}}, **fields, env_kwargs=env_kwargs, env_wrapper=wrappers
    )
    return train_in(folder, spec).run.path


@pytest.mark.parametrize("case", CASES)
def test_the_bare_env_is_sent_what_its_wrappers_would_send(case, tmp_path, cli):
    env_kwargs, wrappers = CASES[case]
    if env_kwargs.get("sees") == "image":
        pytest.importorskip("cv2")
    agent = canter.load(run := run_with(tmp_path, wrappers, **env_kwargs))
    Probe.calls.clear()
    status, out, err = cli("export", run, "-o", "policy.onnx")
    assert (status, Probe.calls, "Not in the graph" in out) == (0, ["make", "close"], False), err

    wrapped = agent.make_env()
    observation, ended = wrapped.reset(seed=0)[0], False
    while not ended:
        observation, _, _, ended, _ = wrapped.step(agent.act(observation))
    bare, player = Probe(**env_kwargs), Player("policy.onnx")
    observation = bare.reset(seed=0)[0]
    for expected in wrapped.unwrapped.sent:
        actions = player.act(bare.observation_space, observation)
        np.testing.assert_allclose(actions, [expected] * 3, atol=2e-5)
        observation = bare.step(actions[0])[0]
    assert len(bare.sent) == 14
    assert len(np.unique(bare.sent, axis=0)) > 1


def test_the_draws_of_action_noise_are_an_input(tmp_path, cli):
    wrappers = [{OURS + "ActionNoiseWrapper": {"noise_std": 0.25}}]
    assert "Give zeros as action_noise" in cli("export", run_with(tmp_path, wrappers), "-o", "policy.onnx")[1]
    player = Player("policy.onnx")
    player.feed["action_noise"][:, 0] = 0, 1, 100
    plain, noisy, clipped = player.act(Probe().observation_space, [0, 0.5, 7])[:, 0]
    assert (noisy, clipped) == pytest.approx((plain + 0.25, 4))


def test_the_shipped_driver_keeps_its_rate_limit_and_smoothing(cli, monkeypatch):
    monkeypatch.setattr(check, "DECISIONS", 1)
    driver = ROOT / "logs/pretrained/driver.zip"
    assert cli("export", driver, "-o", "driver.onnx")[0] == 0
    agent, player, sent = canter.load(driver), Player("driver.onnx"), []
    wrapped = agent.make_env()
    bare = wrapped.unwrapped
    step, frame = bare.step, gym.make(open_checkpoint(driver).spec.env).reset(seed=0)[0]
    monkeypatch.setattr(bare, "step", lambda action: sent.append((action, step(action))) or sent[-1][1])
    observation = wrapped.reset(seed=0)[0]
    for _ in range(20):
        action = player.act(bare.observation_space, frame)[0]
        observation = wrapped.step(agent.act(observation))[0]
        expected, (frame, *_) = sent[-1]
        np.testing.assert_allclose(action, expected, atol=1e-4)


@pytest.mark.parametrize(
    "wrapper", ["exporting.OwnRescale", "exporting.halve", {GYM + "StickyAction": {"repeat_action_probability": 0.01}}]
)
def test_any_other_wrapper_is_refused_before_an_env_is_made(wrapper, tmp_path, cli):
    run = run_with(tmp_path, [wrapper])
    Probe.calls.clear()
    status, _, err = cli("export", run)
    assert (status, Probe.calls, list(run.glob("*.onnx"))) == (2, [], [])
    assert "cannot be put into an ONNX graph. --policy-only" in err


def test_wrappers_of_rewards_need_no_env(tmp_path, cli):
    run = run_with(tmp_path, [OURS + "DelayedRewardWrapper", GYM + "NormalizeReward"])
    Probe.calls.clear()
    assert (cli("export", run)[0], Probe.calls) == (0, [])


def test_every_wrapper_of_canter_has_a_stage():
    assert {getattr(canter.wrappers, name) for name in canter.wrappers.__all__} - KNOWN == set()


@pytest.mark.parametrize("channels", [(), (1,), (2,), (3,)])
@pytest.mark.parametrize(
    ("old", "new"),
    [((210, 160), (84, 84)), ((96, 96), (64, 64)), ((8, 8), (4, 4)), ((12, 12), (3, 6)), ((9, 9), (9, 4))],
)
def test_images_shrink_to_opencvs_very_pixels(old, new, channels):
    cv2 = pytest.importorskip("cv2")
    image = np.random.default_rng(0).integers(256, size=(*old, *channels), dtype=np.uint8)
    expected = cv2.resize(image, new[::-1], interpolation=cv2.INTER_AREA).reshape(*new, *channels)
    np.testing.assert_array_equal(images.shrink(torch.tensor(image[None]), *new)[0], expected)


def test_gray_is_the_libraries_very_gray():
    cv2 = pytest.importorskip("cv2")
    image = np.random.default_rng(0).integers(256, size=(256, 200, 3), dtype=np.uint8)
    image[:, 0] = np.arange(256)[:, None]  # gray falls on the edge between two whole numbers
    theirs = gym.wrappers.GrayscaleObservation(Probe("image")).observation(image)
    np.testing.assert_array_equal(images.gymnasium_gray(torch.tensor(image)), theirs)
    np.testing.assert_array_equal(images.opencv_gray(torch.tensor(image)), cv2.cvtColor(image, cv2.COLOR_RGB2GRAY))
