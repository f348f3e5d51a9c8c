import collections
import csv
import itertools
import re
import shutil
import warnings

import matplotlib
import numpy as np
import pytest
from harness import ROOT
from made_up_runs import analysis_of, drawing_of, noisy_runs, run
from matplotlib import font_manager
from matplotlib.text import Text

from canter.benchmarking import figures
from canter.benchmarking.figures import draw, lettering, write_figures
from canter.benchmarking.figures.canvas import TEXT_HEIGHT, paper_style
from canter.benchmarking.figures.panels import Grid
from canter.benchmarking.scoring import Score
from canter.common.plot_style import line_style

NAMES = ["curves", "curves_by_seconds", "iqm_curves", "aggregates", "profiles", "improvement"]
METHODS, TASKS = ["_ppo $x$ 5% <b>", "=sac"], ["Pendulum-v1", "B (g=1)"]
X_COLUMNS = {"curves": "steps", "curves_by_seconds": "seconds", "iqm_curves": "steps", "profiles": "threshold"}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """The folder, the charts, and the figures that were saved."""
    folder, drawings, save = tmp_path_factory.mktemp("report"), {}, figures.save
    runs = [*noisy_runs(METHODS, TASKS), run([1], method="=sac", task=TASKS[0], status="diverged", seed=3)]
    scores = [Score(returns=[value]) for value in (4, 6)]
    runs += [run([], method="greedy", task=task, is_heuristic=True, score=each) for task in TASKS for each in scores]
    analysis = analysis_of(runs, baselines={task: {"random": -1.0, "do nothing": 0.5} for task in TASKS})

    def keep(drawing, folder):
        drawings[drawing.name] = drawing
        return save(drawing, folder)

    with pytest.MonkeyPatch.context() as patch, warnings.catch_warnings():
        warnings.simplefilter("error", UserWarning)
        patch.setattr(figures, "save", keep)
        return folder, write_figures(analysis, folder), drawings


def rows_in(path, **wanted):
    with path.open(newline="", encoding="utf-8") as file:
        return [row for row in csv.DictReader(file) if wanted.items() <= row.items()]


def test_each_figure_is_written_in_three_formats_with_embedded_fonts(report):
    folder, charts, _ = report
    assert [chart.name for chart in charts] == NAMES
    written = {path.name for path in (folder / "figures").iterdir()}
    assert written == {f"{name}.{suffix}" for name in NAMES for suffix in ("pdf", "svg", "png")}
    for chart in charts:
        pdf = (folder / f"figures/{chart.name}.pdf").read_bytes()
        assert (b"/FontFile2" in pdf, b"/Type3" in pdf, b"CreationDate" in pdf) == (True, False, False)
        assert chart.svg == (folder / f"figures/{chart.name}.svg").read_bytes()
        assert b"<text" not in chart.svg


@pytest.mark.parametrize("name", X_COLUMNS)
def test_the_csv_holds_exactly_the_lines_and_bands_that_were_drawn(report, name):
    folder, _, drawings = report
    groups = collections.defaultdict(list)
    for row in rows_in(folder / "curves.csv", figure=name):
        groups[row["env"], row["method"].removeprefix("'")].append(row)
    for axes in drawings[name].figure.axes:
        bands, spans = iter(axes.collections), iter(axes.patches)
        for line in axes.lines:
            rows = groups.pop((axes.get_title(), line.get_label()))
            if rows[0]["statistic"] in ("heuristic", "baseline"):
                assert set(line.get_ydata()) == {float(row["value"]) for row in rows}
                if rows[0]["low"]:
                    assert next(spans).get_bbox().intervaly == pytest.approx(
                        [float(rows[0][n]) for n in ("low", "high")]
                    )
                continue
            points = {
                end: [(float(r[X_COLUMNS[name]]), float(r[end])) for r in rows] for end in ("value", "low", "high")
            }
            assert list(zip(*line.get_data(), strict=True)) == points["value"]
            corners, listed = set(map(tuple, next(bands).get_paths()[0].vertices)), {*points["low"], *points["high"]}
            assert corners >= listed if name == "profiles" else corners == listed  # a step has two corners
        assert (next(bands, None), next(spans, None)) == (None, None)
    assert not groups


@pytest.mark.parametrize("name", ["aggregates", "improvement"])
def test_the_csv_holds_the_intervals_that_were_drawn(report, name):
    folder, _, drawings = report
    drawn, labels = [], drawings[name].figure.axes[0].get_yticklabels()
    for axes in drawings[name].figure.axes:
        for bar, tick in itertools.pairwise(axes.lines):
            if tick.get_marker() == "|":
                label = labels[tick.get_ydata()[0]].get_text().removesuffix("†")
                drawn.append((axes.get_title().lower(), label, *tick.get_xdata(), *bar.get_xdata()))
    listed = []
    for row in rows_in(folder / "curves.csv", figure=name):
        title, numbers = row["statistic"] if name == "aggregates" else "", (row["value"], row["low"], row["high"])
        listed.append((title, row["method"].removeprefix("'"), *map(float, numbers)))
    assert drawn == listed
    assert len(drawn) == {"aggregates": 12, "improvement": 3}[name]


def test_the_single_evaluations_give_the_curve_again_and_names_are_no_formulas(report):
    folder, where = report[0], {"method": "'=sac", "env": TASKS[1], "steps": "400"}
    values = [float(row["value"]) for row in rows_in(folder / "evaluations.csv", **where)]
    (point,) = rows_in(folder / "curves.csv", figure="curves", **where)
    assert (float(point["value"]), point["seeds"]) == (pytest.approx(np.mean(values)), "3")


def test_the_manuals_example_redraws_a_curve(report, tmp_path, monkeypatch):
    pytest.importorskip("pandas")
    (code,) = re.findall(r"```python\n(.*?)```", (ROOT / "docs/figures.md").read_text(), re.DOTALL)
    shutil.copytree(report[0], tmp_path / "results")
    monkeypatch.chdir(tmp_path)
    exec(code, names := {})
    assert len(names["axes"].lines) == 2
    assert (tmp_path / "pendulum.pdf").exists()
    names["plt"].close("all")


def test_a_method_keeps_its_style_and_its_name_in_every_figure(report):
    def style(line):
        return line.get_color(), line.get_linestyle(), line.get_marker()

    for name in X_COLUMNS:
        figure = report[2][name].figure
        lines = [line for axes in figure.axes for line in axes.lines if line.get_label() == "=sac"]
        legend = figure.legends[0]
        assert {style(line) for line in [*lines, legend.legend_handles[1]]} == {("#D55E00", "--", "s")}
        assert [text.get_text() for text in legend.get_texts()][:3] == [METHODS[0], "=sac†", "greedy"]


def test_sixteen_lines_differ_without_their_colours():
    styles = [line_style(index) for index in range(16)]
    assert len({(style["marker"], style["markerfacecolor"] == "white") for style in styles}) == 16


def test_long_names_stay_on_the_page_in_seven_points_and_clear_of_each_other():
    methods = [f"ppo (n_epochs={n}, learning_rate=0.0001)" for n in range(15)]
    tasks = ["AsterixNoFrameskip-v4", "MontezumaRevengeNoFrameskip-v4", "Aida-v0 (terrain=uneven, pushes=True, g=9.81)"]
    for drawing in draw(analysis_of(noisy_runs(methods, tasks, seeds=1))):
        figure = drawing.figure
        page, content = figure.bbox_inches, figure.get_tightbbox()
        assert (page.contains(*content.p0), page.contains(*content.p1)) == (True, True), drawing.name
        assert page.width <= 5.5
        assert page.height <= TEXT_HEIGHT
        assert min(text.get_fontsize() for text in figure.findobj(Text) if text.get_text()) >= 7
        parts = [*figure.legends, *figure.texts, *figure.axes]
        assert not any(a.overlaps(b) for a, b in itertools.combinations([each.get_tightbbox() for each in parts], 2))


def test_many_envs_go_on_pages():
    titles = [f"Game{number}NoFrameskip-v4" for number in range(57)]
    with paper_style(titles):
        assert [len(page) for page in Grid(titles[:26], ["dqn", "ppo"]).pages] == [26]
        pages = Grid(titles, ["dqn", "ppo"]).pages
    assert (len(pages), list(itertools.chain(*pages))) == (3, titles)


def test_of_too_many_methods_the_best_are_drawn_and_the_figure_says_so():
    runs = [run([1, number], method=f"m{number}") for number in range(40)]
    drawing = drawing_of("curves", [*runs, run([1, 2], method="alone", task="Other-v0")])
    assert {point["method"] for point in drawing.points} == {"alone", *(f"m{number}" for number in range(25, 40))}
    assert "the best 16 of 41 methods" in drawing.figure.texts[0].get_text()
    assert "the best 16 of 41 methods" in drawing.caption


def test_a_character_without_a_font_becomes_its_code(monkeypatch):
    fonts = [entry for entry in font_manager.fontManager.ttflist if matplotlib.get_data_path() in entry.fname]
    monkeypatch.setattr(font_manager.fontManager, "ttflist", fonts)
    drawing = drawing_of("curves", [run([1, 2], method="метод 中 \N{SCRIPT SMALL G}")])
    assert drawing.figure.legends[0].get_texts()[0].get_text() == "метод <U+4E2D> \N{SCRIPT SMALL G}"
    assert "no installed font" in drawing.caption
    assert len(lettering.fonts_for(["\N{SCRIPT SMALL G}"])) == 2  # another of matplotlib's fonts has it


def test_files_are_the_same_whatever_the_users_settings_and_only_our_stale_ones_are_removed(report, tmp_path):
    analysis = analysis_of([run([], score=Score(returns=[value])) for value in (1, 2)])
    (plain := tmp_path / "plain").mkdir()
    assert [chart.name for chart in write_figures(analysis, plain)] == ["aggregates", "profiles"]
    folder = shutil.copytree(report[0], tmp_path / "again")
    shutil.copy(folder / "figures/curves.pdf", folder / "figures/curves_kept.pdf")
    (folder / "figures/improvement.png").write_text("the user's own")
    odd = {"text.usetex": True, "font.size": 30, "pdf.fonttype": 3, "savefig.bbox": "tight", "figure.autolayout": True}
    with matplotlib.rc_context(odd):
        write_figures(analysis, folder)
        assert matplotlib.rcParams["font.size"] == 30
    expected, found = ({path.name: path.read_bytes() for path in each.rglob("*.*")} for each in (plain, folder))
    assert found.keys() - expected.keys() == {"curves_kept.pdf", "improvement.png"}
    assert [name for name in expected if found[name] != expected[name]] == []
