"""Follows docs/tutorial.md: saves its files, runs its commands, and compares what they print with the page."""

import re
import shlex

import pytest
from fork_server import Servers
from harness import ROOT, python, read_csv

PAGE = (ROOT / "docs/tutorial.md").read_text()
SMALLER = {
    "n_timesteps: 20_000": "n_timesteps: 64",
    "n_steps: 512": "n_steps: 16",
    "eval_episodes: 20": "eval_episodes: 2",
    "[64, 128, 512]": "[16, 32]",
    "--n-trials 10": "--n-trials 2 --n-finalists 1 --n-final-seeds 1",
    "-n 50000": "-n 64",
    "[11, 12, 13, 14, 15]": "[11, 12]",
    "--gif first.gif": "--gif first.gif -n 10",
    '"train/*"': '"train/*loss"',
}
# How these lines are worded depends on the budget or on the scores.
VARYING = ("...", "Engine:", "Envs:", "Trial ", "Training the finalists", "The winner", "n_steps:")


def wording(text):
    """Its lines, with # for each number and for a table's rule."""
    return [" ".join(re.sub(r"-?\d[\d,]*(\.\d+)?(e-\d+)?|─+", "#", line).split()) for line in text.splitlines()]


def follow(page, folder, unchecked):
    """Returns all that the commands printed."""
    outputs = []
    _, after_installing = page.split("## 2. ")
    for language, block in re.findall(r"```(\w+)\n(.*?)```", after_installing, re.DOTALL):
        if language == "sh":
            outputs.append("".join(run(line, folder) for line in block.splitlines()))
        elif language == "text":
            shown, printed = (wording(text) for text in (block, outputs[-1]))
            assert [line for line in shown if line not in printed and not line.startswith(unchecked)] == [], outputs[-1]
        else:
            (folder / re.match(r"# (\S+)\n", block)[1]).write_text(block)
    written = {"first.gif", "tuned.gif", "curves.png", "losses.png", "puck.onnx", "results/report.html"}
    assert [name for name in written if not (folder / name).is_file()] == []
    return "".join(outputs)


def run(line, folder):
    program, *words = shlex.split(line)
    start = {"canter": ["-m", "canter"], "python": []}[program]
    result = python(*start, *words, cwd=folder, server=Servers.with_canter)
    return re.sub(r"\S+ -m canter", "canter", result.stdout + result.stderr)


@pytest.mark.early
def test_the_commands_work_and_print_what_the_page_shows(tmp_path):
    page = PAGE
    for budget, smaller in SMALLER.items():
        assert budget in page
        page = page.replace(budget, smaller)
    follow(page, tmp_path, VARYING)


@pytest.mark.slow
def test_the_tuned_agent_learns_as_the_page_says(tmp_path):
    output = follow(PAGE, tmp_path, ("...",))
    assert int(re.search(r"Parked the puck in (\d+)", output)[1]) >= 90
    rows = read_csv(tmp_path / "results/results.csv")
    plain, tuned = (
        [float(row["mean_return"]) for row in rows if row["method"] == name] for name in ("ppo", "tuned ppo")
    )
    assert len(plain) == len(tuned) == 5
    assert sum(tuned) / 5 > -12 > sum(plain) / 5
