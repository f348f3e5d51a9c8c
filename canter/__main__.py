import sys
from pathlib import Path

from canter.cli import main
from canter.config.python_config import cwd_is_in_a_run

if __name__ == "__main__":
    if sys.path[0] == str(Path.cwd()) and cwd_is_in_a_run():
        del sys.path[0]  # `python -m` put it there
    raise SystemExit(main())
