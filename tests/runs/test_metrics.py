import csv
import io

import numpy as np
import pandas as pd
import pytest
import torch
from harness import python
from stable_baselines3.common.logger import CSVOutputFormat, Logger

from canter.common.errors import DamagedFileError, RunError
from canter.runs.metrics import STEP, read_metrics
from canter.runs.metrics_file import MetricsFile
from canter.runs.metrics_plot import draw_metrics

ROWS = [["train/loss", STEP, "note"], ["1.125", "1000", "a, b"], ["", "2000", ""], ["-3e-05", "3000", ""]]
LOCAL_ROWS = [ROWS[0], ["1,125", "1.000", "a, b"], ["", "2.000", ""], ["-3,00E-05", "3.000", ""]]


def as_csv(rows, **dialect):
    csv.writer(text := io.StringIO(), **dialect).writerows(rows)
    return text.getvalue()


def points(path, key="train/loss"):
    curve = read_metrics(path)[key]
    return list(zip(curve.steps.tolist(), curve.values.tolist(), strict=True))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "progress.csv"


@pytest.mark.parametrize(
    "content",
    [
        as_csv(ROWS).encode("utf-8-sig"),
        as_csv(ROWS, delimiter="\t").encode("utf-16"),
        as_csv(ROWS, lineterminator="\r").encode(),
        as_csv(ROWS, quoting=csv.QUOTE_ALL).encode(),
        as_csv(ROWS).rstrip().encode(),
        as_csv([ROWS[0], *ROWS[:0:-1], ["", "", ""]]).encode(),
        as_csv([ROWS[0], ["1.125", "1,000", ""], ["-0.00003", "3,000", ""]]).encode(),
        as_csv(LOCAL_ROWS).encode(),
        as_csv(LOCAL_ROWS, delimiter=";").encode("cp1252"),
        f"sep=;\r\n{as_csv(LOCAL_ROWS, delimiter=';')}".encode(),
    ],
)
def test_a_file_that_a_spreadsheet_saved_again_reads_the_same_and_can_be_continued(path, content):
    path.write_bytes(content)
    assert points(path) == [(1000, 1.125), (3000, -3e-05)]
    file = MetricsFile(path, pytest.fail)
    file.rewind(2000)
    file.append([{STEP: "2500", "train/loss": "0.5"}])
    assert pd.read_csv(path).set_index(STEP)["train/loss"].dropna().to_dict() == {1000: 1.125, 2500: 0.5}


def test_sb3s_own_file_is_read(path):
    logger = Logger(None, [CSVOutputFormat(str(path))])
    for values in ({STEP: 10, "a": 1.5}, {"a": torch.tensor(2.0), "b": True}, {STEP: 20, "a": np.ones(1), "c": "text"}):
        for key, value in values.items():
            logger.record(key, value)
        logger.dump()
    logger.close()
    assert points(path.parent, "a") == [(10, 1.5), (10, 2.0), (20, 1.0)]
    assert list(read_metrics(path)) == ["a", "b", STEP]


def test_a_file_that_is_cut_anywhere_gives_no_wrong_number(path):
    whole = f"{STEP},train/loss\r\n100,12.5\r\n200,34.25\r\n"
    for size in range(whole.index("200"), len(whole)):
        path.write_bytes(whole[:size].encode())
        assert points(path) == [(100, 12.5), (200, 34.25)][: 1 + (size >= len(whole) - 1)]


@pytest.mark.parametrize(
    ("content", "cause", "kept"),
    [("r,l,t\n1,2,3\n", "has no column", []), (f"{STEP},a\n1,1\n2,2,2\nx,3\n4,4\n", "row 3", [1, 4])],
)
def test_a_damaged_file_is_refused_by_the_reader_and_set_aside_by_a_resume(path, content, cause, kept):
    path.write_text(content)
    with pytest.raises(DamagedFileError, match=cause):
        read_metrics(path)
    MetricsFile(path, (notes := []).append).rewind(10)
    assert (len(notes), path.with_name("progress.csv.damaged").read_text()) == (1, content)
    assert pd.read_csv(path)[STEP].tolist() == kept


def test_only_new_keys_rewrite_the_file_and_every_row_is_as_wide_as_the_header(path):
    file = MetricsFile(path, pytest.fail)
    file.append([{STEP: "1", "a": 'two\n"lines"'}])
    inode = path.stat().st_ino
    file.append([{STEP: "2", "a": "x"}])
    assert path.stat().st_ino == inode
    file.append([{STEP: "3", "b": "1"}, {STEP: "4", "c": "2"}])
    with path.open(newline="") as text:
        assert list(csv.reader(text)) == [
            [STEP, "a", "b", "c"],
            ["1", 'two\n"lines"', "", ""],
            ["2", "x", "", ""],
            ["3", "", "1", ""],
            ["4", "", "", "2"],
        ]


def test_a_file_that_is_saved_again_during_a_run_is_continued(path):
    file = MetricsFile(path, pytest.fail)
    file.append([{STEP: "1", "train/loss": "0.5"}])
    path.write_text(f"train/loss;{STEP}\n0,5;1\n", "utf-8-sig")
    file.append([{STEP: "2", "train/loss": "0.25"}])
    assert points(path) == [(1, 0.5), (2, 0.25)]


def test_a_full_disk_leaves_no_half_row(path):
    resource = pytest.importorskip("resource")
    file = MetricsFile(path, pytest.fail)
    file.append([{STEP: "1", "train/loss": "0.5"}])
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before) + 4, limits[1]))
    try:
        with pytest.raises(RunError, match="cannot write"):
            file.append([{STEP: "2", "train/loss": "0.25"}])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert path.read_bytes() == before


def test_reading_imports_no_torch():
    python("-c", "import sys, canter.runs.metrics; assert not {'torch', 'matplotlib'} & set(sys.modules)")


def test_each_key_gets_a_panel_and_each_run_a_curve(tmp_path):
    for name, content in {"one": f"{STEP},a,b\n1,2,3\n2,nan,4\n", "two": f"{STEP},b\n5,6\n"}.items():
        (tmp_path / f"{name}.csv").write_text(content)
    figure = draw_metrics({path: read_metrics(path) for path in sorted(tmp_path.iterdir())}, ["b", "a"])
    drawn = {axes.get_title(): [line.get_xydata().tolist() for line in axes.lines] for axes in figure.axes}
    assert drawn == {"b": [[[1, 3], [2, 4]], [[5, 6]]], "a": [[[2, 1]], [[1, 2]]]}
    assert "NaN" in figure.axes[1].get_xlabel()


@pytest.mark.parametrize(
    ("words", "keys"),
    [
        ("--metric train/loss sb3", ["train/loss"]),
        ("--metric train/std train/loss sb3 sb3/progress.csv", ["train/std", "train/loss"]),
        ("sb3 --metric time/fps --metric train/*", ["time/fps", "train/loss", "train/std"]),
    ],
)
def test_the_command_takes_keys_before_or_after_the_runs(cli, tmp_path, monkeypatch, words, keys):
    (tmp_path / "sb3").mkdir()
    (tmp_path / "sb3/progress.csv").write_text(f"{STEP},train/loss,train/std,time/fps\n1,2,3,4\n")
    saved = []
    monkeypatch.setattr("canter.runs.plot.write_figure", lambda draw, path: saved.extend(draw().axes))
    assert cli("plot", *words.split()) == (0, "Wrote curves.png\n", "")
    assert [axes.get_title() for axes in saved] == keys


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("progress.csv --metric loss", "Did you mean 'train/loss'? It has: time/fps, train/loss."),
        ("progress.csv --metric trian/los", "Did you mean 'train/loss'?"),
        ("progress.csv --metric note", "no numbers under 'note'"),
        ("--metric train/loss nowhere", "nowhere is not a run"),
        ("--metric train/loss", "name at least one run"),
        ("progress.csv", "add --metric"),
    ],
)
def test_a_mistake_gets_one_line(cli, tmp_path, words, message):
    (tmp_path / "progress.csv").write_text(f"{STEP},train/loss,note,time/fps\n1,2,text,4\n")
    status, _, error = cli("plot", *words.split())
    assert (status != 0, error.count("\n"), message in error) == (True, 1, True), error
    assert not (tmp_path / "curves.png").exists()
