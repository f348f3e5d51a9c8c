"""The constructor arguments that a user's own algorithm adds."""

from pathlib import Path

import numpy as np
import pytest
import recipes
import torch

from canter import CanterError
from canter.algos.arguments import RESERVED, constructor_arguments
from canter.algos.registry import ALGOS
from canter.config.request import Request
from canter.config.settings_data import STOCK_ARGUMENTS, Exact, FromYaml, setting_to_data
from canter.config.typed_values import EXACT, NAME, from_data
from canter.config.values import parse_assignments
from canter.config.yaml_writing import dump_config


def spec_with(settings, algo="recipes:Roomy"):
    request = Request(algo, "toys:Aim-v0")
    request.override("the test", settings)
    return request.spec(0)


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("beta", -1.5),
        ("beta", (0.9, 0.99)),
        ("pair", [1, 2]),
        ("count", 2.0),
        ("count", "3"),
        ("label", "lin_0.1"),
        ("file", Path("a/b")),
        ("layer", torch.nn.ELU),
        *(("anything", text) for text in ("007", "true", "[1]", "1/3", "recipes.triple", "nn.ReLU")),
        *(("anything", value) for value in ((1, [2]), np.float32(0.5), np.arange(2.0), {1: 2}, {"$path": "a"})),
        *(("anything", value) for value in (recipes.Gait.TROT, recipes.Push, recipes.triple, recipes.Push(1))),
        ("anything", lambda: 1),
    ],
    ids=lambda value: type(value).__name__,
)
def test_a_value_from_python_arrives_unchanged_and_is_read_back_from_config_yml(name, value, tmp_path):
    spec = spec_with(Exact({name: value}))
    assert repr(constructor_arguments(spec)[name]) == repr(value)
    (tmp_path / "config.yml").write_text(dump_config(from_data(spec.as_preset(), keep=[EXACT, NAME])))
    assert Request(spec.algo, spec.env, tmp_path / "config.yml").spec(0) == spec


def test_yaml_is_fitted_to_the_declarations():
    given = {"pair": [3, 4], "count": "1e3", "layer": "nn.ELU", "anything": "[8] * 2", "label": "007"}
    schedules = {"weight": "lin_4", "temperature": "recipes.falling"}
    got = constructor_arguments(spec_with(FromYaml(given | schedules)))
    assert repr([got[name] for name in given]) == repr([(3, 4), 1000, torch.nn.ELU, [8, 8], "007"])
    assert (got["weight"](0.5), got["temperature"]) == (2, recipes.falling)


def test_quoted_text_on_the_command_line_stays_text():
    got = constructor_arguments(spec_with(Exact(parse_assignments(["anything:'12'", "count:1e3", "pair:(1,)"]))))
    assert repr([got["anything"], got["count"], got["pair"]]) == "['12', 1000, (1,)]"


@pytest.mark.parametrize(
    ("given", "message"),
    [({"anythng": 1}, "Did you mean 'anything'"), ({"gamma": 99}, "gamma: .*1"), ({"tau": 2}, "tau: .*1")],
)
def test_a_misspelt_name_and_a_bad_value_for_sb3_are_refused(given, message):
    with pytest.raises(CanterError, match=message):
        constructor_arguments(spec_with(given))


def test_a_subclass_may_widen_one_of_sb3s_arguments():
    spec = spec_with({"ent_coef": "cos_0.5"}, "recipes:FadingEntropy")
    assert constructor_arguments(spec)["ent_coef"](0.5) == pytest.approx(0.25)
    with pytest.raises(CanterError, match="ent_coef"):
        constructor_arguments(spec_with({"ent_coef": "cos_0.5"}, "ppo"))


def test_a_model_that_only_acts_needs_no_schedule():
    missing = "object:lambda#0123456789abcdef"
    spec = spec_with({"learning_rate": "gone.away", "action_noise": {NAME: missing}, "temperature": {NAME: missing}})
    got = constructor_arguments(spec, learns=False)
    assert "action_noise" not in got
    with pytest.raises(CanterError, match="lambda was given in a script"):
        got["temperature"](1.0)


def test_stock_arguments_are_stored_without_tags():
    assert {name for algo in ALGOS.values() for name in algo.defaults if name[0] != "_"} - STOCK_ARGUMENTS == {
        *RESERVED,
        "policy",
    }
    given = {"train_freq": (1, "episode"), "gamma": np.float64(0.5), "tau": 1.0, "learning_rate": "lin_1e-3"}
    stored = [setting_to_data(name, value, Exact.kinds) for name, value in given.items()]
    assert repr(stored) == "[[1, 'episode'], 0.5, 1.0, 'lin_1e-3']"
