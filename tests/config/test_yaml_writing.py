"""What a run or a study writes as a config gives the same arguments again."""

import pytest

from canter import CanterError
from canter.config.settings_data import Exact
from canter.config.typed_values import from_data
from canter.config.yaml_writing import dump_config
from canter.runs.folder import RunFolder
from canter.runs.zoo.side_files import write_settings
from canter.training.options import plan_run

ARGUMENTS = {
    "rooms": {"start": 1.0, "end": 0.0},
    "texts": ["${HOME}", "$${HOME}", "1e5", "007", "1_000", '{"home": "${HOME}"}'],
    "label": "1e5",
    "large": 100000.0,
    "no_tag": {"$path": "x"},
    "keys": {1: "a", "1": "b"},
}


def test_a_written_config_gives_the_same_arguments_in_the_same_order(tmp_path):
    spec = plan_run("ppo", "echoes:Echo-v0", [("", Exact(env_kwargs=ARGUMENTS))]).spec
    write_settings(run := RunFolder(tmp_path, "Echo-v0"), spec, "")
    (best := tmp_path / "best.yml").write_text(dump_config({"Echo-v0": spec.as_preset()}))
    for config in (run.settings / "config.yml", best):
        again = plan_run("ppo", "echoes:Echo-v0", [], conf_file=config).spec
        assert repr(from_data(again.env_kwargs)) == repr(ARGUMENTS)


@pytest.mark.parametrize("text", ["1.10", "007", "NO"])
def test_a_number_for_a_parameter_of_type_str_is_refused(text, tmp_path):
    (config := tmp_path / "my.yml").write_text(f"default:\n  n_timesteps: 1\n  env_kwargs:\n    version: {text}\n")
    with pytest.raises(CanterError, match=r"version is declared as str, .* Put it in quotes"):
        plan_run("ppo", "echoes:Typed-v0", [], conf_file=config)
    config.write_text(config.read_text().replace(text, f"'{text}'"))
    assert plan_run("ppo", "echoes:Typed-v0", [], conf_file=config).spec.env_kwargs == {"version": text}
