"""Commands for the user to paste."""

import shutil
import sys
from pathlib import Path

from canter.common.processes import join_for_shell


def command_to_type(command: str, *words: object) -> str:
    """A command for the user to paste, started the way that they started this one."""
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
    """The bare name where the shell would find that very program, which an inactive venv's is not."""
    name, full = Path(program).name, Path(program).absolute()
    if shutil.which(name) == str(full):
        return name
    return str(full.relative_to(Path.cwd())) if full.parent.parent.is_relative_to(Path.cwd()) else str(full)


def _as_word(word: object) -> str:
    return f"./{word}" if isinstance(word, Path) and str(word).startswith(("-", "~")) else str(word)
