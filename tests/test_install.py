"""What `make install` says before it downloads anything, and the files that it and conda install from."""

import os
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml
from harness import ROOT, utility
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

check = utility("check_install")
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
LINES = [line for line in (ROOT / "constraints.txt").read_text().splitlines() if not line.startswith("#")]
PINS = {canonicalize_name(name): version for name, version in (line.split("==") for line in LINES)}
RANGES = {canonicalize_name(each.name): each.specifier for each in map(Requirement, PROJECT["dependencies"])}


@pytest.fixture
def no_wheel(monkeypatch):
    monkeypatch.setattr(check.platform, "machine", lambda: "riscv64")


@pytest.fixture
def no_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("CC", str(tmp_path / "absent-cc"))
    monkeypatch.setenv("CXX", "false")  # it exists and fails, as on a Mac without its developer tools


def test_a_missing_compiler_is_named_with_the_commands_that_get_one(no_wheel, no_compiler, tmp_path):
    with pytest.raises(SystemExit) as refusal:
        check.main(tmp_path)
    for part in ("absent-cc", "C++ compiler (false)", "apt-get install build-essential", "xcode-select", "winget"):
        assert part in str(refusal.value)


def test_missing_headers_are_named(no_wheel, monkeypatch, tmp_path):
    monkeypatch.setattr(check, "compiles", lambda *_: True)
    monkeypatch.setattr(check.sysconfig, "get_path", lambda _: str(tmp_path))
    with pytest.raises(SystemExit, match=rf"needs Python's headers \(.*Python.h\)(?s:.*)python{check.VERSION}-dev"):
        check.main(tmp_path)


@pytest.mark.skipif(not shutil.which("c++"), reason="there is no compiler")
def test_a_working_compiler_is_told_from_one_that_lacks_a_header():
    assert check.compiles(["c++"], ".cpp", "vector")
    assert not check.compiles(["c++"], ".cpp", "no_such_header")


def test_no_compiler_is_needed_once_pybullet_is_installed(no_wheel, no_compiler, tmp_path, capsys):
    (tmp_path / "lib/python3/site-packages/pybullet-3.2.7.dist-info").mkdir(parents=True)
    check.main(tmp_path)
    assert capsys.readouterr().out == ""


def test_no_compiler_is_needed_where_pybullet_has_a_wheel(no_compiler, monkeypatch, tmp_path):
    monkeypatch.setattr(check, "VERSION", "3.11")
    monkeypatch.setattr(check.sys, "platform", "linux")
    monkeypatch.setattr(check.platform, "machine", lambda: "x86_64")
    monkeypatch.setattr(check.platform, "libc_ver", lambda: ("glibc", "2.36"))
    assert not check.must_compile(tmp_path)


@pytest.mark.parametrize(("version", "message"), [((3, 10), "needs Python 3.11 or later"), ((3, 15), "no wheels")])
def test_a_python_that_is_too_old_or_too_new_is_refused(version, message, tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "version_info", version)
        problem = check.wrong_python(tmp_path)
    assert message in problem
    assert PROJECT["requires-python"] == ">={}.{}".format(*check.OLDEST)


@pytest.mark.skipif(not shutil.which("make"), reason="there is no make")
def test_make_stops_at_a_refusal_before_it_changes_anything(tmp_path):
    for name in ("Makefile", "pyproject.toml", "constraints.txt", "utils/check_install.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(ROOT / name, tmp_path / name)
    (tmp_path / ".venv").mkdir()
    (tmp_path / ".venv/pyvenv.cfg").write_text("version = 3.9.1\n")
    command = ["make", "install", f"PYTHON={sys.executable}"]
    made = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, env=os.environ | {"PIP_NO_INDEX": "1"})
    assert made.returncode != 0
    assert ".venv was made by Python 3.9" in made.stderr
    assert [path.name for path in (tmp_path / ".venv").iterdir()] == ["pyvenv.cfg"]


def test_every_dependency_has_a_pin_in_its_range():
    assert {name for name, versions in RANGES.items() if PINS[name] not in versions} == set()


def test_pip_keeps_what_conda_installed():
    """Outside its range, pip would compile PyBullet after all, or fetch torch's CUDA build."""
    packages = yaml.safe_load((ROOT / "environment.yml").read_text())["dependencies"]
    versions = dict(each.split("=") for each in packages if isinstance(each, str) and "=" in each)
    assert versions["pytorch-cpu"] in RANGES["torch"]
    assert ".".join(versions["pybullet"].replace(".", "")) in RANGES["pybullet"]  # conda's 3.25 is pip's 3.2.5
