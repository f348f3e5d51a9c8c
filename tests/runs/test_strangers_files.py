"""Runs from other people: no code in them runs, and no file in them can exhaust the machine."""

import base64
import io
import json
import pickle
import shutil
import zipfile

import numpy as np
import pytest
from harness import Payload, python, record_of, replace_member, training

import canter
from canter.common.inert_pickle import read_inert, values_of
from canter.config.yaml_file import read_yaml
from canter.runs.checkpoint import HEADER

MODULE = """
import pathlib, gymnasium
pathlib.Path({marker!r}).touch()
class Own(gymnasium.Wrapper): pass
"""


@pytest.fixture
def run(finished_run, tmp_path):
    return shutil.copytree(finished_run.path, tmp_path / "theirs")


@pytest.fixture
def marker(tmp_path):
    return tmp_path / "ran"


def edit_spec(run, **fields):
    record = record_of(run)
    (run / "run.json").write_text(json.dumps(record | {"spec": record["spec"] | fields}))
    for path in run.glob("*.zip"):
        header = json.loads(zipfile.ZipFile(path).read(HEADER))
        replace_member(path, HEADER, json.dumps(header | {"spec": header["spec"] | fields}))


def use_in_every_way(cli, run):
    commands = ["eval", "enjoy -n 1", "plot", "runs", "train -n 5 --engine sb3 -i", "train -n 204 --resume"]
    return [cli(*command.split(), run)[0] for command in commands]


@pytest.mark.early
@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
def test_a_payload_in_any_file_or_member_is_never_run(run, marker, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("matplotlib.figure.Figure.draw", lambda *_: None)  # by then, `plot` has read every file
    pickled = pickle.dumps(Payload(marker))
    np.save(array := io.BytesIO(), np.array([Payload(marker)]))
    np.savez(arrays := io.BytesIO(), timesteps=np.array([Payload(marker)]))
    field = {":serialized:": base64.b64encode(pickled).decode()}
    payloads = {
        ".yml": f"!!python/object/apply:open [{json.dumps(str(marker))}, w]".encode(),
        ".npy": array.getvalue(),
        ".npz": arrays.getvalue(),
        "data": json.dumps(dict.fromkeys(["policy_class", "policy_kwargs", "observation_space"], field)).encode(),
    }
    (run / "replay_buffer.pkl").touch()
    files = [path.relative_to(run) for path in run.rglob("*.*") if not path.name.startswith("rl_model")]
    targets = [(file, None) for file in files]
    for file in ("best_model.zip", "resume.zip"):
        targets += [(file, member) for member in zipfile.ZipFile(run / file).namelist()]
    targets.append((next(run.glob("resume_buffer*")).name, "arrays/rewards.npy"))
    for index, (file, member) in enumerate(targets):
        copy = shutil.copytree(run, tmp_path / str(index))
        payload = payloads.get(str(member or file)[-4:], pickled)
        replace_member(copy / file, member, payload) if member else (copy / file).write_bytes(payload)
        assert set(use_in_every_way(cli, copy)) <= {0, 2}, (file, member)
    assert len(targets) > 25
    assert not marker.exists()
    pickle.loads(pickled).close()
    assert marker.exists()


@pytest.mark.parametrize(
    "fields",
    [
        {"env_wrapper": [{"path": "theirs.code.Own"}]},
        {"vec_env_wrapper": [{"path": "theirs.code.Own"}]},
        {"callback": [{"path": "theirs.code.Own"}]},
        {"policy": "theirs.code.Own"},
        {"hyperparams": {"policy_kwargs": {"activation_fn": "theirs.code.Own"}}},
        {"gym_packages": ["theirs.code"]},
        {"env": "theirs.code:Aim-v0"},
    ],
    ids=lambda fields: next(iter(fields)),
)
def test_nothing_is_imported_from_the_runs_folder(fields, run, marker, cli):
    (run / "code.py").write_text(MODULE.format(marker=str(marker)))
    edit_spec(run, **fields)
    assert use_in_every_way(cli, run) == [2, 2, 0, 0, 2, 2]
    assert "which is code in its own folder" in cli("eval", run / "best_model.zip")[2]
    assert not marker.exists()


@pytest.mark.cold_start
def test_nor_when_the_user_stands_in_it_unless_they_trust_it(run, marker):
    for name in ("own_code", "tqdm", "cv2", "torch"):
        (run / f"{name}.py").write_text(MODULE.format(marker=str(marker)))
    edit_spec(run, env_wrapper=[{"path": "own_code.Own"}])
    assert "add --trust" in python("-m", "canter", "eval", ".", cwd=run, check=False).stderr
    assert not marker.exists()
    assert "Mean of 2" in python("-m", "canter", "eval", ".", "--trust", cwd=run).stdout
    assert marker.exists()


@pytest.mark.parametrize(
    ("path", "message"),
    [("os.mkdir", "not a subclass"), ("logging.FileHandler", "not a subclass"), ("venv.__main__.X", "start a program")],
)
def test_what_a_run_names_must_be_a_class_of_its_kind(path, message, run, marker):
    edit_spec(run, env_wrapper=[{"path": path, "kwargs": {"filename": str(marker)}}])
    with pytest.raises(canter.CanterError, match=message):
        canter.load(run).make_env()
    assert not marker.exists()


def aliases(form):
    return "a0: &a0 {k: v}\n" + "".join(f"a{n + 1}: &a{n + 1} {form(f'*a{n}')}\n" for n in range(25))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("#" * 300_000, "larger than the limit"),
        ("[" * 100_000, "nested deeper than the limit"),
        (aliases(lambda alias: f"[[[{alias}]]]"), "nested deeper than the limit"),
        (aliases(lambda alias: f"[{', '.join([alias] * 9)}]"), "aliases expand beyond the limit"),
        (aliases(lambda alias: f"{{<<: [{', '.join([alias] * 9)}]}}"), "aliases expand beyond the limit"),
        ("a: &a [*a]", "inside its own anchor"),
    ],
    ids=["size", "depth", "depth by aliases", "aliases", "merges", "a loop"],
)
def test_yaml_has_limits(text, message, tmp_path):
    (tmp_path / "my.yml").write_text(text)
    with pytest.raises(canter.CanterError, match=rf"my\.yml.*{message}"):
        read_yaml(tmp_path / "my.yml")


def test_a_route_of_thousands_of_waypoints_is_within_them(tmp_path):
    (tmp_path / "my.yml").write_text(json.dumps({"commands": [[123.456, -123.456]] * 5000}))
    assert len(read_yaml(tmp_path / "my.yml")["commands"]) == 5000


def write_zeros(archive, name, megabytes):
    with archive.open(name, "w") as member:
        for _ in range(megabytes):
            member.write(bytes(2**20))


@pytest.mark.parametrize("nested", [False, True])
def test_a_zip_that_unpacks_to_too_much_is_refused(nested, run):
    with zipfile.ZipFile(bomb := io.BytesIO(), "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        write_zeros(archive, "policy.pth", 300)
    model = run / "best_model.zip"
    replace_member(model, "policy.pth", bomb.getvalue()) if nested else model.write_bytes(bomb.getvalue())
    with pytest.raises(canter.CanterError, match=r"best_model\.zip would unpack to 314,572,800 bytes, over its limit"):
        canter.load(run)


def test_a_pickle_that_stands_for_billions_of_values_is_refused():
    value = [0]
    for _ in range(20):
        value = [value] * 9
    with pytest.raises(ValueError, match="more than the limit"):
        values_of(read_inert(pickle.dumps(value)))


def test_a_buffer_is_held_to_the_memory_that_the_process_may_use(tmp_path):
    words = "--algo", "sac", "--env", "toys:AimInImage-v0", "-n", 10, "-params", "buffer_size:2000000"
    with training(tmp_path, *words, ulimit="-v 6000000") as process:
        out = process.communicate()[0]
    assert (process.returncode, list(tmp_path.iterdir())) == (2, [])
    assert "buffer_size: 2,000,000 transitions need 8,672,000,000 bytes" in out
