"""`-vae` and `--random-features`, from training to export."""

import json
import shutil
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import safetensors.torch
import torch
from harness import ROOT, SMALL_FLAGS, record_of, replace_member, small_spec, train_in
from lanes import SHAPE, STORED_AS, Lane, stripe, write_encoder
from stable_baselines3.common.env_util import unwrap_wrapper

import canter
from canter.algos.registry import ALGOS
from canter.benchmarking.results import Result
from canter.benchmarking.scoring import digest
from canter.config.spec import RunSpec
from canter.runs.checkpoint import read_checkpoint
from canter.training.options import plan_run
from canter.vae.feature import MEMBER
from canter.vae.file_format import from_bytes
from canter.vae.loading import with_encoder
from canter.vae.wrapper import EncodeObservation
from canter.vec_env.single import env_wrappers, make_env

TRAIN = ["train", "--algo", "sac", "--env", "lanes:Lane-v0", "-n", 50, "--engine", "sb3"]
RUN = Path("logs/sac/Lane-v0_1")
COMMANDS, HISTORY = "canter.wrappers.CommandHistory", "canter.wrappers.HistoryWrapper"


def encoded_spec(folder, shape=SHAPE, **fields):
    fields = {"env": "lanes:Lane-v0", "policy": None, "n_timesteps": 50} | fields
    return with_encoder(small_spec(vae_path=write_encoder(folder / "vae.safetensors", shape=shape), **fields))


def encoder_in(path):
    return zipfile.ZipFile(path).read(MEMBER)


def test_a_run_needs_no_path_once_the_file_is_gone(cli):
    content = Path(write_encoder("vae.safetensors")).read_bytes()
    assert cli(*TRAIN, "-vae", "vae.safetensors", *SMALL_FLAGS, "normalize:true", "frame_stack:2")[0] == 0
    Path("vae.safetensors").unlink()
    assert f"return {record_of(RUN)['best_score']:,.1f}" in cli("eval", "--seed", "evaluation")[1]
    assert cli("train", "--resume", RUN, "-n", 60)[0] == 0
    assert cli("train", "-i", RUN, "-n", 5, *SMALL_FLAGS)[0] == 0
    assert cli(*TRAIN, "-n", 5, "-vae", RUN, *SMALL_FLAGS)[0] == 0
    assert {encoder_in(path) for path in Path("logs").rglob("*.zip")} == {content}
    shutil.move(RUN / "best_model.zip", "alone.zip")
    assert canter.load("alone.zip").make_env().reset(seed=0)[0].shape == (4,)
    other = write_encoder("other.safetensors", seed=1)
    assert "was trained with another encoder" in cli("train", "-i", RUN, "-vae", other, *SMALL_FLAGS)[2]
    replace_member("alone.zip", MEMBER, Path(other).read_bytes())
    assert "its encoder is not the one that it was trained with" in cli("enjoy", "alone.zip")[2]


@pytest.mark.parametrize("kind", STORED_AS)
def test_each_way_of_storing_an_image_gives_the_same_code(kind, tmp_path):
    shape = (*SHAPE[:2], 1 if kind == "grey" else 3)
    spec = encoded_spec(tmp_path, shape, env_kwargs={"kind": kind})
    code, _ = make_env(spec).reset(seed=0)
    image = torch.tensor(stripe(Lane.made[-1].place)[..., : shape[2]] / 255).permute(2, 0, 1).float()
    assert code == pytest.approx(from_bytes(spec.encoder.content).encode(image[None])[0].numpy(), abs=1e-5)


@pytest.mark.parametrize(
    "algo",
    [
        pytest.param(algo, marks=[pytest.mark.slow] * (algo not in ("ppo_lstm", "dqn")))
        for algo in ALGOS
        if not algo.startswith("skill")
    ],
)
def test_every_algorithm_takes_an_encoder_in_place_of_its_cnn(algo, tmp_path):
    if ALGOS[algo].masked:
        fields = {"env_kwargs": {"is_discrete": True}, "env_wrapper": "lanes.AllAllowed"}
    else:
        fields = {"env_kwargs": {"is_discrete": algo.endswith("dqn")}}
    record = train_in(tmp_path, encoded_spec(tmp_path, algo=algo, policy="CnnPolicy", **fields)).record
    assert (record.status, record.spec.policy[:3]) == ("finished", "Mlp")


@pytest.mark.cold_start
def test_env_workers_get_the_encoder_without_its_file(tmp_path):
    spec = encoded_spec(tmp_path, n_envs=2)
    Path(spec.vae_path).unlink()
    runs = [
        train_in(tmp_path, spec.model_copy(update={"vec_env": kind, "env_processes": 2})) for kind in ("dummy", "split")
    ]
    assert runs[0].record.best_score == runs[1].record.best_score


def test_shrinking_for_a_cnn_is_left_out_unless_the_encoder_was_trained_on_its_result(tmp_path):
    wrappers = [
        {"gymnasium.wrappers.ResizeObservation": {"shape": [16, 16]}},
        "gymnasium.wrappers.GrayscaleObservation",
    ]
    for shape, given in ((SHAPE, SHAPE), ((16, 16, 1), (16, 16))):
        encoder = unwrap_wrapper(make_env(encoded_spec(tmp_path, shape, env_wrapper=wrappers)), EncodeObservation)
        assert encoder.env.observation_space.shape == given


def test_a_run_keeps_no_wrapper_that_was_left_out(tmp_path):
    spec = encoded_spec(tmp_path, env_wrapper=["gymnasium.wrappers.GrayscaleObservation", COMMANDS], n_timesteps=1)
    assert [call.path for call in train_in(tmp_path, spec).record.spec.env_wrapper] == [COMMANDS]


def test_an_entry_for_encoders_is_taken_only_with_one():
    plain, encoded = (plan_run("sac", "CarRacing-v3", [("", {"random_features": on})]).spec for on in (False, True))
    assert (plain.policy, plain.n_timesteps, encoded.n_timesteps) == ("CnnPolicy", 1_000_000, 120_000)


def test_the_driving_preset_also_runs_on_pixels(cli):
    small = ["-params", "buffer_size:10", "env_kwargs.max_episode_steps:2", "policy_kwargs.net_arch:[4]"]
    assert cli("train", "--algo", "sac", "--env", "DriveBullet-v0", "-n", 1, *small)[0] == 0
    assert record_of("logs/sac/DriveBullet-v0_1")["spec"]["hyperparams"]["n_steps"] == 3


def test_a_run_of_format_2_still_opens_whole(cli):
    """The fixture was written once, and must never be written anew."""
    run = shutil.copytree(ROOT / "tests/fixtures/format-2", "run")
    agent = canter.load(run)
    observation, _ = agent.make_env().reset(seed=0)
    assert observation == pytest.approx([0.016228, 0.077377, 0.083227, -0.462257, 0, 0], abs=1e-4)
    assert agent.act(observation) == pytest.approx([3.197984], abs=1e-4)
    assert f"return {record_of(run)['best_score']:,.1f}" in cli("eval", run, "--seed", "evaluation")[1]
    assert canter.resume(run, 70).step == 70


def test_random_features_are_drawn_from_the_seed_and_kept(cli):
    write_encoder("vae.safetensors")
    for flags in (["--seed", 0], ["--seed", 0], ["--seed", 1], ["--seed", 0, "-vae", "vae.safetensors"]):
        assert cli(*TRAIN, "-n", 1, "--random-features", *flags, *SMALL_FLAGS)[0] == 0
    first, again, other, shaped = (encoder_in(f"logs/sac/Lane-v0_{number}/resume.zip") for number in range(1, 5))
    assert first == again != other
    assert (from_bytes(first).config.z_size, from_bytes(shaped).config.z_size) == (32, 4)
    trained = from_bytes(Path("vae.safetensors").read_bytes())
    assert not torch.equal(from_bytes(shaped).mean.weight, trained.mean.weight)
    assert f"return {record_of(RUN)['best_score']:,.1f}" in cli("eval", RUN, "--seed", "evaluation")[1]
    results = [Result.of(read_checkpoint(Path(f"logs/sac/Lane-v0_{number}/resume.zip")).spec) for number in (1, 3)]
    assert results[0].settings == results[1].settings  # seeds of one method


@pytest.mark.early
@pytest.mark.parametrize(
    "fields",
    [
        {"env_wrapper": [COMMANDS], "normalize": True, "frame_stack": 2},
        {"env_wrapper": [{HISTORY: {"horizon": 3}}], "env_kwargs": {"kind": "channels first"}},
    ],
)
def test_the_exported_file_acts_from_images(fields, tmp_path, cli):
    spec = encoded_spec(tmp_path, **fields)
    run = train_in(tmp_path, spec).run
    Path(spec.vae_path).unlink()
    status, out, err = cli("export", run.path, "--policy-only", "-o", "policy.onnx")
    assert status == 0, err
    assert (COMMANDS in out, HISTORY in out) == (COMMANDS in fields["env_wrapper"], False)
    session, agent = onnxruntime.InferenceSession("policy.onnx"), canter.load(run.path)
    env = agent.make_env()
    observation, lane = env.reset(seed=3)[0], Lane.made[-1]
    inputs = {each.name: np.zeros([1, *each.shape[1:]], np.float32) for each in session.get_inputs()}
    for _ in range(6):
        inputs["observation"] = lane.store(stripe(lane.place))[None]
        if "commands" in inputs:
            inputs["commands"] = observation[None, -2:]
        action, *state = session.run(None, inputs)
        assert action[0] == pytest.approx(agent.act(observation), abs=1e-4)
        inputs |= {
            each.name.removeprefix("next_"): value for each, value in zip(session.get_outputs()[1:], state, strict=True)
        }
        observation = env.step(action[0])[0]


def test_export_refuses_a_wrapper_that_it_cannot_put_after_the_encoder(tmp_path, cli):
    run = train_in(tmp_path, encoded_spec(tmp_path, env_wrapper="sb3_contrib.common.wrappers.TimeFeatureWrapper")).run
    assert "TimeFeatureWrapper comes after the encoder" in cli("export", run.path, "--policy-only")[2]
    assert cli("export", run.path)[0] == 0


def test_a_study_keeps_to_its_encoder(cli, inline):
    Path("space.yml").write_text("gamma: [0.5, 0.9]\n")
    study = ["tune", *TRAIN[1:], "-vae", write_encoder("vae.safetensors"), "--space", "space.yml", "--study-name", "s"]
    study += ["--n-trials", 1, "--n-finalists", 0, "--no-optim-plots", *SMALL_FLAGS]
    assert cli(*study)[0] == 0
    assert cli("train", "--study-name", "s", "--trial-id", 0)[0] == 0
    write_encoder("vae.safetensors", seed=1)
    assert "differs in encoder" in cli(*study)[2]
    assert "no longer the encoder that trial 0 had" in cli("train", "--study-name", "s", "--trial-id", 0)[2]


def test_a_benchmark_of_format_1_still_finds_its_runs():
    settings = Result.of(RunSpec(algo="td3", env="Pendulum-v1", seed=0, n_timesteps=100)).settings
    assert digest("td3", settings)[:8] == "f7f463e2"


def rewritten(change):
    content = Path(write_encoder("vae.safetensors")).read_bytes()
    tensors, about = (
        safetensors.torch.load(content),
        json.loads(safetensors.safe_open("vae.safetensors", "pt").metadata()["canter"]),
    )
    change(tensors, about)
    return safetensors.torch.save(tensors, {"canter": json.dumps(about)})


BAD_FILES = {
    "there is no encoder at": lambda: None,
    "it is not a safetensors file": lambda: b"\x80\x04a pickle of the original's",
    "not written by `canter vae train`": lambda: safetensors.torch.save({"weight": torch.ones(1)}),
    "is damaged": lambda: Path(write_encoder("whole.safetensors")).read_bytes()[:-100],
    "format version 9": lambda: rewritten(lambda _, about: about.update(format_version=9)),
    "not all finite": lambda: rewritten(lambda tensors, _: tensors["mean.bias"].fill_(np.nan)),
    "loading state_dict": lambda: rewritten(lambda _, about: about["design"].update(z_size=4096, size=[1024, 1024])),
    "takes 16x16 colour frames, and the env gives 32x24": lambda: Path(
        write_encoder("small.safetensors", shape=(16, 16, 3))
    ).read_bytes(),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_encoder_is_named_before_a_run_starts(message, cli):
    if content := BAD_FILES[message]():
        Path("bad.safetensors").write_bytes(content)
    status, _, err = cli(*TRAIN, "-vae", "bad.safetensors")
    assert (status, Path("logs").exists()) == (2, False)
    assert err.startswith("error: --vae-path: ")
    assert message in err


@pytest.mark.parametrize("name", ["2024", "[old] vae, z=4.safetensors", "null"])
def test_a_files_name_is_not_read_as_a_value(name, cli):
    assert cli(*TRAIN, "-n", 1, "-vae", write_encoder(name), *SMALL_FLAGS)[0] == 0
    assert encoder_in(RUN / "resume.zip") == Path(name).read_bytes()


def test_goals_stay_as_they_are_for_her(tmp_path):
    class Goals(gym.ObservationWrapper):
        def observation(self, image):
            return {"observation": image, "achieved_goal": np.ones(2), "desired_goal": np.zeros(2)}

    env, goal = Goals(Lane()), gym.spaces.Box(0, 1, (2,), np.float64)
    env.observation_space = gym.spaces.Dict(observation=env.observation_space, achieved_goal=goal, desired_goal=goal)
    encoded = env_wrappers(encoded_spec(tmp_path))[0](env)
    observation, _ = encoded.reset(seed=0)
    assert observation in encoded.observation_space
    assert (observation["observation"].shape, observation["achieved_goal"].tolist()) == ((4,), [1, 1])


def test_an_env_without_images_is_named(cli):
    assert "an encoder needs images" in cli("train", "--env", "CartPole-v1", "--random-features")[2]


def test_a_heuristic_is_recorded_behind_a_configs_encoder_and_all_its_wrappers(cli):
    write_encoder("vae.safetensors")
    entry = f"n_timesteps: 5, vae_path: vae.safetensors, env_wrapper: {HISTORY}"
    Path("my.yml").write_text(f"Lane-v0: {{{entry}}}")
    env = ["--env", "lanes:Lane-v0", "-conf", "my.yml"]
    status, out, _ = cli("record", *env, "--policy", "random", "--episodes", 2, "-o", "data")
    assert (status, "-vae vae.safetensors" in out) == (0, True)
    assert cli("dataset", "data", *env)[::2] == (0, "")
    assert cli("train", "--algo", "bc", *env, "--dataset", "data", "--eval-episodes", 1)[0] == 0

    Path("vae.safetensors").unlink()
    assert cli("vae", "collect", *env, "-n", 3, "-o", "frames")[0] == 0
    Path("my.yml").write_text("Lane-v0: {n_timesteps: 5, random_features: true}")
    assert "name a run that has them" in cli("record", *env, "--policy", "random", "-o", "more")[2]
