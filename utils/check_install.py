"""Says what `make install` would lack on this machine, before it downloads anything.

It needs only the standard library, and must run on Pythons too old for Canter, so that it can refuse them.
"""

import importlib.util
import os
import platform
import re
import shlex
import subprocess
import sys
import sysconfig
import tempfile
from pathlib import Path

OLDEST, NEWEST = (3, 11), (3, 14)  # the pinned torch and onnxruntime have no wheels for later ones
VERSION = "{}.{}".format(*sys.version_info)
ANOTHER_PYTHON = "Name another, as in: make install PYTHON=python{}.{}".format(*NEWEST)
BUILD_TOOLS = f"""\
  Debian or Ubuntu:  sudo apt-get install build-essential python{VERSION}-dev
  macOS:             xcode-select --install
  Windows:           winget install Microsoft.VisualStudio.2022.BuildTools --override "--passive --add \
Microsoft.VisualStudio.Workload.VCTools --includeRecommended"
Or compile nothing, and use conda: conda env create -f environment.yml"""


def wrong_python(environment: Path) -> str:
    if sys.version_info[:2] < OLDEST:
        return "Canter needs Python {}.{} or later, and this is {}. {}".format(*OLDEST, VERSION, ANOTHER_PYTHON)
    if sys.version_info[:2] > NEWEST:
        return f"the torch and onnxruntime that Canter uses have no wheels for Python {VERSION}. {ANOTHER_PYTHON}"
    config = environment / "pyvenv.cfg"
    made_by = config.is_file() and re.search(r"(?m)^version\w* = (\d+\.\d+)", config.read_text(errors="replace"))
    if made_by and made_by[1] != VERSION:
        return f"{environment} was made by Python {made_by[1]}, and this is {VERSION}. Delete that folder first."
    if importlib.util.find_spec("ensurepip") is None:
        return f"this Python cannot make a virtual environment. On Debian: sudo apt-get install python{VERSION}-venv"
    return ""


def must_compile(environment: Path) -> bool:
    this = (sys.platform, platform.machine(), platform.libc_ver()[0], VERSION)
    installed = [*environment.glob("lib/*/site-packages/pybullet-*"), *environment.glob("Lib/site-packages/pybullet-*")]
    return this != ("linux", "x86_64", "glibc", "3.11") and not installed  # PyPI has a wheel for that one alone


def missing_to_compile() -> "list[str]":
    missing = []
    if sys.platform == "win32":
        if not has_visual_cpp():
            missing.append("Microsoft's C++ build tools")
    else:
        for variable, language, suffix, header in ("CC", "C", ".c", "stdio.h"), ("CXX", "C++", ".cpp", "vector"):
            command = shlex.split(os.environ.get(variable) or sysconfig.get_config_var(variable) or "cc")
            if not compiles(command, suffix, header):
                missing.append(f"a working {language} compiler ({command[0]})")
    header_file = Path(sysconfig.get_path("include"), "Python.h")
    return missing if header_file.is_file() else [*missing, f"Python's headers ({header_file})"]


def compiles(command: "list[str]", suffix: str, header: str) -> bool:
    """Try it, since macOS has a `cc` even without its developer tools."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe" + suffix).write_text(f"#include <{header}>\nint main(void) {{ return 0; }}\n")
        try:
            return subprocess.run([*command, "probe" + suffix], cwd=folder, capture_output=True).returncode == 0
        except OSError:
            return False


def has_visual_cpp() -> bool:
    finder = Path(os.environ.get("PROGRAMFILES(X86)", ""), "Microsoft Visual Studio", "Installer", "vswhere.exe")
    query = ["-products", "*", "-requires", "Microsoft.VisualStudio.Component.VC.Tools.*", "-property", "instanceId"]
    return finder.is_file() and bool(subprocess.run([str(finder), *query], capture_output=True).stdout.strip())


def main(environment: Path) -> None:
    problem = wrong_python(environment)
    if problem:
        sys.exit(f"error: {problem}")
    if must_compile(environment):
        why = f"PyBullet has no wheel for Python {VERSION} on {platform.system()} {platform.machine()}"
        missing = missing_to_compile()
        if missing:
            sys.exit(f"error: {why}, and compiling it needs {' and '.join(missing)}.\n{BUILD_TOOLS}")
        print(f"{why}, so pip will compile it. That takes several minutes, in which it prints nothing.")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
