"""What a dataset says of the env that it was recorded in."""

import json
import shlex
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from harness import load, record_in, small_spec
from toys import Aim

import canter
from canter.config.typed_values import to_data
from canter.datasets.checks import DatasetCheck
from canter.datasets.dataset import load_dataset
from canter.vec_env.single import make_env

SPEC = small_spec()
OPEN = "AnyArguments-v0"
given = []


def open_env(**arguments):
    given.append(arguments)
    return Aim()


gym.register(OPEN, open_env, max_episode_steps=3)


def with_header(folder, **changes):
    (file,) = folder.iterdir()
    batches = list(map(json.loads, file.read_text().splitlines()))
    for batch in batches:
        batch["infos"][0]["canter"] |= changes
    file.write_text("".join(json.dumps(batch) + "\n" for batch in batches))
    return folder


def notes_on(spec, data):
    load(spec, data, notes=(notes := []))
    return notes


def test_data_from_behind_other_wrappers_is_refused_unless_a_run_resumes_on_it(tmp_path):
    wrapped = small_spec(env_wrapper=["gymnasium.wrappers.NormalizeObservation"])
    for recorded, read in ((wrapped, SPEC), (SPEC, wrapped)):
        data = record_in(tmp_path / str(recorded is SPEC), recorded)
        with pytest.raises(canter.CanterError, match=r"NormalizeObservation.*mean something else"):
            load(read, data)
    spec = wrapped.model_copy(update={"dataset": [str(data)]})
    assert len(load_dataset(DatasetCheck.of(spec, make_env(spec), print, is_resumed=True)).lengths) == 6


def test_a_wrapper_is_the_same_under_another_path_and_with_its_defaults_spelled_out(tmp_path):
    data = record_in(tmp_path, small_spec(env_wrapper=["rl_zoo3.wrappers.HistoryWrapper"]))
    assert notes_on(small_spec(env_wrapper=[{"canter.wrappers.history.HistoryWrapper": {"horizon": 2}}]), data) == []


def test_a_wrapper_that_leaves_observations_alone_is_only_named(tmp_path):
    (note,) = notes_on(SPEC, record_in(tmp_path, small_spec(env_wrapper=["canter.wrappers.DelayedRewardWrapper"])))
    assert "DelayedRewardWrapper" in note


def test_arguments_compare_with_their_types_and_in_the_first_format_without(tmp_path):
    typed = small_spec(
        env=OPEN, env_kwargs=to_data({"at": (2, 0), "map": Path("a/b"), "goal": np.ones((1, 2)), "kind": Aim})
    )
    flat = {"at": [2, 0], "map": "a/b", "goal": [[1.0, 1.0]], "kind": "toys.Aim"}
    data = record_in(tmp_path, typed)
    assert (notes_on(typed, data), len(notes_on(small_spec(env=OPEN, env_kwargs=flat), data))) == ([], 1)
    assert notes_on(typed, with_header(data, format_version=1, env_kwargs=flat)) == []
    assert "[2, 1]" in notes_on(typed, with_header(data, env_kwargs=flat | {"at": [2, 1]}))[0]


def test_an_argument_at_its_default_is_no_difference(tmp_path):
    assert notes_on(small_spec(env_kwargs={"offset": 50, "max_episode_steps": 10}), record_in(tmp_path, SPEC)) == []


def test_no_secret_is_stored_or_printed_not_even_an_old_datasets(cli):
    words = ["--env", OPEN, "--env-kwargs", "api_key:hunter22", "url:postgres://me:hunter33@db/x"]
    status, out, err = cli("record", *words, "--policy", "random", "--episodes", 1, "-o", "data")
    assert (status, given[-1]["api_key"], "in place of each ***" in out) == (0, "hunter22", True)
    assert "hunter" not in out + err + next(Path("data").iterdir()).read_text()
    with_header(
        Path("data"), format_version=1, env_kwargs={"api_key": "hunter44", "url": "postgres://me:hunter55@db/x"}
    )
    assert cli("dataset", "data", *words)[::2] == (0, "")
    status, _, err = cli("dataset", "data", "--env", OPEN, "-o", "copy")
    assert (status, "api_key" in err, "hunter" in err + next(Path("copy").iterdir()).read_text()) == (0, True, False)


def test_a_conversion_keeps_the_arguments_that_data_was_recorded_with(cli):
    record_in(Path("shifted"), small_spec(env_kwargs={"offset": 3}))
    assert cli("dataset", "shifted", "--env", "toys:Aim-v0", "-o", "copy")[0] == 0
    assert '{"offset": 3}' in notes_on(SPEC, "copy")[0]
    status, _, err = cli("dataset", "shifted", record_in(Path("plain"), SPEC), "--env", "toys:Aim-v0", "-o", "both")
    assert (status, "Convert each alone" in err) == (2, True)
    assert "each episode twice" in cli("dataset", "plain", "--env", "toys:Aim-v0", "-o", "plain/copy")[2]


def test_the_next_command_trains_in_the_very_env_that_was_recorded(cli):
    values = ["a:(2,)", "b:[(1, 2.0), 'x y']", "c:'1'", "d:np.array([1, 2], dtype='int8')", "e:Path('p')", "f:-np.inf"]
    values += ["g:{1: {2, 3}}", "h:none", "i:'none'", "j:nn.ReLU", "k:float('nan')", "l:1e-07", "m:'nn.ReLU'"]
    values += ["n:np.float32(0.1)", "o:10000000000000000.0", "p:'it\\'s $HOME'"]
    words = ["--env", OPEN, "--env-kwargs", *values, "--frame-skip", 2, "--policy", "random", "--episodes", 3]
    out = cli("record", *words, "-o", "data")[1]
    recorded, command = given[-1], shlex.split(out.partition("Next: ")[2])
    status, out, _ = cli(*command[command.index("train") :], "-n", 2, "--eval-episodes", 1)
    assert "was recorded with" not in out
    assert (status, given[-1] is recorded) == (0, False)
    assert repr(given[-1]) == repr(recorded)
