"""The same as `canter train`."""

import sys

from canter.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
