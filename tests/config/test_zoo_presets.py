"""Every entry that RL Zoo publishes has its counterpart in Canter's presets."""

import functools
import re

import pytest
from harness import zoo_package

from canter.algos.arguments import with_defaults
from canter.algos.registry import ALGOS
from canter.common.errors import CanterError
from canter.config.aliases import resolve_alias
from canter.config.presets import PRESETS, Entry, read_presets
from canter.config.request import Request
from canter.config.yaml_file import read_yaml
from canter.config.zoo_presets import ZOO_ALGOS, zoo_presets
from canter.training.options import plan_run

SCHEDULES = ("learning_rate", "clip_range", "delta_std")


def test_no_file_of_the_zoo_is_left_out():
    # her.yml is obsolete there too: the Zoo's HER entries are in sac.yml and tqc.yml.
    assert {path.stem for path in (zoo_package() / "hyperparams").glob("*.yml")} == {*ZOO_ALGOS, "her"}


@pytest.mark.parametrize("algo", ZOO_ALGOS)
def test_every_zoo_entry_is_there_and_those_marked_zoo_have_its_values(algo, monkeypatch):
    monkeypatch.setattr("canter.config.request.read_presets", functools.cache(read_presets))  # or each entry parses it
    theirs, ours = read_yaml(zoo_package() / "hyperparams" / f"{algo}.yml"), read_yaml(PRESETS / f"{algo}.yml")
    assert theirs.keys() - ours.keys() == set()
    marks = re.findall(r"(?m)^(\S+):.*  # \w+, zoo(?: for (v\d))?$", (PRESETS / f"{algo}.yml").read_text())
    assert len(marks) > 3
    for env, version in marks:
        published = theirs[re.sub(r"v\d(\+vae)?$", version, env) if version else env]
        assert meaning(algo, ours[env]) == meaning(algo, published), env


@pytest.mark.parametrize("algo", ZOO_ALGOS)
def test_conf_zoo_has_every_entry_of_the_zoo_with_its_values(algo, monkeypatch):
    monkeypatch.setattr("canter.config.request.read_presets", functools.cache(read_presets))
    theirs, ours = read_yaml(zoo_package() / "hyperparams" / f"{algo}.yml"), zoo_presets(algo).entries
    assert theirs.keys() - ours.keys() == set()
    for env, published in theirs.items():
        assert meaning(algo, ours[env]) == meaning(algo, published), env


def test_conf_zoo_takes_the_place_of_a_preset_that_canter_has_replaced(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "zoo").mkdir()  # as of trained agents
    ours, zoos = (plan_run("sac", "Pendulum-v1", [], conf_file=config) for config in (None, "zoo"))
    assert (ours.spec.n_timesteps, zoos.spec.n_timesteps) == (10_000, 20_000)
    assert (zoos.request.entry_origin, zoos.outputs.python_config) == ("RL Zoo's sac.yml, Pendulum-v1", None)
    with pytest.raises(CanterError, match="RL Zoo has no presets for xqc"):
        plan_run("xqc", "Pendulum-v1", [], conf_file="zoo")


def meaning(algo, entry):
    """With defaults filled in, and classes by the names that they have here."""
    spec = Request(algo, "toys:Aim-v0", entry=Entry("test", entry)).spec()
    if spec.policy is None or (algo, spec.policy) == ("ppo_lstm", "MlpPolicy"):  # the Zoo's default, which cannot train
        spec = spec.model_copy(update={"policy": ALGOS[algo].policy_for("Mlp")})
    # The Zoo's autoencoder is -vae here.
    wrappers = [
        (resolve_alias(call.path), call.kwargs) for call in spec.env_wrapper if not call.path.startswith("ae.wrapper.")
    ]
    arguments = {
        name: vars(value) if name in SCHEDULES and callable(value) else value
        for name, value in with_defaults(spec).items()
    }
    names = ("n_timesteps", "policy", "n_envs", "frame_stack", "normalize", "noise_type", "noise_std")
    return arguments | {name: getattr(spec, name) for name in names} | {"env_wrapper": wrappers}
