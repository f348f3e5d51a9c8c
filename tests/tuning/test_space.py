import pytest
from harness import record_in, small_spec

from canter.algos.registry import ALGOS
from canter.training.options import plan_run
from canter.tuning.options import Scoring
from canter.tuning.space import apply, read_space
from canter.tuning.tune import define


@pytest.fixture
def space_of(tmp_path):
    def read(text, spec=None):
        (tmp_path / "space.yml").write_text(text)
        return read_space(tmp_path / "space.yml", spec or small_spec())[1]

    return read


@pytest.mark.parametrize("algo", ALGOS)
def test_every_shipped_space_fits_its_algorithm(algo, tmp_path):
    env = "toys:Pick-v0" if algo.endswith(("dqn", "mask")) else "toys:Aim-v0"
    env = "PickPlaceBullet-v0" if algo.startswith("skill") else env
    data = [("test", {"dataset": str(record_in(tmp_path, small_spec()))})] * ALGOS[algo].offline
    assert len(define(plan_run(algo, env, data), None, Scoring()).space) >= 4


@pytest.mark.parametrize(
    "text",
    [
        "tau: {low: 1e-3, high: '0.1', log: True}\npolicy_kwargs.net_arch: [[8], [8, 8]]",
        "tau: {low: .001, high: 0.1, log: true}\npolicy_kwargs:\n  net_arch: {choices: [[8], [8, 8]]}",
        "Aim-v0:\n  tau: {low: .001, high: 0.1, log: true, type: float}\n  policy_kwargs: {net_arch: [[8], [8, 8]]}",
    ],
)
def test_the_forms_of_a_space(space_of, text):
    assert {name: str(each) for name, each in space_of(text).items()} == {
        "tau": "0.001 to 0.1, log scale",
        "policy_kwargs.net_arch": "[8] | [8, 8]",
    }


def test_whole_bounds_give_whole_numbers_unless_the_setting_takes_fractions(space_of):
    names = ["gamma", "batch_size", "env_kwargs.speed_weight", "env_kwargs.action_repeat"]
    space = space_of("\n".join(f"{name}: {{low: 0, high: 1}}" for name in names))
    assert [each.type for each in space.values()] == ["float", "int", "float", "int"]


def test_a_trial_keeps_what_is_not_searched(space_of):
    preset = {"learning_rate": "lin_1e-3", "policy_kwargs": {"net_arch": [4], "n_critics": 3}}
    spec = small_spec(preset, env_kwargs={"offset": 1, "fps": 5}, normalize={"clip_obs": 3}, num_threads=2)
    values = {"learning_rate": 0.5, "policy_kwargs.net_arch": [9], "normalize.norm_reward": False}
    values |= {"env_kwargs.offset": 7, "env_kwargs.chatty": True}
    space = space_of("learning_rate: {low: 0.1, high: 1}\n" + "".join(f"{name}: [0]\n" for name in list(values)[1:]))
    trial = apply(spec, space, values, "space.yml")
    assert trial.hyperparams == spec.hyperparams | {
        "learning_rate": "lin_0.5",
        "policy_kwargs": {"net_arch": [9], "n_critics": 3},
    }
    assert (trial.normalize.clip_obs, trial.normalize.norm_reward, trial.num_threads) == (3, False, 2)
    assert trial.env_kwargs == {"offset": 7, "fps": 5, "chatty": True}
    assert trial.for_evaluation().env_kwargs == spec.env_kwargs
    assert apply(spec, space, {}, "space.yml") == spec


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "holds no search space"),
        ("gama: [0.9]", "td3 has no setting 'gama'. Did you mean 'gamma'?"),
        ("gamma: {low: 0.9}", "gamma: give both low and high"),
        ("gamma: {low: 0.9, high: 0.5}", "low must be below high"),
        ("gamma: {low: 0, high: 1, log: true}", "above 0"),
        ("gamma: {low: 0.5, high: 2}", "gamma: input should be less than or equal to 1"),
        ("gamma: {low: 0.5, hihg: 1}", "hihg: there is no such setting"),
        ("gamma: []", "at least 1 item"),
        ("n_envs: [1, 0]", "n_envs: input should be greater than 0"),
        ("env_kwargs.ofset: [1]", "Did you mean 'offset'"),
        ("policy_kwargs: [{}]\npolicy_kwargs.net_arch: [[1]]", "searched twice"),
    ],
)
def test_a_mistake_is_named_before_a_study_exists(text, message, cli, tmp_path):
    (tmp_path / "space.yml").write_text(text)
    status, _, err = cli("tune", "--algo", "td3", "--env", "toys:Aim-v0", "--space", "space.yml")
    assert (status, err.count("\n"), (tmp_path / "logs").exists()) == (2, 1, False)
    assert err.startswith("error: space.yml")
    assert message in err
