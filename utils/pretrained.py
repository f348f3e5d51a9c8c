"""Trains the agents of logs/pretrained/agents.yml by their commands, scores them, and writes the gallery."""

import argparse
import shlex
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import yaml
from PIL import Image, ImageSequence

from canter.agent.agent import agent_from_checkpoint
from canter.benchmarking.jobs import score_player
from canter.benchmarking.suite import MEASURES
from canter.runs.checkpoint import HEADER
from canter.runs.pretrained import INDEX, Pretrained, pretrained_agents
from canter.runs.search import open_checkpoint
from canter.runs.summary import find_runs

DOCS = Path(__file__).parents[1] / "docs"
GIF_WIDTH, GIF_COLOURS, GIF_MILLISECONDS, SHORTEST_FRAME = 280, 64, 6000, 60
PAGE = """# Gallery

Canter comes with these trained agents, so you can try its commands before you train anything. If you have no matching
run of your own, `canter enjoy` plays one of them and says so.

The `logs/pretrained/` paths below work in any folder, even if you installed Canter with pip. You can give them to
`canter enjoy`, `eval`, `export` and `train -i`, and to `canter.load`. Videos and exports of these agents go to `logs/`.

Each score is a mean over episodes that start from seed 0, and a test checks it. CPUs round differently, so on your
machine the same commands may train a slightly different agent. Other seeds may do worse: the Humanoid is the best of
the three in [Results](results.md#mujoco). `python utils/pretrained.py NAME` retrains an agent and rewrites this page.
"""


def canter(folder: Path, *words: object) -> None:
    subprocess.run([sys.executable, "-m", "canter", *map(str, words)], cwd=folder, check=True)


def train(agent: Pretrained, folder: Path) -> None:
    """Unless the folder holds its run already."""
    for command in () if find_runs(folder, print, agent.algo, agent.env) else agent.commands:
        canter(folder, *shlex.split(command)[1:])
    best = find_runs(folder, print, agent.algo, agent.env)[0].run.best_model
    with zipfile.ZipFile(best) as run, zipfile.ZipFile(agent.path, "w", zipfile.ZIP_DEFLATED) as shipped:
        for name in run.namelist():
            content = run.read(name)
            shipped.writestr(name, content.replace(f"{folder}/".encode(), b"") if name == HEADER else content)


def record_video(agent: Pretrained, folder: Path) -> None:
    """Smaller, shorter and coarser than enjoy's own."""
    canter(folder, "enjoy", agent.path, "--gif", "whole.gif", "--verbose", 0)
    frames, durations = list[Image.Image](), list[int]()
    with Image.open(folder / "whole.gif") as whole:
        size = GIF_WIDTH, round(GIF_WIDTH * whole.height / whole.width)
        for frame in ImageSequence.Iterator(whole):
            if sum(durations) >= GIF_MILLISECONDS:
                break
            if not durations or durations[-1] >= SHORTEST_FRAME:
                small = frame.convert("RGB").resize(size, Image.Resampling.BOX)
                frames.append(small.quantize(GIF_COLOURS, Image.Quantize.FASTOCTREE))  # it keeps rare colours
                durations.append(0)
            durations[-1] += frame.info["duration"]
    (DOCS / "gallery").mkdir(exist_ok=True)
    frames[0].save(DOCS / "gallery" / f"{agent.name}.gif", append_images=frames[1:], duration=durations, loop=0)


def score(agent: Pretrained) -> float:
    checkpoint = open_checkpoint(agent.path)
    return score_player(agent_from_checkpoint(checkpoint), checkpoint.spec, agent.episodes, seed=0).of(agent.measure)


def write_score(name: str, value: float) -> None:
    header = INDEX.read_text().partition("\n")[0]
    entries = yaml.safe_load(INDEX.read_text())
    next(entry for entry in entries if entry["name"] == name)["score"] = float(f"{value:.4g}")
    INDEX.write_text(f"{header}\n{yaml.safe_dump(entries, sort_keys=False, width=120)}")


def page() -> str:
    return "\n".join([PAGE, *map(section, pretrained_agents())])


def section(agent: Pretrained) -> str:
    shown = f"{agent.score:.0%}" if agent.measure == "success" else f"{agent.score:,g}"
    commands = "\n".join(agent.commands)
    needs = f" It needs the `{agent.extra}` [extra](commands.md#extras)." if agent.extra else ""
    return f"""## {agent.title}

![{agent.title}](gallery/{agent.name}.gif)

{MEASURES[agent.measure].capitalize()}: **{shown}** over {agent.episodes} episodes.{needs}

```sh
canter enjoy logs/pretrained/{agent.name}.zip --gif
# It was trained with:
{commands}
```
"""


def main() -> None:
    agents = {agent.name: agent for agent in pretrained_agents()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(agents)} (default: only write the gallery)")
    parser.add_argument("-f", "--folder", type=Path, help="work here, and take a run that is here already")
    args = parser.parse_args()
    for agent in (agents[name] for name in args.names):
        with tempfile.TemporaryDirectory() as scratch:
            (folder := (args.folder or Path(scratch)).resolve()).mkdir(exist_ok=True)
            train(agent, folder)
            record_video(agent, folder)
        write_score(agent.name, score(agent))
    (DOCS / "gallery.md").write_text(page())


if __name__ == "__main__":
    main()
