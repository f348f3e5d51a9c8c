"""A frozen weight stays equal to the bit, in every algorithm and on both engines."""

import contextlib
import itertools
import json
import zipfile

import harness
import pytest
import torch
from harness import record_of, small_spec

import canter
from canter.algos.registry import ALGOS
from canter.common.errors import RunError
from canter.runs.checkpoint import read_checkpoint
from canter.training.context import RunContext
from canter.training.fine_tuning.freezing import freeze_layers
from canter.training.fine_tuning.layers import matching
from canter.training.outputs import Outputs
from canter.training.setup.build import build_run
from canter.training.train import train

ENV, CHOICES = "resizable:Resizable-v0", {"env_kwargs": {"choices": True}}
DECAY = {"net_arch": [8], "optimizer_class": "torch.optim.AdamW", "optimizer_kwargs": {"weight_decay": 0.5}}
NORMED = {"net_arch": [8], "features_extractor_class": "resizable.Normed"}
HIDDEN = ["mlp_extractor.policy_net", "value_net.bias"]
CASES = {
    **{algo: {"algo": algo, "freeze": HIDDEN} for algo in ("a2c", "bc", "marwil")},
    "trpo": {"algo": "trpo", "freeze": [*HIDDEN, "log_std"]},
    "ppo_mask": {"algo": "ppo_mask", "freeze": HIDDEN, **CHOICES},
    "ppo_lstm": {"algo": "ppo_lstm", "policy": "MlpLstmPolicy", "freeze": ["lstm_actor"]},
    "a3c": {"algo": "a3c", "policy": "MlpLstmPolicy", "freeze": ["features_extractor", "lstm_actor.bias_*"]},
    "ars": {"algo": "ars", "freeze": ["action_net.0"], "hyperparams": {"zero_policy": False}},
    "qrdqn": {"algo": "qrdqn", "freeze": ["*_net.0"], **CHOICES},
    "crossq": {"algo": "crossq", "freeze": ["actor.latent_pi", "critic.qf0.0"]},
    "xqc": {"algo": "xqc", "freeze": ["actor.latent_pi", "critic.qf0.1"]},
    "xqc on the engine": {"algo": "xqc", "engine": "jax", "freeze": ["actor.mu", "critic.qf0.1"]},
    "batch norm": {"freeze": ["actor.features_extractor.norm"], "hyperparams": {"policy_kwargs": NORMED}},
    "a shared extractor": {
        "algo": "ppo",
        "freeze": ["vf_features_extractor"],
        "hyperparams": {"policy_kwargs": NORMED},
    },
    "the whole actor": {"algo": "tqc", "freeze": ["actor"]},
    "parameter noise": {"freeze": ["actor.mu.0"], "noise": "adaptive-param_0.2"},
    "an algorithm of the user's": {"algo": "own_algos:MySAC", "freeze": ["actor.latent_pi"]},
    "one that loads itself": {"algo": "own_algos:SideFile", "freeze": ["actor.latent_pi"]},
    "ppo on the engine": {"algo": "ppo", "engine": "jax", "freeze": HIDDEN, "hyperparams": {"policy_kwargs": DECAY}},
    "trpo on the engine": {"algo": "trpo", "engine": "jax", "freeze": [*HIDDEN, "log_std"]},
    "ppo_mask on the engine": {"algo": "ppo_mask", "engine": "jax", "freeze": HIDDEN, **CHOICES},
    "td3 on the engine, with overlap": {
        "engine": "jax",
        "overlap": True,
        "freeze": ["actor", "critic.qf?.0"],
        "hyperparams": {"policy_kwargs": DECAY},
    },
}


def train_in(folder, spec):
    return harness.train_in(folder, spec) if spec.algo in ALGOS else train(spec, Outputs(log_folder=folder), trust=True)


def spec_of(algo="td3", **fields):
    base = ("td3" if "TD3" in algo else "sac") if ":" in algo else algo
    return small_spec(**{"env": ENV, "n_timesteps": 64, "eval_episodes": 1} | fields, algo=base).model_copy(
        update={"algo": algo, "base_algo": base if ":" in algo else None}
    )


@contextlib.contextmanager
def built(spec):
    with contextlib.ExitStack() as cleanup:
        context = RunContext(spec, Outputs(), cleanup)
        build_run(context)
        yield context


@pytest.mark.parametrize("case", CASES)
def test_frozen_weights_stay_as_the_agent_had_them_through_a_resume_while_the_others_learn(case, tmp_path):
    spec = spec_of(**CASES[case])
    agent = train_in(tmp_path / "first", spec.model_copy(update={"freeze": [], "engine": "sb3"})).run.final_model
    outcome = train_in(tmp_path / "second", spec.model_copy(update={"trained_agent": str(agent)}))
    stages = [read_checkpoint(agent).weights, read_checkpoint(outcome.run.final_model).weights]
    canter.resume(outcome.run.path, n_timesteps=outcome.record.step + 64, trust=True)
    stages.append(read_checkpoint(outcome.run.final_model).weights)

    online = [name for name in stages[0] if "_target." not in name]
    frozen = {name for pattern in spec.freeze for name in matching(pattern, online)}
    assert frozen
    for before, after in itertools.pairwise(stages):
        changed = {name for name in online if not torch.equal(before[name], after[name])}
        assert changed
        assert not changed & frozen
    record = record_of(outcome.run.path)
    assert (record["engine"], record.get("fallbacks", [])) == (spec.engine, [])


@pytest.mark.parametrize("algo", ["crossq", "xqc"])
def test_a_frozen_batch_norm_keeps_its_statistics_in_a_run_that_starts_on_the_engine(algo, tmp_path):
    run = train_in(tmp_path, spec_of(algo, engine="jax", freeze=["critic.qf0.0"])).run
    means = {name: each for name, each in read_checkpoint(run.final_model).weights.items() if name.endswith("_mean")}
    (frozen,), (free,) = ([each for name, each in means.items() if name.startswith(f"critic.qf{n}.0.")] for n in (0, 1))
    assert frozen.eq(0).all()
    assert free.ne(0).all()
    assert len(record_of(run.path)["fallbacks"]) == 1


def test_a_target_network_goes_on_following_its_frozen_source(tmp_path):
    agent = train_in(tmp_path, spec_of()).run.final_model
    spec = spec_of(freeze=["critic.qf0.0"], trained_agent=str(agent), hyperparams={"tau": 0.9})
    before, after = (read_checkpoint(path).weights for path in (agent, train_in(tmp_path, spec).run.final_model))
    assert not torch.allclose(before["critic_target.qf0.0.weight"], before["critic.qf0.0.weight"], atol=1e-4)
    torch.testing.assert_close(after["critic_target.qf0.0.weight"], before["critic.qf0.0.weight"], rtol=0, atol=1e-6)


def test_a_batch_norm_of_which_only_the_weight_is_named_keeps_updating_its_statistics(tmp_path):
    spec = spec_of(algo="a2c", freeze=["*.norm.weight"], hyperparams={"policy_kwargs": NORMED})
    weights = read_checkpoint(train_in(tmp_path, spec).run.final_model).weights
    assert weights["features_extractor.norm.weight"].eq(1).all()
    assert weights["features_extractor.norm.running_mean"].ne(0).all()


def test_ars_tries_no_candidate_whose_frozen_weights_differ(monkeypatch):
    candidates, evaluate = [], ALGOS["ars"].model_class.evaluate_candidates
    monkeypatch.setattr(
        ALGOS["ars"].model_class,
        "evaluate_candidates",
        lambda model, weights, *rest: candidates.append(weights) or evaluate(model, weights, *rest),
    )
    with built(spec_of(**CASES["ars"])) as context:
        first = context.model.weights
        context.model.learn(30)
    differs = torch.cat(candidates).ne(first).any(dim=0)
    assert differs.tolist() == [False] * (3 * 16 + 16) + [True] * (16 * 2 + 2)


@pytest.mark.parametrize("case", ["trpo", "crossq"])
def test_the_zip_is_stock_and_opens_unfrozen(case, tmp_path):
    zips = [train_in(tmp_path, spec_of(**CASES[case] | change)).run.final_model for change in ({}, {"freeze": []})]
    frozen, plain = (json.loads(zipfile.Path(path, "data").read_text()) for path in zips)
    assert frozen.keys() == plain.keys()
    assert all(each.requires_grad for each in ALGOS[case].model_class.load(zips[0]).policy.parameters())


@pytest.mark.parametrize(
    ("algo", "freeze", "note"),
    [
        ("ppo", ["mlp_extractor.*.0"], "mlp_extractor (128 of 181 weights, at their initial values)"),
        ("ppo", "log_std, action_net.bias", "log_std, action_net.bias (4 of 181"),
        ("td3", ["*.0"], "actor.mu.0, critic.qf0.0, critic.qf1.0 (256 of 324"),
    ],
)
def test_the_run_says_what_it_froze(algo, freeze, note):
    with built(spec_of(algo=algo, freeze=freeze)) as context:
        assert context.notes[-1].startswith(f"Frozen: {note}")


@pytest.mark.parametrize(
    ("algo", "freeze", "message"),
    [
        ("ppo", "mlp_extracter", "Did you mean 'mlp_extractor'? The layers are log_std, mlp_extractor.policy_net.0, "),
        ("ppo", "action", "no layer matches 'action'"),
        ("ppo", "features_extractor", "'features_extractor' has no weights. The layers are"),
        ("td3", "policy.actor", "Did you mean 'actor'?"),
        ("ppo", "*", "freezes all of the policy"),
        ("bc", ["log_std", "*policy_net", "action_net"], "freezes all of the actor"),
        ("trpo", ["log_std", "*policy_net", "action_net"], "freezes all of the actor"),
        ("trpo", "*value_net", "freezes all of the critic"),
        ("td3", "critic", "freezes all of the critic"),
        ("td3", "critic_target.qf0", "follows its source. Name 'critic.qf0'."),
        ("sac", "log_ent_coef", "set ent_coef to a number"),
    ],
)
def test_what_cannot_be_frozen_is_refused_before_a_folder_is_made(algo, freeze, message, tmp_path):
    with pytest.raises(canter.CanterError) as caught:
        train_in(tmp_path, spec_of(algo=algo, freeze=freeze))
    assert message in str(caught.value)
    assert not (tmp_path / algo).exists()


def test_a_model_without_torch_weights_is_refused():
    with built(spec_of()) as context:
        context.spec, context.model.policy = spec_of(freeze="actor"), object()
        with pytest.raises(canter.CanterError, match="keeps no torch weights"):
            freeze_layers(context)


def test_an_algorithm_of_the_users_that_writes_to_a_frozen_weight_is_stopped(tmp_path):
    with pytest.raises(RunError, match=r"ShrinkingTD3 had changed actor\.mu\.0\.weight, which is frozen"):
        train_in(tmp_path, spec_of(algo="resizable:ShrinkingTD3", freeze="actor.mu.0"))
