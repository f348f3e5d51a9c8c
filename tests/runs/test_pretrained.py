import shutil
import zipfile
from pathlib import Path

import pytest
from harness import ROOT, utility
from PIL import Image

from canter.runs.pretrained import PRETRAINED, pretrained_agents

AGENTS = pretrained_agents()


@pytest.mark.early
@pytest.mark.parametrize("agent", AGENTS, ids=lambda agent: agent.name)
def test_an_agent_earns_its_stated_score(agent):
    # Physics carries another CPU's rounding into another episode.
    assert utility("pretrained").score(agent) == pytest.approx(agent.score, rel=0.12)


def test_the_index_the_files_and_the_gallery_agree():
    files = list(PRETRAINED.iterdir())
    assert {file.name for file in files} == {"agents.yml", *(agent.path.name for agent in AGENTS)}
    assert sum(file.stat().st_size for file in files) < 15e6
    assert (ROOT / "docs/gallery.md").read_text() == utility("pretrained").page()
    for agent in AGENTS:
        header = zipfile.Path(agent.path, "canter/checkpoint.json").read_text()
        assert (f'"algo": "{agent.algo}"' in header, f'"env": "{agent.env}"' in header) == (True, True)
        assert '"/' not in header  # a path of the machine that trained it


def test_without_runs_enjoy_plays_the_shipped_aida_and_says_so(cli):
    status, out, err = cli("enjoy", "--gif", "-n", 4)
    assert (status, out.splitlines()[-1]) == (0, "Wrote logs/videos/aida.gif")
    assert "no run in logs, so this is the agent that comes with Canter" in err
    assert Image.open("logs/videos/aida.gif").n_frames == 2
    assert "sensor-tasking.zip" in cli("enjoy", "--env", "SensorTasking-v0", "-n", 1)[1]


@pytest.mark.parametrize(
    "words", ["enjoy -n 2 --gif", "eval --episodes 1", "eval --episodes 1 --policy", "train -n 1 -i"]
)
def test_the_gallerys_paths_work_outside_a_checkout(cli, words):
    status, out, _ = cli(*words.split(), "logs/pretrained/sensor-tasking.zip")
    assert (status, "SensorTasking-v0" in out) == (0, True)


def test_a_file_of_ones_own_at_such_a_path_comes_first(cli, finished_run):
    Path("logs/pretrained").mkdir(parents=True)
    shutil.copy(finished_run.path / "best_model.zip", "logs/pretrained/aida.zip")
    assert "Aim-v0" in cli("enjoy", "logs/pretrained/aida.zip", "-n", 1)[1]
    assert "logs/pretrained/ada.zip is not a run" in cli("enjoy", "logs/pretrained/ada.zip")[2]


def test_a_run_of_ones_own_comes_first(cli, finished_run):
    Path("logs").mkdir()
    Path("logs/pretrained").symlink_to(PRETRAINED)
    Path("logs/mine").symlink_to(finished_run.path)
    _, out, err = cli("enjoy", "-n", 1)
    assert ("Playing logs/mine/best_model.zip" in out, err) == (True, "")


@pytest.mark.parametrize(
    "words",
    ["eval", "export", "enjoy -f logs", "enjoy --load-final", "enjoy --all-checkpoints", "enjoy --algo trpo"],
)
def test_a_shipped_agent_never_stands_in_for_a_particular_one(cli, words):
    status, _, err = cli(*words.split())
    assert (status, "there is no trained agent" in err) == (2, True)
