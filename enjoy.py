"""The same as `canter enjoy`."""

import sys

from canter.cli import main

if __name__ == "__main__":
    sys.exit(main(["enjoy", *sys.argv[1:]]))
