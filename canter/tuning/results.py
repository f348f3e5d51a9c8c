"""Chooses a study's winner, and writes best.yml, trials.csv and two plots into the study's folder."""

import io
import json
import statistics
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
import optuna
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from optuna.trial import FrozenTrial

from canter.common.files import write_bytes, write_text
from canter.common.tables import as_csv
from canter.config.yaml_writing import dump_config
from canter.training.pools.names import as_text
from canter.tuning.definition import FORMAT_VERSION
from canter.tuning.dispatch import preset_trials
from canter.tuning.sampling import comparable_trials, is_flattered
from canter.tuning.space import ABSENT, current_value
from canter.tuning.study import Study
from canter.tuning.tuner import FINAL_IS_CUT, Finals, ranked

WINNER = "winner"  # the user attribute of a study that holds the winner's number
MIN_FOR_IMPORTANCE, LONGEST_TITLE = 4, 60


def final_mean(scores: list[float | None]) -> float | None:
    """A finalist's mean score on fresh seeds, or None if any of those runs failed."""
    finished = [score for score in scores if score is not None]
    return statistics.fmean(finished) if scores and len(finished) == len(scores) else None


def has_cut_finals(study: Study, number: int) -> bool:
    return FINAL_IS_CUT.format(number) in study.optuna.user_attrs


def name_winner(study: Study, finals: Finals) -> FrozenTrial:
    """Choose the finalist that scored best on fresh seeds, or else the best trial, and store its number."""
    sign = study.definition.sign
    ranking = ranked(study.optuna.trials, sign)
    means = {number: mean for number, scores in finals.items() if (mean := final_mean(scores)) is not None}

    def merit(trial: FrozenTrial) -> tuple[bool, float]:
        mean = sign * means[trial.number]
        return not (is_flattered(trial, sign) or (mean < 0 and has_cut_finals(study, trial.number))), mean

    winner = max((trial for trial in ranking if trial.number in means), key=merit, default=ranking[0])
    study.optuna.set_user_attr(WINNER, winner.number)
    return winner


def write_best(path: Path, study: Study, winner: FrozenTrial) -> None:
    spec = study.definition.settings(winner.user_attrs["values"])
    heading = f"# Trial {winner.number} of the study {json.dumps(study.name)}. Study format {FORMAT_VERSION}.\n"
    if study.definition.direction == "minimize":
        heading += f"# The study minimised {json.dumps(study.definition.objective)}, and scored final models.\n"
    write_text(path, heading + dump_config({spec.env_id: spec.as_preset()}))


def write_trials(path: Path, study: Study, finals: Finals) -> None:
    write_text(path, as_csv(trial_rows(study, finals, _as_cell)))


def _as_cell(data: Any) -> Any:
    return as_text(data) if isinstance(data, list | dict) else data


def trial_rows(study: Study, finals: Finals, convert: Callable[[Any], Any]) -> list[dict[str, Any]]:
    """A row for each trial. `convert` is applied to the stored value of each searched setting."""
    definition = study.definition
    preset = {name: current_value(definition.preset, name) for name in definition.space}
    preset = {name: "default" if value is ABSENT else value for name, value in preset.items()}

    def row(trial: FrozenTrial) -> dict[str, Any]:
        notes = trial.user_attrs
        values = notes.get("values") or preset
        return {
            "number": trial.number,
            "outcome": notes.get("outcome", trial.state.name.lower()),
            "value": trial.value if notes.get("outcome") == "complete" else None,
            "value_on_fresh_seeds": final_mean(finals.get(trial.number, [])),
            "seconds": trial.duration and round(trial.duration.total_seconds(), 1),
            **{name: convert(each) for name, each in values.items()},
            "error": notes.get("error", "").rpartition("\n")[2],
            "is_cut": notes.get("is_cut"),
        }

    return [row(trial) for trial in study.optuna.trials]


def write_plots(folder: Path, study: Study) -> None:
    with matplotlib.rc_context({"text.parse_math": False, "axes.spines.top": False, "axes.spines.right": False}):
        for name, draw in (("history.png", _history), ("importance.png", _importance)):
            draw(study).savefig(content := io.BytesIO(), dpi=110)
            write_bytes(folder / name, content.getbuffer())


def _history(study: Study) -> Figure:
    figure, trials = Figure((9, 4.5), layout="constrained"), study.optuna.trials
    objective, sign = study.definition.objective, study.definition.sign
    label = f"{objective} (lower is better)" if sign < 0 else objective
    axes = figure.add_subplot(title=_title(study), xlabel="trial", ylabel=label)
    complete = sorted(ranked(trials, sign), key=lambda trial: trial.number)
    numbers, values = [trial.number for trial in complete], [trial.values[0] for trial in complete]
    axes.plot(numbers, values, "o", label="complete")
    best = (np.minimum if sign < 0 else np.maximum).accumulate(values)
    axes.step(numbers, best, where="post", color="C1", label="best so far")
    for preset in preset_trials(complete):
        axes.axhline(preset.values[0], color="grey", linestyle="--", label="the preset")
    pruned = [(trial.number, trial.value) for trial in trials if trial.user_attrs.get("outcome") == "pruned"]
    if pruned:
        axes.plot(*zip(*pruned, strict=True), "x", color="grey", label="pruned, at its last evaluation")
    if failed := [trial.number for trial in trials if trial.state == optuna.trial.TrialState.FAIL]:
        height, marker = (0.98, "^") if sign < 0 else (0.02, "v")  # at the edge where the worst scores are
        axes.plot(
            failed, [height] * len(failed), marker, color="C3", transform=axes.get_xaxis_transform(), label="failed"
        )
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    figure.legend(loc="outside lower center", ncols=5, frameon=False)
    return figure


def _importance(study: Study) -> Figure:
    comparable = comparable_trials(study.definition, study.optuna.trials)
    values = [trial.value for trial in ranked(comparable.trials, study.definition.sign)]
    figure = Figure((9, 1.6 + 0.35 * len(study.definition.space)), layout="constrained")
    axes = figure.add_subplot(title=_title(study), xlabel=f"share of importance (PED-ANOVA, {len(values)} trials)")
    if len(values) < MIN_FOR_IMPORTANCE or len(set(values)) < 2:
        axes.text(0.5, 0.5, "too few trials with different scores", ha="center", color="grey")
        axes.set(xticks=[], yticks=[])
        return figure
    with warnings.catch_warnings(action="ignore"):
        shares = optuna.importance.get_param_importances(comparable)
    axes.barh(list(shares)[::-1], list(shares.values())[::-1])
    return figure


def _title(study: Study) -> str:
    return study.name if len(study.name) <= LONGEST_TITLE else f"{study.name[:LONGEST_TITLE]}..."
