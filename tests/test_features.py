"""The core knows its features only through the table in canter.config.features."""

import graphlib
import pkgutil

import grimp
import gymnasium as gym
import pytest
from harness import python, small_spec, train_in

import canter
from canter.agent.hooks import AgentHooks
from canter.common.stored_names import MOVED_MODULES
from canter.config import features
from canter.config.spec import RunSpec
from canter.training.hooks import TrainingHooks

PACKAGES = {"a3c", "learners", "offline", "robots", "skills", "teleop", "vae"}
CALLS = []


class Probe(features.Feature, AgentHooks, TrainingHooks):
    def prepare(self, spec):
        return features.require_settings(spec, "the probe needs it", eval_episodes=1)

    def env_wrappers(self, spec, wrappers):
        return [*wrappers, lambda env: gym.wrappers.TimeLimit(env, 7)]

    def members(self, spec):
        return {"probe": b"stored"}

    def restore(self, spec, archive):
        return spec.model_copy(update={"key_map": archive.member("probe").decode()})

    def before_envs(self, context):
        CALLS.append(("before_envs", len(context.eval_envs), hasattr(context, "envs")))

    def fit_to_env(self, context):
        CALLS.append(("fit_to_env", len(context.eval_envs), hasattr(context, "envs")))

    def before_model(self, context):
        context.model_arguments["gamma"] = 0.5

    def attach(self, context):
        CALLS.append(("attach", context.model.gamma))

    def wrap_learn(self, learn, training):
        return lambda: (CALLS.append(("learn", training.model.num_timesteps)), learn())


def test_a_feature_needs_only_its_class_and_a_row(tmp_path, monkeypatch):
    monkeypatch.setattr(features, "_FEATURES", [features._Row(f"{__name__}:Probe", ("layer_norm",))])
    plain = train_in(tmp_path, small_spec(env="Pendulum-v1", n_timesteps=10))
    assert (CALLS, plain.test.lengths) == ([], [200, 200])

    probed = train_in(tmp_path, small_spec(env="Pendulum-v1", n_timesteps=10, layer_norm=True))
    assert CALLS == [("before_envs", 0, False), ("fit_to_env", 1, False), ("attach", 0.5), ("learn", 0)]
    assert probed.test.lengths == [7]
    assert canter.load(probed.run.path)._spec.key_map == "stored"


def test_the_table_has_each_feature_package_and_only_fields_of_the_spec():
    assert {pkgutil.resolve_name(row.path).__module__.split(".")[1] for row in features._FEATURES} == PACKAGES
    assert {name for row in features._FEATURES for name in row.fields} <= RunSpec.model_fields.keys()


def test_a_plain_run_imports_no_feature_and_leaves_torch_as_it_was(tmp_path):
    script = """
import sys, torch
stock = dict(vars(torch.optim.Optimizer))
import canter
run = canter.train("ppo", "CartPole-v1", 32, n_envs=1, n_steps=32, batch_size=32, eval_episodes=1, verbose=0)
run.load().make_env()
assert all(vars(torch.optim.Optimizer)[name] is stock[name] for name in ("add_param_group", "state_dict"))
print(*sys.modules)
"""
    imported = {name.split(".")[1] for name in python("-c", script, cwd=tmp_path).stdout.split() if "canter." in name}
    assert "training" in imported
    assert imported & PACKAGES == set()


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("canter", cache_dir=None)
    order = graphlib.TopologicalSorter({name: graph.find_modules_directly_imported_by(name) for name in graph.modules})
    assert len(list(order.static_order())) > 100


@pytest.mark.parametrize(("stored", "now"), MOVED_MODULES.items())
def test_a_module_path_in_a_stored_file_gives_todays_module(stored, now):
    assert pkgutil.resolve_name(f"{stored}:") is pkgutil.resolve_name(f"{now}:")
