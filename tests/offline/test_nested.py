import json

import nests
import numpy as np
import onnxruntime
import pytest
import torch
from harness import load, record_in, small_spec, train_in

import canter
from canter.agent.evaluation import evaluate
from canter.algos.policies.joint import FlatActions, JointDistribution
from canter.common.spaces import leaves_of

RLLIBS = {"dict": 10, "tuple": 7, "choices": 3, "whole": 2}  # and the widths of their flat rows


def nest_spec(actions="dict", observations="plain", hyperparams=None, **fields):
    kwargs = {"actions": actions, "observations": observations}
    return small_spec(
        hyperparams, **{"algo": "bc", "env": "nests:Nest-v0", "policy": None, "env_kwargs": kwargs} | fields
    )


def reward_per_step(run):
    agent = canter.load(run.path)
    result = evaluate(agent, [agent.make_env()], 10, seed=0)
    return sum(result.returns) / sum(result.lengths)


def test_the_distribution_is_a_product_of_gaussians_and_categoricals():
    distribution = JointDistribution(FlatActions(nests.SPACES["odd"]()), log_std=np.log(2))
    # The four means of a, then the logits of m's two bits and of z's -1, 0 and 1.
    output = torch.tensor([[3.0, 3, 3, 3, *np.log([0.9, 0.1, 0.4, 0.6, 0.2, 0.3, 0.5])]], dtype=torch.float32)
    log_prob = distribution.proba_distribution(output).log_prob(torch.tensor([[3.0, 3, 3, 5, 1, 1, -1]]))
    assert log_prob.item() == pytest.approx(-4 * np.log(2 * np.sqrt(2 * np.pi)) - 0.5 + np.log(0.1 * 0.6 * 0.2))
    assert distribution.mode().tolist() == [[3, 3, 3, 3, 0, 1, 1]]

    torch.manual_seed(0)
    samples = distribution.proba_distribution(output.repeat(20_000, 1)).sample()
    assert samples.mean(0).tolist() == pytest.approx([3, 3, 3, 3, 0.1, 0.6, 0.3], abs=0.05)
    assert -distribution.log_prob(samples).mean().item() == pytest.approx(distribution.entropy()[0].item(), abs=0.05)


@pytest.mark.parametrize("actions", nests.SPACES)
def test_both_layouts_read_back_the_same(actions, tmp_path):
    spec = nest_spec(actions, "nested")
    nested, flat = (load(spec, record_in(tmp_path / str(flat), spec, episodes=30, flat=flat)) for flat in (False, True))
    np.testing.assert_equal(vars(nested), vars(flat))
    assert [column.dtype for column in flat.actions] == [
        leaf.space.dtype for leaf in leaves_of(nests.SPACES[actions]())
    ]
    if actions in RLLIBS:
        line = json.loads(next((tmp_path / "True").iterdir()).read_text().splitlines()[0])
        assert np.shape(line["actions"]) == (len(line["rewards"]), RLLIBS[actions])


@pytest.mark.parametrize("flat", [False, True])
@pytest.mark.parametrize("actions", RLLIBS)
def test_the_best_action_is_recorded_read_and_cloned(actions, flat, tmp_path):
    spec = nest_spec(actions, hyperparams={"learning_rate": "lin_0.05"}, n_timesteps=120)
    data = record_in(tmp_path / "data", spec, "nests:best", flat=flat)
    assert reward_per_step(train_in(tmp_path, spec.model_copy(update={"dataset": [str(data)]})).run) > 0.98


@pytest.mark.parametrize(
    ("algo", "actions", "observations"),
    [("ppo", "dict", "nested"), ("a2c", "tuple", "tuple"), ("marwil", "odd", "nested"), ("ppo", "whole", "plain")],
)
def test_agents_and_their_exports_act_in_the_spaces_own_structure(algo, actions, observations, tmp_path, cli):
    spec = nest_spec(actions, observations, algo=algo, n_timesteps=32, normalize=True, engine="auto")
    run = train_in(tmp_path, spec).run
    agent = canter.load(run.path)
    observation, _ = (env := agent.make_env()).reset(seed=0)
    for action in (agent.act(observation), agent.act(observation, deterministic=False)):
        assert action in env.action_space
        assert type(action) is type(env.action_space.sample())
    assert cli("export", run.path, "-o", "agent.onnx")[0] == 0
    names = [output.name for output in onnxruntime.InferenceSession("agent.onnx").get_outputs()]
    assert names == [f"action/{leaf.name}".rstrip("/") for leaf in leaves_of(env.action_space)]


@pytest.mark.parametrize("algo", ["sac", "ppo_lstm"])
def test_other_algorithms_take_nested_observations_and_name_those_for_nested_actions(algo, tmp_path):
    assert train_in(tmp_path, nest_spec("reals", "tuple", algo=algo, n_timesteps=48)).record.status == "finished"
    with pytest.raises(canter.CanterError, match="These can: a2c, bc, marwil, ppo"):
        train_in(tmp_path, nest_spec(algo=algo))


@pytest.mark.slow
@pytest.mark.parametrize("algo", ["ppo", "a2c", "marwil"])
@pytest.mark.parametrize("actions", ["dict", "tuple", "odd"])
def test_the_best_action_is_learned_from_rewards_alone(algo, actions, tmp_path):
    """MARWIL's data is random play."""
    settings = {"gamma": 0.0, "learning_rate": "lin_0.01"}
    if algo == "marwil":
        spec = nest_spec(actions, "nested", settings | {"beta": 2, "batch_size": 256}, algo=algo, n_timesteps=1500)
        spec = spec.model_copy(update={"dataset": [str(record_in(tmp_path / "data", spec, episodes=4000))]})
    else:
        settings |= {"normalize_advantage": True, "n_steps": 32} | ({"batch_size": 128} if algo == "ppo" else {})
        spec = nest_spec(actions, "nested", settings, algo=algo, n_envs=8, n_timesteps=50_000)
    run = train_in(tmp_path, spec.model_copy(update={"eval_freq": -1})).run
    assert reward_per_step(run) > 0.8  # a policy that cannot see the side gets under 0.65
