"""The options that train a trial of RL Zoo's: the Zoo's preset, then the trial's values, then the user's flags."""

import ast
import contextlib
import re
import sys
from collections.abc import Collection
from typing import Any

from canter.algos.registry import find_algo
from canter.common.errors import CanterError
from canter.config.env_lookup import family_of, find_env
from canter.config.own_algos import base_algo_of, find_algo_class, is_own_algo
from canter.config.presets import Entry
from canter.config.python_config import add_cwd_to_path
from canter.config.settings_data import Exact
from canter.config.spec import without_module
from canter.config.zoo_presets import zoo_preset
from canter.tuning.study import other_direction
from canter.tuning.zoo.parameters import TUNED_ALGOS, settings_of
from canter.tuning.zoo.reading import ZooStudy, find_zoo_study

# The Zoo's flags that change what a trial trains on, by their option here. argparse also takes their beginnings.
FLAGS = {
    "conf_file": ("-conf", r"-c(o|on|onf)?|--c\S*"),
    "hyperparams": ("-params", r"-par\S*|--hy\S*"),
    "env_kwargs": ("--env-kwargs", r"--env-\S*"),
}


def options_of_zoo_trial(
    options: dict[str, Any], storage: str | None, name: str | None, number: int | None, direction: str | None = None
) -> tuple[dict[str, Any], str] | None:
    """The options that train the trial, and a line about its score. None if the study is Canter's own.

    :param options: Those of `canter train`, as the user gave them.
    :param number: The trial's number, or None for the best trial.
    :param direction: The one that the user gave, if any.
    """
    study = find_zoo_study(storage, name) if storage else None
    if study is None:
        return None
    if direction and study.direction not in (None, direction):
        raise other_direction(study.name, str(study.direction), direction)
    study = study._replace(direction=study.direction or direction)
    trial = study.trial(number)
    about = f"trial {trial.number} of the study '{study.name}'"
    algo, env = (options[flag] or _from_command(study, flag) for flag in ("algo", "env"))
    add_cwd_to_path()
    stock = base_algo_of(find_algo_class(algo)) if is_own_algo(algo) else algo
    if stock not in TUNED_ALGOS:
        raise CanterError(f"RL Zoo does not tune {algo}. It tunes {', '.join(sorted(TUNED_ALGOS))}.")
    try:
        settings = settings_of(stock, trial.parameters, find_algo(algo).defaults)
    except CanterError as error:
        raise CanterError(f"cannot train {about} with {algo}: {error}") from None

    had = [option for option, (_, pattern) in FLAGS.items() if re.search(rf"\s({pattern})[=\s]", _command(study))]
    entry = None
    if not options["conf_file"]:
        entry = zoo_preset(stock, env, family_of(find_env(env, options["gym_packages"])).preset)
        given = _names_in(options["hyperparams"])
        if "n_sampled_goal" in trial.parameters and "replay_buffer_class" not in (*entry.settings, *given):
            raise CanterError(f"{about} used HER, and {entry.origin} does not. Give the study's config with -conf.")
        is_as_tuned = (stock, without_module(env)) == (_word(study, "algo"), without_module(_word(study, "env")))
        if is_as_tuned and not {"conf_file", "hyperparams"} & set(had):
            refuse_another_preset(study, stock, entry, [*settings, *given])
    if options["verbose"]:
        rest = entry.origin if entry else options["conf_file"]
        print(f"Training {about}. The settings that it did not search come from {rest}.", file=sys.stderr)
    if left_out := [FLAGS[option][0] for option in had if not options[option]]:
        flags = " and ".join(left_out)
        print(f"The study's command had {flags}. As in RL Zoo, they apply only if you repeat them.", file=sys.stderr)

    kind = "value" if study.direction == "minimize" else "return"
    score = "no score" if trial.value is None else f"a {kind} of {trial.value:,.6g}"
    state = "" if trial.state == "complete" else f" ({trial.state})"
    line = f"In RL Zoo's study {study.name}, trial {trial.number}{state} had {score}, on a seed that was not recorded."
    return options | {"algo": algo, "env": env, "entry": entry, "trial": (about, Exact(settings))}, line


def refuse_to_continue(storage: str | None, name: str | None) -> None:
    """Call before Optuna opens the storage to write, which alone adds a line to a journal."""
    try:
        study = find_zoo_study(storage, name) if storage and name else None
    except CanterError:  # the study is new, or opening the storage will fail again
        return
    if study:
        raise CanterError(
            f"the study '{study.name}' was not made by Canter, so its scores would not compare with new ones. "
            "Choose another --study-name. To train a trial of RL Zoo's, pass --trial-id in place of -optimize."
        )


def _command(study: ZooStudy) -> str:
    return str(study.notes.get("command", ""))


def _word(study: ZooStudy, flag: str) -> str:
    return ["", *re.findall(rf"\s--{flag}[=\s](\S+)", _command(study))][-1]


def _from_command(study: ZooStudy, flag: str) -> str:
    word = _word(study, flag)
    if not word:
        raise CanterError(f"the study '{study.name}' does not record its {flag}. Give --algo and --env, as in RL Zoo.")
    if not re.fullmatch(r"\w+" if flag == "algo" else r"[\w./-]+", word):
        raise CanterError(
            f"the study '{study.name}' names a module in --{flag} {word!r}. To import it, give that flag."
        )
    return word


def _names_in(assignments: list[str]) -> list[str]:
    return [re.split("[:=]", word)[0] for word in assignments]


def refuse_another_preset(study: ZooStudy, algo: str, entry: Entry, overridden: Collection[str]) -> None:
    """Many people edit the presets in their copy of the Zoo. The study's notes show that for numbers and switches."""
    preset = find_algo(algo).defaults | entry.settings
    for name, text in study.notes.items():
        tuned_with = _number_in(str(text))
        if tuned_with is None or name in overridden or name not in preset:
            continue
        if tuned_with != preset[name]:
            raise CanterError(
                f"the study '{study.name}' was tuned with {name}: {tuned_with}, but {entry.origin} has {preset[name]}. "
                f"Give your Zoo's own file, as in -conf rl-baselines3-zoo/hyperparams/{algo}.yml."
            )


def _number_in(text: str) -> float | None:
    with contextlib.suppress(ValueError, SyntaxError, MemoryError, RecursionError):
        if isinstance(value := ast.literal_eval(text), int | float):
            return value
    return None
