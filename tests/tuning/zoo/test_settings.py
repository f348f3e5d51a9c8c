"""A trial of RL Zoo's gets the settings that the Zoo gives it."""

import functools
import json
import pickle
from pathlib import Path

import pytest
import yaml
from harness import SUPPORT, plain_python, zoo_package

from canter.algos.arguments import with_defaults
from canter.algos.registry import ALGOS
from canter.cli import train_flags
from canter.cli.parsing import Parser
from canter.common.errors import CanterError
from canter.config.aliases import resolve_alias
from canter.config.presets import PRESETS, Entry, read_presets
from canter.config.request import Request
from canter.config.yaml_file import read_yaml
from canter.config.zoo_presets import zoo_preset
from canter.training.options import plan_run
from canter.tuning.zoo.parameters import TUNED_ALGOS, settings_of
from canter.tuning.zoo.reading import ZooStudy
from canter.tuning.zoo.trials import options_of_zoo_trial, refuse_another_preset

# What the samplers of RL Zoo 1.6.2, 1.8.0 and 2.5.0 returned for these parameters.
OLDER = [json.loads(line) for line in Path(__file__).with_name("older_trials.jsonl").read_text().splitlines()]
HER_STUDIES = ["dqn+her", "td3+her", "tqc+her"]
SAC_TRIAL = {"one_minus_gamma": 0.25, "net_arch": "small"}


@pytest.fixture(autouse=True)
def presets_read_once(monkeypatch):
    monkeypatch.setattr("canter.config.request.read_presets", functools.cache(read_presets))
    monkeypatch.setattr("canter.config.zoo_presets.read_yaml", functools.cache(read_yaml))


@pytest.fixture(scope="module")
def studies(tmp_path_factory):
    zoo_package()
    folder = tmp_path_factory.mktemp("studies")
    plain_python(SUPPORT / "zoo_studies.py", cwd=folder)
    return folder, pickle.loads((folder / "expected.pkl").read_bytes())


def spec_of_trial(storage, name, number, *flags):
    train_flags.add_arguments(parser := Parser())
    options, _ = options_of_zoo_trial(vars(parser.parse_args(flags)), str(storage), name, number)
    overrides = train_flags.take_overrides(options)
    return plan_run(overrides=overrides, **{key: options[key] for key in ("algo", "env", "conf_file", "entry")}).spec


def spec_of_entry(algo, entry):
    return Request(algo, "toys:Aim-v0", entry=Entry("test", entry)).spec()


def meaning(spec):
    """With defaults filled in, and classes by the names that they have here."""
    spec = spec.model_copy(update={"policy": spec.policy or ALGOS[spec.algo].policy_for("Mlp")})
    schedules = ("learning_rate", "clip_range", "delta_std")
    arguments = {
        name: vars(value) if name in schedules and callable(value) else value
        for name, value in with_defaults(spec).items()
    }
    names = ("n_timesteps", "policy", "n_envs", "frame_stack", "normalize", "noise_type", "noise_std", "noise")
    names += ("overlap", "layer_norm", "prioritized_replay")
    wrappers = [(resolve_alias(call.path), call.kwargs) for call in spec.env_wrapper]
    return arguments | {name: getattr(spec, name) for name in names} | {"env_wrapper": wrappers}


def test_every_algorithm_that_the_zoo_tunes_is_known(studies):
    assert set(studies[1]) == {*TUNED_ALGOS, *HER_STUDIES}


@pytest.mark.parametrize("name", [*TUNED_ALGOS, *HER_STUDIES])
def test_a_trial_has_the_zoos_settings(name, studies):
    folder, study = studies[0], studies[1][name]
    flags = ["--algo", study["algo"], "--env", study["env"]]
    flags += ["-conf", str(folder / study["config"])] if study["config"] else []
    for number, entry in enumerate(study["entries"]):
        ours = spec_of_trial(folder / "zoo.log", name, number, *flags)
        assert meaning(ours) == meaning(spec_of_entry(study["algo"], entry)), number


def test_flags_override_the_trial_and_without_a_number_it_is_the_best(studies):
    best = studies[1]["sac"]["entries"][4]
    flags = ["--algo", "sac", "--env", "Pendulum-v1", "-n", "7", "-params", "tau:0.5", "policy_kwargs.n_critics:3"]
    spec = spec_of_trial(studies[0] / "zoo.log", "sac", None, *flags)
    assert (spec.n_timesteps, spec.hyperparams["tau"], spec.hyperparams["gamma"]) == (7, 0.5, best["gamma"])
    assert spec.hyperparams["policy_kwargs"] == best["policy_kwargs"] | {"n_critics": 3}


@pytest.mark.parametrize("algo", TUNED_ALGOS)
def test_the_other_settings_are_the_zoos_where_canters_preset_differs_too(algo):
    theirs = read_yaml(zoo_package() / "hyperparams" / f"{algo}.yml")
    if algo == "ppo_lstm":  # the Zoo names MlpPolicy, which it then cannot find
        theirs["default"]["policy"] = "MlpLstmPolicy"
    for env in read_yaml(PRESETS / f"{algo}.yml").keys() | theirs.keys() | {"CartPole-v0"}:
        ours = spec_of_entry(algo, zoo_preset(algo, env, None).settings)
        assert meaning(ours) == meaning(spec_of_entry(algo, theirs.get(env, theirs["default"]))), env


@pytest.mark.parametrize("algo", TUNED_ALGOS)
def test_only_an_edited_preset_is_refused(algo):
    for env, entry in yaml.safe_load((zoo_package() / "hyperparams" / f"{algo}.yml").read_text()).items():
        study = ZooStudy("any", [], {name: str(value) for name, value in entry.items()})
        refuse_another_preset(study, algo, zoo_preset(algo, env, None), [])
        with pytest.raises(CanterError, match="tuned with learning_rate: 77"):
            refuse_another_preset(study._replace(notes={"learning_rate": "77"}), algo, zoo_preset(algo, env, None), [])


def test_an_atari_game_takes_the_atari_entry():
    assert zoo_preset("dqn", "ALE/Pong-v5", "atari").settings["frame_stack"] == 4


@pytest.mark.parametrize("trial", OLDER, ids=lambda trial: f"{trial['zoo']}-{trial['algo']}")
def test_a_trial_of_an_older_zoo_has_the_settings_that_it_ran_with(trial):
    assert settings_of(trial["algo"], trial["parameters"], ALGOS[trial["algo"]].defaults) == trial["settings"]


def test_an_argument_that_a_changed_zoo_sampled_is_passed_on():
    settings = settings_of("sac", SAC_TRIAL | {"ent_coef": "auto_0.1", "use_sde": True}, ALGOS["sac"].defaults)
    assert settings == {"gamma": 0.75, "policy_kwargs": {"net_arch": [64, 64]}, "ent_coef": "auto_0.1", "use_sde": True}


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("lr", 0.1),
        ("n_steps_pow", 10**9),
        ("net_arch", "huge"),
        ("online_sampling", False),
        ("env_wrapper", "os.system"),
        ("learning_rate", "os.getpid"),
        ("replay_buffer_class", "my_module.Buffer"),
        ("tau", None),
    ],
)
def test_a_parameter_that_cannot_be_used_is_named(name, value):
    with pytest.raises(CanterError, match=f"parameter '?{name}"):
        settings_of("sac", SAC_TRIAL | {name: value}, ALGOS["sac"].defaults)


def test_a_trial_that_stopped_before_it_was_sampled_is_refused():
    with pytest.raises(CanterError, match="no parameter for net_arch"):
        settings_of("sac", {"one_minus_gamma": 0.01}, ALGOS["sac"].defaults)
