"""Trains a preset without a break, and again with three SIGKILLs and resumes, and scores both on the same episodes."""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from measuring import print_headings, print_row, score
from timed_run import TRAIN

KILLED_AT = (0.3, 0.55, 0.8)  # shares of the run
SECONDS_BETWEEN_RESUME_CHECKPOINTS = 5
EPISODES = 20


def train(folder: Path, flags: list[str], kills: tuple[float, ...]) -> Path:
    command = [sys.executable, str(TRAIN), "-f", str(folder), "--verbose", "0"]
    words = [*flags, "--resume-interval", str(SECONDS_BETWEEN_RESUME_CHECKPOINTS)] if kills else flags
    for share in kills:
        with subprocess.Popen([*command, *words]) as process:
            while share_done(folder) < share:
                if process.poll() is not None:
                    raise SystemExit(f"it ended before it could be killed: {words}")
                time.sleep(0.1)
            time.sleep(SECONDS_BETWEEN_RESUME_CHECKPOINTS / 2)  # so that work is lost
            process.kill()
        words = ["--resume"]
    subprocess.run([*command, *words], check=True)
    return next(folder.glob("*/*"))


def share_done(folder: Path) -> float:
    records = [json.loads(path.read_text()) for path in folder.glob("*/*/run.json")]
    return max((record["resume_step"] / record["spec"]["n_timesteps"] for record in records), default=0)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to train.py.")
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    args, flags = parser.parse_known_args()
    print_headings("Seed", "Unbroken", "Killed three times", "Resumed at")
    for seed in args.seeds:
        with tempfile.TemporaryDirectory() as folder:
            whole = train(Path(folder, "whole"), [*flags, "--seed", str(seed)], ())
            broken = train(Path(folder, "broken"), [*flags, "--seed", str(seed)], KILLED_AT)
            steps = "; ".join(f"{each['step']:,}" for each in json.loads((broken / "run.json").read_text())["resumes"])
            # The best model might be from before the first kill.
            print_row(seed, score(whole, EPISODES, "final"), score(broken, EPISODES, "final"), steps)


if __name__ == "__main__":
    main()
