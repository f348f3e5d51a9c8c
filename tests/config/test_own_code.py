import json
import sys
from pathlib import Path

import mine
import pytest

from canter.config.own_code import CONFIG, own_code
from canter.config.spec import RunSpec
from canter.vec_env import cluster


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    mine.write_all()
    yield
    mine.forget()


def write(files, root="."):
    for name, text in files.items():
        (path := Path(root, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    mine.forget()


def modules(env="Pendulum-v1", config=None, others=(), **fields):
    return list(own_code([RunSpec.of_env(env, **fields)], config, others).digests)


@pytest.mark.parametrize("env", ["CartPole-v1", "AidaBullet-v0"])
def test_libraries_and_canter_are_not_the_users_code(env):
    wrappers = ["canter.wrappers.HistoryWrapper", "gymnasium.wrappers.ClipAction", "rl_zoo3.wrappers.FrameSkip"]
    assert modules(env, env_wrapper=wrappers, env_kwargs={"mode": "my_notes", "file": "json.tool"}) == []


@pytest.mark.parametrize(
    "given",
    [
        {"env_wrapper": "my_notes.A"},
        {"vec_env_wrapper": "my_notes.A"},
        {"callback": "my_notes.A"},
        {"policy": "my_notes.A"},
        {"hyperparams": {"policy_kwargs": {"features_extractor_class": "my_notes.A"}}},
        {"env_kwargs": {"reward": "my_notes:dense"}},
        {"gym_packages": ["my_notes"]},
        {"others": ["my_notes:act"]},
    ],
    ids=lambda given: next(iter(given)),
)
def test_each_setting_that_names_a_module_counts(given):
    assert modules(**given) == ["my_notes"]


def test_imports_count_wherever_they_stand_and_whether_or_not_they_have_run():
    write(
        {
            "my_lab/__init__.py": "import gymnasium\ngymnasium.register('Mine-v0', 'my_lab.envs.arm:Arm')",
            "my_lab/envs/arm.py": "from . import joints\nfrom ..rewards import dense\ndef f():\n    import my_pay",
            "my_lab/envs/joints.py": "from my_lab.envs import arm\nimport numpy",
            "my_lab/rewards.py": "dense = 1",
            "my_lab/plots.py": "raise SystemExit",
        }
    )
    assert modules("my_lab:Mine-v0") == ["my_lab", "my_lab.envs.arm", "my_lab.envs.joints", "my_lab.rewards", "my_pay"]
    assert "my_pay" not in sys.modules


def test_a_module_that_computes_a_name_brings_in_all_that_it_could_mean():
    loader = "import importlib\ndef load(name):\n    return importlib.import_module(name)"
    write({"my_lab/__init__.py": loader, "my_lab/tasks/walk.py": ""})
    assert modules(gym_packages=["my_lab"], env_kwargs={"task": "my_pay"}) == ["my_lab", "my_lab.tasks.walk", "my_pay"]


def test_the_digest_follows_the_text_and_not_the_folder_or_the_line_ends(tmp_path):
    write({"conf.py": "import my_notes\nhyperparams = {}\nprint(my_notes)"})
    spec = RunSpec.of_env(mine.ENV)
    here = own_code([spec], "conf.py")
    assert list(here.digests) == ["my_env", "my_notes", "my_pay", CONFIG]
    (there := tmp_path / "there").mkdir()
    for path in tmp_path.glob("*.py"):
        (there / path.name).write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
        path.unlink()
    sys.path.insert(0, str(there))
    mine.forget()
    assert own_code([spec], "there/conf.py").digests == own_code([spec], "conf").digests == here.digests
    mine.edit("there/my_pay")
    assert own_code([spec], "conf").digest != here.digest


@pytest.mark.parametrize(
    ("line", "counts"),
    [
        ("from torch import nn; hyperparams = dict(default=dict(activation_fn=nn.ReLU))", False),
        ("import os; os.environ['GRAVITY'] = '2'", True),
        ("import toys; hyperparams = dict(default=dict(callback=toys.Call(print)))", True),
    ],
)
def test_a_python_config_counts_unless_its_settings_say_all_that_it_does(line, counts):
    write({"conf.py": line})
    assert (CONFIG in modules(config="conf.py")) == counts


FROM_A_FOLDER = {"direct_url.json": json.dumps({"dir_info": {}})}


@pytest.mark.parametrize(
    ("about", "expected"), [({}, []), (FROM_A_FOLDER, ["my_lab"]), (FROM_A_FOLDER | {"INSTALLER": "conda"}, [])]
)
@pytest.mark.parametrize("place", ["site-packages", "target"])
def test_a_package_that_pip_took_from_a_folder_is_the_users(place, about, expected, tmp_path):
    about = {f"my_lab-1.dist-info/{name}": text for name, text in (about | {"RECORD": "my_lab/__init__.py,,"}).items()}
    write(about | {"my_lab/__init__.py": ""}, place)
    sys.path.insert(0, str(tmp_path / place))
    assert modules(gym_packages=["my_lab"]) == expected


def test_what_travels_to_a_cluster_has_the_same_digests(tmp_path):
    specs = [RunSpec.of_env(mine.ENV)]
    here = own_code(specs)
    staged = cluster._stage_own_modules([here], tmp_path / "node")
    assert [name for name in mine.MODULES if str(tmp_path / f"node/{name}.py") in staged] == ["my_env", "my_pay"]
    sys.path[0] = str(tmp_path / "node")
    mine.forget()
    there = own_code(specs)
    assert (there.digests, there.files["my_pay"].parent.name) == (here.digests, "node")
