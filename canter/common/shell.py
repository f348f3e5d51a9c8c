"""Builds commands for the user to paste."""

import shutil
import sys
from pathlib import Path

from canter.common.processes.terminal import join_for_shell


def command_to_type(command: str, *words: object) -> str:
    """Return `canter <command> <words>`, with Canter started in the way that the user started this process."""
    program = Path(sys.argv[0])
    script = program.with_name(f"{command}.py")
    if program.stem == "canter":
        start = [_as_typed(sys.argv[0]), command]
    elif program.name in ("train.py", "enjoy.py") and script.is_file():
        start = [_as_typed(sys.executable), str(script)]
    else:
        start = [_as_typed(sys.executable), "-m", "canter", command]
    return join_for_shell([*start, *map(_as_word, words)])


def _as_typed(program: str) -> str:
    """Return the program's bare name if the shell would find it by that, and otherwise its path."""
    name, full = Path(program).name, Path(program).absolute()
    if shutil.which(name) == str(full):
        return name
    return str(full.relative_to(Path.cwd())) if full.parent.parent.is_relative_to(Path.cwd()) else str(full)


def _as_word(word: object) -> str:
    return f"./{word}" if isinstance(word, Path) and str(word).startswith(("-", "~")) else str(word)
