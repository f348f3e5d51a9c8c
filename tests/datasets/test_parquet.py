"""Parquet files that RLlib itself wrote, against the steps that their env saw."""

import pickle
import shutil

import numpy as np
import pytest
import rllib_parquet
from harness import ROOT, SUPPORT, Payload, load, python, small_spec

from canter.common.errors import CanterError

arrow, parquet, msgpack = map(pytest.importorskip, ("pyarrow", "pyarrow.parquet", "msgpack"))

WRITTEN = ROOT / "tests/fixtures/rllib-parquet"
SPEC = small_spec(env="rllib_parquet:Drift-v0", actions_normalized=True)


def assert_holds_the_envs_steps(data, seen):
    steps = np.load(seen)["steps"]
    episodes = [steps[steps[:, 0] == number] for number in np.unique(steps[:, 0])]
    assert data.lengths.tolist() == list(map(len, episodes)) == [4, 7, 4, 3]
    for episode, expected in zip(data.episodes(), episodes, strict=True):
        np.testing.assert_array_equal(episode.observations[0], [[expected[0, 0], 0], *expected[:, :2]])
        np.testing.assert_allclose(episode.actions[0], expected[:, 2:4], atol=1e-5)
        np.testing.assert_array_equal(episode.rewards, expected[:, 4])
        assert episode.terminated == expected[-1, 5]


@pytest.mark.parametrize("name", rllib_parquet.DATASETS)
def test_each_of_rllibs_layouts_gives_the_envs_steps_once(name):
    notes = []
    assert_holds_the_envs_steps(load(SPEC, WRITTEN / name, notes=notes), WRITTEN / f"{name}.npz")
    assert any("wrote again" in note for note in notes) == name.startswith("repeated")


@pytest.mark.slow
def test_the_installed_rllib_still_writes_what_is_read(tmp_path):
    python(SUPPORT / "rllib_parquet.py", tmp_path)
    for name in rllib_parquet.DATASETS:
        assert_holds_the_envs_steps(load(SPEC, tmp_path / name), tmp_path / f"{name}.npz")


def test_a_zip_of_the_folder_reads_alike_in_small_batches(tmp_path, monkeypatch):
    monkeypatch.setattr("canter.datasets.parquet.BYTES_PER_BATCH", 1)
    archive = shutil.make_archive(tmp_path / "data", "zip", WRITTEN / "repeated-plain-table")
    assert_holds_the_envs_steps(load(SPEC, archive), WRITTEN / "repeated-plain-table.npz")


@pytest.mark.parametrize("suffix", [".pq", ".PARQ"])
def test_a_file_with_another_usual_suffix_is_not_skipped(suffix, tmp_path):
    first = min(shutil.copytree(WRITTEN / "episodes", tmp_path / "data").rglob("*.parquet"))
    first.rename(first.with_suffix(suffix))
    assert_holds_the_envs_steps(load(SPEC, tmp_path / "data"), WRITTEN / "episodes.npz")


def test_the_units_of_the_actions_must_be_given():
    with pytest.raises(CanterError, match="--actions-normalized"):
        load(SPEC, WRITTEN / "episodes", actions_normalized=None)


def test_a_pickled_array_is_never_opened(tmp_path):
    source = min((WRITTEN / "episodes").rglob("*.parquet"))
    state = msgpack.unpackb(parquet.read_table(source)["item"][0].as_py())
    pickled = {b"nd": True, b"type": "|O", b"kind": b"O", b"data": pickle.dumps(Payload(tmp_path / "ran"))}

    def read():
        parquet.write_table(arrow.table({"item": [msgpack.packb(state)]}), tmp_path / "data.parquet")
        return load(SPEC, tmp_path / "data.parquet")

    state["infos"]["data"][0] = pickled
    assert read().lengths.tolist() == [4]
    state["observations"]["data"][0] = pickled
    with pytest.raises(CanterError, match=r"data.parquet, row 1: .*obs"):
        read()
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "as Parquet"),
        (b"PAR1 and no more", "as Parquet"),
        ({"price": [1.0]}, "neither RLlib's episodes nor its columns"),
        ({"item": [b"\x01"]}, "row 1: it is not one agent's episode"),
        ({"item": ["text"]}, "row 1: it is not one agent's episode"),
        ({"obs": [[0.0, 0.0]] * 2, "rewards": [1.0, 2.0]}, "rows 1 to 2: it has no column 'new_obs'"),
    ],
)
def test_another_kind_of_file_is_named_with_its_fault(content, message, tmp_path):
    path = tmp_path / "data.parquet"
    path.write_bytes(content) if isinstance(content, bytes) else parquet.write_table(arrow.table(content), path)
    with pytest.raises(CanterError, match=message):
        load(SPEC, tmp_path)


def write_table(path, order=range(12), **changes):
    """Two episodes of six steps, in the form of Pendulum's."""
    steps = np.arange(12)
    columns = {
        "obs": np.outer(steps, [0.05, 0, 0]).tolist(),
        "new_obs": np.outer(steps + 1, [0.05, 0, 0]).tolist(),
        "actions": [[0.5], [1.5], [-0.5], [0.0]] * 3,
        "rewards": [1.0] * 12,
        "terminateds": steps % 6 == 5,
    }
    parquet.write_table(arrow.table(columns | changes).take(list(order)), path)
    return path


def test_actions_that_are_clipped_are_counted(tmp_path):
    path, spec = write_table(tmp_path / "own.parquet"), small_spec(env="Pendulum-v1")
    load(spec, path, notes=(notes := []), actions_normalized=False)
    assert notes == []
    load(spec, path, notes=notes, actions_normalized=True)
    assert [note.partition(", and were clipped")[0] for note in notes] == [
        "25.0% of the actions' numbers lay outside [-1, 1]"
    ]


def test_shuffled_rows_are_for_bc_alone(cli, tmp_path):
    path = write_table(tmp_path / "own.parquet", order=range(11, -1, -1))
    words = "--env", "Pendulum-v1", "--dataset", path, "--no-actions-normalized", "-n", 1, "--eval-episodes", 0
    status, _, err = cli("train", "--algo", "marwil", *words)
    assert (status, "Sort the rows" in err) == (2, True)
    status, out, _ = cli("train", "--algo", "bc", *words)
    assert (status, "Most rows do not continue" in out) == (0, True)


def test_a_missing_value_is_named(tmp_path):
    path = write_table(tmp_path / "own.parquet", rewards=[1.0] * 7 + [None] * 5)
    with pytest.raises(CanterError, match="rewards lacks a value at step 7"):
        load(small_spec(env="Pendulum-v1"), path, actions_normalized=False)


def test_converting_twice_says_that_it_adds_and_the_repeats_are_counted(cli, tmp_path):
    words = "--env", "Pendulum-v1", "--no-actions-normalized"
    first, second = (cli("dataset", write_table(tmp_path / "own.parquet"), *words, "-o", "out")[1] for _ in range(2))
    assert ("Wrote them" in first, "Added them" in second) == (True, True)
    assert "repeat an earlier one exactly, and which count again: 2." in "".join(cli("dataset", "out", *words)[1:])
