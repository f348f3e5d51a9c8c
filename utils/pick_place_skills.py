"""Trains the three gripper skills, fits the skill sets' models, and writes both into hyperparams/skillsets/."""

import argparse
import shutil
import subprocess
import sys
import time
import zipfile
from pathlib import Path

import canter
from canter.agent.evaluation import evaluate
from canter.skills.models_file import MODELS
from canter.skills.skill_set import SHIPPED

EPISODES = 500  # from seed 0; a run's own episodes have seeds drawn from 2**31
ATTEMPTS = {"pick_place": 4000, "stack": 2000}  # of each skill, to fit each skill set's models


def ship(run: Path, skill: str) -> Path:
    """Copy the best model into the shipped skill set without the optimisers' state, which is two thirds of a zip."""
    (target := SHIPPED / "pick_place_runs" / f"{skill}.zip").parent.mkdir(exist_ok=True)
    with zipfile.ZipFile(run / "best_model.zip") as whole, zipfile.ZipFile(target, "w", zipfile.ZIP_DEFLATED) as slim:
        for name in whole.namelist():
            if name == "policy.pth" or name.startswith("canter/"):
                slim.writestr(name, whole.read(name))
    return target


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("-f", "--log-folder", type=Path, default=Path("logs/pick_place_skills"))
    folder = parser.parse_args().log_folder
    print("| Skill | Steps | Seconds | Succeeds |\n|---|---|---|---|")
    for skill in ("reach", "grasp", "transfer"):
        started = time.monotonic()
        run = canter.train("ddpg", f"{skill.title()}Bullet-v0", seed=0, log_folder=folder, verbose=0)
        seconds, agent = time.monotonic() - started, canter.load(ship(run.path, skill))
        result = evaluate(agent, [agent.make_env(in_hand=0)], EPISODES, seed=0)
        print(f"| {skill} | {run.step:,} | {seconds:.0f} | {result.success_rate:.1%} |", flush=True)
    for name, attempts in ATTEMPTS.items():
        fit = ["skills", "fit", name, "-n", str(attempts), "-o", str(folder / name)]
        subprocess.run([sys.executable, "-m", "canter", *fit], check=True)
        (SHIPPED / f"{name}_models").mkdir(exist_ok=True)
        shutil.copy(folder / name / MODELS, SHIPPED / f"{name}_models")


if __name__ == "__main__":
    main()
