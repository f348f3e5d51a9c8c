"""Against Minari's own library."""

import itertools
import json
import os
import shutil

import gymnasium as gym
import numpy as np
import pytest
from harness import load, record_in, small_spec

import canter
from canter.datasets import minari_writer

minari = pytest.importorskip("minari")
pytestmark = pytest.mark.filterwarnings("ignore:.*is set to None", "ignore:.*environment.* not provided")
SPEC, PENDULUM, NAME = small_spec(), small_spec(env="Pendulum-v1"), "minari:mine-v0"
gym.register("Named-v0", "toys:Aim", max_episode_steps=2)  # Minari can state only an entry point that is text


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "minari"))
    return tmp_path / "minari"


def collect(env, **options):
    env = minari.DataCollector(env, **options)
    env.reset(seed=0)
    while not any(env.step(np.float32([0.5]))[2:4]):
        pass
    env.create_dataset("mine-v0", description="Pushes.")


def edit_metadata(root, **changes):
    path = root / "mine-v0/data/metadata.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    ("arguments", "named"),
    [({"g": 2.0}, '{"g": 2.0}'), ({"max_episode_steps": 5}, '{"max_episode_steps": 5}'), ({"g": 10}, None)],
)
def test_other_arguments_are_named(arguments, named):
    collect(gym.wrappers.RecordEpisodeStatistics(gym.make("Pendulum-v1", render_mode="rgb_array", **arguments)))
    notes = []
    assert set(load(PENDULUM, NAME, notes=notes).actions[0].ravel()) == {0.5}
    assert [note.partition("recorded with ")[2] for note in notes] == [f"env_kwargs {named} (here null)."] * bool(named)
    load(small_spec(env="Pendulum-v1", env_kwargs=arguments), NAME, notes=(notes := []))
    assert notes == []


def test_other_wrappers_are_refused():
    def wrapped(top):
        wrapper = {"gymnasium.wrappers.RescaleObservation": {"min_obs": -1, "max_obs": top}}
        return small_spec(env="Pendulum-v1", env_wrapper=[wrapper])

    collect(gym.wrappers.RescaleObservation(gym.make("Pendulum-v1"), -1, 1))
    for spec in (PENDULUM, wrapped(2)):
        with pytest.raises(canter.CanterError, match=r"RescaleObservation.*mean something else"):
            load(spec, NAME)
    assert load(wrapped(1), NAME).lengths.tolist() == [200]


def test_actions_of_another_space_need_a_flag(root):
    collect(gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), np.float32(-1), np.float32(1)))
    edit_metadata(root, env_spec=None)
    with pytest.raises(canter.CanterError, match="--no-actions-normalized"):
        load(PENDULUM, NAME)
    assert set(load(PENDULUM, NAME, actions_normalized=True).actions[0].ravel()) == {1}


def test_a_dataset_beyond_memory_is_refused_by_its_metadata(root):
    record_in(NAME, SPEC, episodes=1)
    edit_metadata(root, total_steps=10**13)
    with pytest.raises(canter.CanterError, match="needs at least 200,000"):
        load(SPEC, NAME)


def test_episodes_of_other_arguments_are_not_added():
    record_in(NAME, small_spec(env_kwargs={"offset": 3}), episodes=1)
    with pytest.raises(canter.CanterError, match="states one env"):
        record_in(NAME, SPEC)


@pytest.mark.parametrize(
    ("value", "is_recoverable"), [("plain", True), ({"$tuple": [1, 2]}, False), ("redis://me:hunter22@db", False)]
)
def test_the_env_is_stated_only_where_that_is_exact_and_holds_no_secret(root, value, is_recoverable):
    record_in(NAME, small_spec(env="Named-v0", env_kwargs={"breaks_after": value}), episodes=1)
    assert (minari.load_dataset("mine-v0").env_spec is not None) == is_recoverable
    assert not any(b"hunter" in path.read_bytes() for path in root.rglob("*") if path.is_file())


@pytest.mark.parametrize("layout", ["one file", "linked files", "arrow"])
def test_a_kill_at_any_moment_leaves_a_dataset_that_opens_and_grows(root, layout, monkeypatch, tmp_path):
    """A copy of the folder, taken before each change that a reader could see, is what a kill would leave."""
    spec, copies, replace = small_spec(env="Pendulum-v1", env_kwargs={"max_episode_steps": 4}), [], os.replace
    if layout == "arrow":
        collect(gym.make("Pendulum-v1", max_episode_steps=4), data_format="arrow")
    monkeypatch.setattr(minari_writer, "LARGEST_COPY", 0 if layout == "linked files" else 10**9)

    def copy_and_replace(*paths):
        copies.append(shutil.copytree(root, tmp_path / f"copy-{len(copies)}"))
        replace(*paths)

    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", copy_and_replace)
        record_in(NAME, spec, episodes=3)
    whole, counts = load(spec, NAME).rewards, []
    assert len(list(root.glob("*/data/episodes_before_*"))) == (3 if layout == "linked files" else 0)
    for copy in copies:
        monkeypatch.setenv("MINARI_DATASETS_PATH", str(copy))
        kept = list(minari.load_dataset("mine-v0")) if (copy / "mine-v0/data/metadata.json").exists() else []
        counts.append(len(kept))
        record_in(NAME, spec, episodes=1)
        rewards = load(spec, NAME).rewards
        assert rewards[: 4 * len(kept)].tolist() == whole[: 4 * len(kept)].tolist()
        assert minari.load_dataset("mine-v0").total_steps == len(rewards) > 4 * len(kept)
    assert [count - counts[0] for count, _ in itertools.groupby(counts)] == [0, 1, 2]


def test_minari_never_writes_into_the_dataset_itself(root, monkeypatch):
    record_in(NAME, SPEC, episodes=2)

    def spoil(storage, _):
        for path in storage.data_path.iterdir():
            path.write_bytes(b"half")
        raise OSError(28, "details")

    monkeypatch.setattr("minari.dataset._storages.hdf5_storage.HDF5Storage.update_episodes", spoil)
    with pytest.raises(canter.RunError, match="No space left on device"):
        record_in(NAME, SPEC)
    assert len(load(SPEC, NAME).lengths) == 2
