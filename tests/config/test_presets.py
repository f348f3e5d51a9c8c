"""Which entry a run takes, and the mistakes that must not choose one silently."""

from pathlib import Path

import pytest
from harness import SMALL_FLAGS, record_of

import canter
from canter import CanterError
from canter.config.request import Request
from canter.training.setup.checks import checked_settings

ENTRY = "Pendulum-v1:\n  n_timesteps: 10\n"
DEFAULT = "default:\n  n_timesteps: 20\n"
AIM = ["--algo", "td3", "--env", "toys:Aim-v0", "--eval-episodes", 1]


def spec_of(text, algo="td3"):
    Path("my.yml").write_text(text)
    return Request(algo, "Pendulum-v1", Path("my.yml")).spec()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (ENTRY + "gamma: 0.5\n", "line 3: 'gamma' is at the same level as 'Pendulum-v1'"),
        (DEFAULT + "policy_kwargs:\n  net_arch: [4]\n", "line 3: 'policy_kwargs' is at the same level as 'default'"),
        (ENTRY + "train_freq: [1, episode]\n", "line 3: 'train_freq'"),
        ("n_envs: 2\n" + ENTRY, "line 1: 'n_envs'"),
        (DEFAULT + "target_kl: null\n", "line 3: 'target_kl'"),
        *(
            (DEFAULT + ENTRY.replace("Pendulum-v1", typo), f"line 3: '{typo}' is not 'Pendulum-v1', so 'default'")
            for typo in ("pendulum-v1", "Pendulum", "Pendulum_v1", "Pendulum-v0", "Pendulm-v1", "Pendulum\u2013v1")
        ),
        (ENTRY + "  gamma: 0.5\n  gamma: 0.6\n", "line 4: 'gamma' is given twice"),
        (ENTRY + ENTRY.replace("10", "11"), "line 3: 'Pendulum-v1' is given twice"),
        ("Other-v0: &both {gamma: 1, gamma: 0}\n" + ENTRY + "  <<: *both\n", "line 1: 'gamma' is given twice"),
        ("n_timesteps: 1\nn_timesteps: 2\n", "line 2: 'n_timesteps' is given twice"),
    ],
)
def test_a_mistake_is_named_by_its_line(text, message, cli):
    with pytest.raises(CanterError, match=f"my.yml, {message}"):
        spec_of(text)


@pytest.mark.parametrize(
    ("text", "steps"),
    [
        (ENTRY + "  n_timesteps: 1e1\n", 10),
        (ENTRY + ENTRY, 10),
        (ENTRY + "Other-v0: {gamma: 1, gamma: 0}\nOther-v0: {}\nEmpty-v0:\n", 10),
        ("rate: &rate 0.1\n" + ENTRY + "  learning_rate: *rate\n", 10),
        (DEFAULT + "PendulumNoVel-v1: {}\nCartPole-v1: {}\nPendulum-v1+vae: {}\nUnknown-v0: {}\n", 20),
    ],
)
def test_what_rl_zoo_trains_as_meant_is_taken(text, steps, cli):
    assert spec_of(text).n_timesteps == steps


def test_another_version_takes_the_nearest_preset_and_the_run_says_so(cli):
    out = cli("train", "--env", "CartPole-v0", "-n", 1, "--eval-episodes", 1, "-params", "n_envs:1", "n_epochs:1")[1]
    assert "Settings: hyperparams/ppo.yml, CartPole-v1\n" in out


@pytest.mark.parametrize(
    ("settings", "options"),
    [
        ("n_envs: 2", {"teleop": True}),
        ("overlap: true", {"teleop": True}),
        ("policy: CnnPolicy", {"random_features": True}),
    ],
)
def test_a_value_of_the_users_is_refused_where_a_presets_gives_way(settings, options, cli):
    spec, name = spec_of(f"{ENTRY}  {settings}\n").model_copy(update=options), settings.partition(":")[0]
    with pytest.raises(CanterError, match=f"{name}: .* cannot be honoured"):
        checked_settings(spec)
    assert getattr(checked_settings(spec.model_copy(update={"user_settings": frozenset()})), name) != getattr(
        spec, name
    )


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("noise_std: 0.1", "needs a noise_type"),
        ("env_kwargs: {push_speed: 1}\n  training_only_kwargs: [push_sped]", "Did you mean 'push_speed'"),
    ],
)
def test_a_setting_that_would_do_nothing_is_refused(settings, message, cli):
    with pytest.raises(CanterError, match=message):
        checked_settings(spec_of(f"{ENTRY}  {settings}\n"))


@pytest.mark.parametrize("name", ["n_envs", "n_eval_envs", "frame_stack", "eval_episodes"])
def test_a_count_has_a_limit(name, cli):
    with pytest.raises(CanterError, match=f"{name}: input should be less than or equal to"):
        spec_of(f"{ENTRY}  {name}: 1e9\n")


def test_a_start_from_an_agent_keeps_its_env_and_takes_no_buffer_of_another(cli):
    given = ["--env-kwargs", "offset:3", "fps:9", "--eval-env-kwargs", "fps:8", "--save-replay-buffer"]
    assert cli("train", *AIM, "-n", 10, *given, *SMALL_FLAGS)[0] == 0
    Path("my.yml").write_text("default: {env_kwargs: {offset: 5}, env_wrapper: {toys.ScaleReward: {factor: 2}}}")
    cases = [([], 3, ""), (["--env-kwargs", "offset:4"], 4, "env_kwargs"), (["-conf", "my.yml"], 5, "env_kwargs")]
    cases.append((["-params", "env_wrapper:canter.wrappers.FrameSkip"], 3, "env_wrapper"))
    for number, (flags, offset, change) in enumerate(cases, 2):
        out = cli("train", "-i", "logs/td3/Aim-v0_1", "-n", 1, "--eval-episodes", 1, *flags)[1]
        spec = record_of(f"logs/td3/Aim-v0_{number}")["spec"]
        assert (spec["env_kwargs"], spec["eval_env_kwargs"]) == ({"offset": offset, "fps": 9}, {"fps": 8})
        assert (f"(not the replay buffer, since {change} differs)" if change else ", replay buffer of") in out
    assert canter.load("logs/td3/Aim-v0_4").make_env().factor == 2


def test_a_misspelt_config_gets_the_names_of_those_that_exist(cli):
    status, _, err = cli("train", "--algo", "ppo", "--env", "CartPole-v1", "-conf", "atari_quick")
    assert (status, "Canter's own configs are atari-quick, plain-ppo" in err) == (2, True)
