"""Every entry that RL Zoo publishes has its counterpart in Canter's presets."""

import functools
import re

import pytest
from harness import zoo_package

from canter.algos.arguments import with_defaults
from canter.algos.registry import ALGOS
from canter.config.aliases import resolve_alias
from canter.config.presets import PRESETS, Entry, read_presets
from canter.config.request import Request
from canter.config.yaml_file import read_yaml

ZOO_ALGOS = ["a2c", "ars", "crossq", "ddpg", "dqn", "ppo", "ppo_lstm", "qrdqn", "sac", "td3", "tqc", "trpo"]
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
