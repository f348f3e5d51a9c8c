import re
import shutil
import subprocess

import pytest
from comparisons import FAILED, MISSING, comparison_of

from canter.benchmarking.analysis import Analysis
from canter.benchmarking.latex import as_latex
from canter.benchmarking.latex_text import latex_text

NAMES = {
    r"\input{x} 5% & $1 #a_b": r"\textbackslash{}input\{x\} 5\% \& \$1 \#a\_b",
    "~^<>|": r"\textasciitilde{}\textasciicircum{}\textless{}\textgreater{}\textbar{}",
    "\"'`": r"\textquotedbl{}\textquotesingle{}\textasciigrave{}",
    "a---b,,": r"a-\/-\/-b,\/,",
    "[1] *": "{[}1{]} {*}",
    "two\n\nlines\x00": r"two lines{\tiny[0000]}",
    "cafe\N{COMBINING ACUTE ACCENT} TD(λ)": r"café TD($\lambda$)",
    "Ł强": r"\canterchar{Ł}{0141}\canterchar{强}{5F3A}",
}


def latex(scores, **fields):
    return as_latex(Analysis(comparison_of(scores, **fields)))


def bodies(text, label="scores"):
    """The rows of each part of a table."""
    found = re.findall(rf"\\label{{tab:{label}[-\d]*}}.*?\\midrule\n(.*?)\\bottomrule", text, re.DOTALL)
    return [[line.removesuffix(r" \\") for line in body.splitlines() if " & " in line] for body in found]


@pytest.mark.parametrize("name", NAMES)
def test_a_name_stays_text(name):
    assert latex_text(name) == NAMES[name]
    text = latex({name: {name: [1]}})
    assert bodies(text) == [[f"{NAMES[name]} & 1.00"]]
    assert name not in text
    assert text.count(NAMES[name].split()[0]) == 3  # as an env, and as a method in both tables


@pytest.mark.parametrize(
    ("measure", "values", "expected"),
    [
        ("return", [-200.1, -200.4, -1200], [r"\textbf{$-$200}", r"\textbf{$-$200}", "$-$1,200"]),
        ("return", [-0.0001, 1, 2], ["0.00", "1.00", r"\textbf{2.00}"]),
        ("return", [0.00012, 0.00034, 0], ["0.000120", r"\textbf{0.000340}", "0.000000"]),
        ("steps", [13.3, 14.1, 39], [r"\textbf{13.3}", "14.1", "39.0"]),
    ],
)
def test_the_best_as_printed_is_bold(measure, values, expected):
    text = latex({name: {"A": [value]} for name, value in zip("xyz", values, strict=True)}, measure=measure)
    assert bodies(text) == [[f"{name} & {cell}" for name, cell in zip("xyz", expected, strict=True)]]


def test_the_aggregates_have_intervals_and_the_lowest_gap_is_bold():
    text = latex({"x": {"A": [0, 2]}, "y": {"A": [8, 8]}}, references={"A": (0, 10)}, model="best")
    ((first, second),) = bodies(text, "aggregates")
    assert re.findall(r"textbf{(.*?)}", first + second) == ["0.80", "0.80", "0.80", "0.20"]
    assert second.startswith(r"x & 0.10 & {\scriptsize[0.00, 0.20]} & ")
    assert bodies(text, "references") == [["A & 0 & 10"]]
    assert ("best model" in text, "final model" in text, r"95\%" in text) == (True, False, True)


def test_failed_and_missing_runs_are_marked_and_explained():
    text = latex({"x": {"A": [FAILED], "B": [MISSING], "C": [1]}, "y": {"A": [5], "B": [MISSING, 7]}})
    assert bodies(text) == [
        [r"A & $^{\dagger}$\textbf{5.00} & \textbf{5.00}", r"B & missing & $^{\ast}$7.00", "C & 1.00 & not run"]
    ]
    assert [note in text for note in ("Includes failed runs", "score is missing", "were stopped")] == [
        True,
        True,
        False,
    ]


def test_a_comparison_without_scores_still_gives_a_table():
    text = latex({"x": {"A": [FAILED]}})
    assert (bodies(text), bodies(text, "aggregates")) == ([["A & no score"]], [])


def test_a_large_table_is_split_into_pages_and_loses_no_score():
    scores = {f"method {m}": {f"Game{e}-v4": [10_000 + 100 * m + e] for e in range(57)} for m in range(15)}
    text = latex(scores)
    parts = bodies(text)
    assert max(map(len, parts)) <= 36
    assert max(row.count("&") for part in parts for row in part) <= 8
    assert len(set(re.findall(r"1\d,\d{3}", str(parts)))) == 15 * 57
    assert len(set(re.findall(r"\\label{.*?}", text))) == len(parts) + 1


@pytest.mark.slow
@pytest.mark.parametrize("engine", ["pdflatex", "xelatex"])
def test_it_compiles_with_the_packages_that_it_names(engine, tmp_path):
    if not shutil.which(engine):
        pytest.skip(f"there is no {engine}")
    text = latex({name: {f"[{env}]": [FAILED, -1000 * env, 7] for env in range(40)} for name in NAMES})
    packages = re.findall(r"(?m)^% +(\\usepackage.*?})", text)[: 2 if engine == "pdflatex" else 1]
    (tmp_path / "results.tex").write_text(text, "utf-8")
    paper = r"\documentclass{article}" + "".join(packages) + r"\begin{document}\input{results.tex}\end{document}"
    (tmp_path / "paper.tex").write_text(paper)
    subprocess.run([engine, "-interaction=batchmode", "-halt-on-error", "paper"], cwd=tmp_path, check=True)
    assert re.findall("Overfull|too large|Missing character", (tmp_path / "paper.log").read_text("latin-1")) == []
