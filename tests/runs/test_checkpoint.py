import contextlib
import json
import pickle
import shutil
import zipfile

import numpy as np
import pytest
import torch
from gymnasium import spaces
from harness import Payload, plain_python, replace_member, small_spec, train_in
from hypothesis import given, settings
from hypothesis import strategies as st

import canter
from canter.agent.agent import Agent
from canter.common.files import atomic_write
from canter.common.space_json import space_from_json, space_to_json
from canter.runs.checkpoint import HEADER, read_checkpoint, write_checkpoint
from canter.training.context import RunContext
from canter.training.outputs import Outputs
from canter.training.saving import pack_checkpoint
from canter.training.setup.build import build_run
from canter.vec_env.statistics import copy_statistics

PLAIN_SB3 = """
import json, pickle, sys
sys.modules.update(canter=None, jax=None, toys=None)
import numpy as np, stable_baselines3 as sb3
algo, folder = sys.argv[1:]
model = getattr(sb3, algo).load(folder + "/Aim-v0.zip")
normalizer = pickle.load(open(folder + "/Aim-v0/vecnormalize.pkl", "rb"))
print(json.dumps(model.predict(normalizer.normalize_obs(np.array([51.0, 0.5])))[0].tolist()))
"""


def rewritten(source, target, **members):
    shutil.copy(source, target)
    for name, content in members.items():
        replace_member(target, name, content)
    return target


@pytest.mark.parametrize("algo", ["td3", "ddpg"])
def test_an_engine_zip_opens_in_plain_sb3_without_canter(algo, tmp_path):
    hyperparams = {"learning_rate": "lin_1e-3", "n_steps": 3}
    noise = {"noise_type": "normal", "noise_std": 0.1}
    spec = small_spec(hyperparams, algo=algo, engine="jax", overlap=True, n_envs=2, normalize=True, **noise)
    run = train_in(tmp_path, spec).run
    plain = json.loads(plain_python("-c", PLAIN_SB3, algo.upper(), run.path).stdout)
    assert canter.load(run.path, "final").act(np.array([51.0, 0.5])) == pytest.approx(plain, abs=1e-6)


def test_loading_reads_none_of_sb3s_pickles(finished_run, tmp_path):
    path = rewritten(finished_run.best_model, tmp_path / "model.zip", data=b"", **{"actor.optimizer.pth": b""})
    observation = np.array([51.0, 0.5])
    assert canter.load(path).act(observation) == canter.load(finished_run.path).act(observation)


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
@pytest.mark.parametrize("member", ["policy.pth", "canter/statistics.npz"])
def test_a_pickle_in_a_member_is_not_run(member, finished_run, tmp_path):
    path = rewritten(
        finished_run.best_model, tmp_path / "model.zip", **{member: pickle.dumps(Payload(tmp_path / "ran"))}
    )
    with pytest.raises(canter.CanterError, match=r"model\.zip is damaged"):
        canter.load(path)
    assert not (tmp_path / "ran").exists()


def test_a_newer_format_asks_for_an_upgrade(finished_run, tmp_path):
    assert json.loads(zipfile.ZipFile(finished_run.best_model).read(HEADER))["format_version"] == 3
    path = rewritten(finished_run.best_model, tmp_path / "model.zip", **{HEADER: '{"format_version": 99}'})
    with pytest.raises(canter.CanterError, match=r"format version 99.*Upgrade"):
        read_checkpoint(path)


def test_a_truncated_zip_is_named(finished_run, tmp_path):
    (tmp_path / "cut.zip").write_bytes(finished_run.best_model.read_bytes()[:2000])
    with pytest.raises(canter.CanterError, match=r"cut\.zip is damaged"):
        read_checkpoint(tmp_path / "cut.zip")


def test_each_checkpoint_has_the_statistics_of_its_own_step(finished_run):
    for step in (50, 150):
        checkpoint = read_checkpoint(finished_run.periodic_model(step))
        assert checkpoint.step == step
        assert checkpoint.statistics["observation/count"] == pytest.approx(step + 2, abs=0.01)


def test_a_failed_write_leaves_the_earlier_file(tmp_path):
    def write_half():
        with atomic_write(tmp_path / "model.zip") as file:
            file.write(b"new")
            raise OSError("disk full")

    (tmp_path / "model.zip").write_bytes(b"old")
    with pytest.raises(canter.RunError, match=r"cannot write .*model\.zip: disk full"):
        write_half()
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("model.zip", b"old")]


@pytest.mark.parametrize(
    "space",
    [
        spaces.Box(np.array([-np.inf, 0.1]), np.array([1, np.inf]), dtype=np.float64),
        spaces.Box(0, 255, (4, 5, 3), np.uint8),
        spaces.Discrete(3, start=1),
        spaces.MultiDiscrete([2, 3]),
        spaces.MultiBinary(4),
        spaces.MultiBinary([2, 2]),
        spaces.Dict([("z", spaces.Discrete(2)), ("a", spaces.Box(-1, 1, ()))]),
    ],
)
def test_spaces_survive_json(space):
    copy = space_from_json(json.loads(json.dumps(space_to_json(space))))
    assert (copy, repr(copy)) == (space, repr(space))


@settings(max_examples=25)
@given(
    algo=st.sampled_from(["a2c", "ars", "ppo", "ppo_lstm", "sac", "td3", "tqc"]),
    env=st.sampled_from(["toys:Aim-v0", "toys:AimInDict-v0"]),
    layers=st.lists(st.integers(1, 9), max_size=3),
    frame_stack=st.none() | st.integers(1, 4),
    normalize=st.none() | st.fixed_dictionaries({"norm_obs": st.booleans(), "clip_obs": st.floats(0.1, 20)}),
    text=st.text(),
    seed=st.integers(0, 2**64),
)
def test_any_model_comes_back_from_its_checkpoint(tmp_path_factory, algo, env, layers, text, **fields):
    path, env = tmp_path_factory.mktemp("zip") / "model.zip", "toys:Aim-v0" if algo == "ars" else env
    spec = small_spec({"policy_kwargs": {"net_arch": layers}}, algo=algo, env=env, policy=None, **fields)
    with contextlib.ExitStack() as cleanup:
        context = RunContext(spec.model_copy(update={"env_kwargs": {"breaks_after": text}}), Outputs(), cleanup)
        build_run(context)
        context.model.env.reset()
        write_checkpoint(path, pack_checkpoint(context), remark=text)
        saved, statistics = read_checkpoint(path), copy_statistics(context.model.env)
        assert (saved.spec, saved.spaces, saved.notes) == (context.spec, context.spaces, {"remark": text})
        torch.testing.assert_close(saved.weights, dict(context.model.policy.state_dict()), rtol=0, atol=0)
        np.testing.assert_equal(saved.statistics, statistics)
        observation = context.eval_envs[0].reset(seed=0)[0]
        original = Agent(context.spec, context.spaces, context.model.policy, statistics, 0)
        assert canter.load(path).act(observation) == original.act(observation)
