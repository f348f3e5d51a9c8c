import itertools
import textwrap

import pytest

from canter import CanterError
from canter.config.request import Request
from canter.config.settings import ClassCall, Normalization
from canter.config.spec import RunSpec

CLEAN = """\
Pendulum-v1:
  n_timesteps: 100000
  learning_rate: 0.001
  normalize: {norm_obs: true, norm_reward: false}
  policy_kwargs: {net_arch: [64], activation_fn: nn.ReLU}
"""
SAVED_BY_RL_ZOO = """\
!!python/object/apply:collections.OrderedDict
- - - learning_rate
    - 0.001
  - - n_timesteps
    - 100000.0
  - - normalize
    - dict(norm_obs=True, norm_reward=False)
  - - policy_kwargs
    - activation_fn: !!python/name:nn.ReLU ''
      net_arch: !!python/tuple [64]
"""


@pytest.fixture
def request_of(tmp_path):
    def make(text, env="Pendulum-v1"):
        (tmp_path / "my.yml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return Request("td3", env, tmp_path / "my.yml")

    return make


@pytest.mark.parametrize(
    "text",
    [
        CLEAN.replace("100000", "1e5").replace("0.001", "1e-3"),
        CLEAN.replace("100000", "!!float 1e5").replace("0.001", "!!float 1e-3"),
        CLEAN.replace("100000", "'100000'").replace("0.001", '"1e-3"'),
        CLEAN.replace("100000", "100_000").replace("true", "True"),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        "# réglages\n" + CLEAN,
        CLEAN.replace("Pendulum-v1", "default"),
        textwrap.dedent(CLEAN.partition("\n")[2]),
        SAVED_BY_RL_ZOO,
        CLEAN.replace("Pendulum-v1:", "Other-v0: &shared") + "Pendulum-v1:\n  <<: *shared\n  n_timesteps: 1e5\n",
        CLEAN.replace("{net_arch: [64], activation_fn: nn.ReLU}", '"dict(net_arch=[64], activation_fn=nn.ReLU)"'),
        CLEAN.replace("{norm_obs: true, norm_reward: false}", "\"{'norm_obs': True, 'norm_reward': False}\""),
    ],
)
def test_a_file_as_people_type_it_gives_the_same_spec(request_of, text):
    assert request_of(text).spec(seed=0) == RunSpec(
        algo="td3",
        env="Pendulum-v1",
        seed=0,
        n_timesteps=100_000,
        normalize=Normalization(norm_reward=False),
        hyperparams={"learning_rate": 0.001, "policy_kwargs": {"net_arch": [64], "activation_fn": "nn.ReLU"}},
    )


def test_an_envs_entry_is_not_merged_with_the_default(request_of):
    spec = request_of(CLEAN + "default: {n_timesteps: 5, gamma: 0.5}\n", env="toys:Pendulum-v1").spec()
    assert (spec.n_timesteps, "gamma" in spec.hyperparams) == (100_000, False)


def test_overrides_reach_into_the_files_mappings(request_of):
    request = request_of(CLEAN + "  env_kwargs: {g: 9, name: '12'}\n")
    request.override("-params", {"policy_kwargs.net_arch": [8], "env_kwargs.g": 3})
    spec = request.spec()
    assert spec.hyperparams["policy_kwargs"] == {"net_arch": [8], "activation_fn": "nn.ReLU"}
    assert spec.env_kwargs == {"g": 3, "name": "12"}


@pytest.mark.parametrize("wrappers", ["[a.B, c.D: {e: 1}]", "\n    - a.B:\n    - c.D:\n        e: 1"])
def test_wrappers_in_rl_zoos_forms(request_of, wrappers):
    spec = request_of(f"{CLEAN}  env_wrapper: {wrappers}\n").spec()
    assert spec.env_wrapper == [ClassCall(path="a.B"), ClassCall(path="c.D", kwargs={"e": 1})]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "my.yml holds no settings"),
        ("Pendulum-v1:\n", "my.yml, Pendulum-v1: expected 'name: value'"),
        (CLEAN.replace("Pendulum", "Pendulm"), "no entry for Pendulum-v1.*'Pendulm-v1'"),
        (CLEAN + "  learning_rate: 1\n", "my.yml, line 6: 'learning_rate' is given twice"),
        (CLEAN + "\tgamma: 1\n", "my.yml, line 6.*Line 6 holds a tab"),
        (CLEAN.replace("n_timesteps: ", "n_timesteps:\xa0"), "my.yml, line 3.*Line 2 holds a no-break space"),
        (CLEAN + "  n_envs: 0\n", "my.yml, Pendulum-v1: n_envs: .*greater than 0"),
        (CLEAN + "  n_envs: true\n", "n_envs: .*number"),
        (CLEAN + "  n_envs: 1.5\n", "n_envs: .*integer"),
        (CLEAN.replace("norm_obs", "norm_ob"), "normalize.norm_ob: there is no such setting"),
        (CLEAN.replace("n_timesteps", "n_timestep"), "n_timesteps is missing.*'n_timestep'"),
        (CLEAN + "  gamma: !!python/object/apply:os.getcwd []\n", "gamma: a run cannot store a dumped os.getcwd"),
        (("# é\n" + CLEAN).encode("latin-1"), "my.yml is not UTF-8"),
    ],
)
def test_a_mistake_names_the_file_and_the_cause(request_of, text, message):
    with pytest.raises(CanterError, match=message):
        request_of(text).spec()


def test_a_mistake_in_an_override_names_the_flag(request_of):
    request = request_of(CLEAN)
    request.override("-params", {"n_envs": -1})
    with pytest.raises(CanterError, match=r"^-params: n_envs"):
        request.spec()


def test_neighbouring_seeds_share_no_streams(request_of):
    request = request_of(CLEAN)
    starts = sorted(start for seed in range(10) for start in request.spec(seed).seeds.model_dump().values())
    assert min(after - before for before, after in itertools.pairwise(starts)) > 10_000
