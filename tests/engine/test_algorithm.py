"""What it takes to add to the engine: an algorithm is one class and one registry line, and a layer one table entry."""

import sys
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from harness import python
from parity import build, learn, policy

from canter.algos.registry import ALGOS
from canter.algos.translate.table import LAYERS
from canter.engine.algorithm import Algorithm, Network
from canter.engine.layers import Layer


class Counter(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.zeros(()))


@dataclass(frozen=True)
class CountRows(Layer):
    rows: str

    def apply(self, params, stats, x, carry=None, starts=None):
        stats[self.rows] = stats[self.rows] + len(x)
        return x


class Hyperparams(NamedTuple):
    learning_rate: float
    gamma: float


@dataclass(frozen=True)
class Shrink(Algorithm):
    """Each update multiplies the weights by gamma, and reports each sample's reward."""

    q_net: Layer

    networks: ClassVar = {"q_net": Network("policy.optimizer", target="q_net_target")}
    hyperparams = Hyperparams
    is_q_learning = True

    def act(self, params, stats, observation, random):
        return self.q_net.apply(params, dict(stats), observation).argmax(axis=1)

    def update(self, states, hp, batch, step):
        state, stats = states["q_net"], dict(states["q_net"].stats)
        self.q_net.apply(state.params, stats, batch.observation)
        state = state.with_params({name: hp.gamma * value for name, value in state.params.items()})
        return {"q_net": replace(state, stats=stats)}, {"rewards": batch.reward, "step": step}

    def summarize(self, metrics, hp):
        return metrics


def test_a_new_algorithm_sets_parameters_keeps_statistics_and_reports_each_sample(monkeypatch):
    monkeypatch.setitem(ALGOS, "dqn", replace(ALGOS["dqn"], engine="shrink:Shrink"))
    monkeypatch.setitem(sys.modules, "shrink", SimpleNamespace(Shrink=Shrink))
    monkeypatch.setitem(LAYERS, Counter, lambda translator, module: CountRows(translator.statistic(module.rows)))
    kwargs = {"gamma": 0.5, "train_freq": 32, "gradient_steps": 3, **policy(net_arch=[4], activation_fn=Counter)}
    before, model = build("sb3", "dqn", **kwargs), learn("jax", "dqn", steps=32, **kwargs)
    torch.testing.assert_close(model.q_net.q_net[0].weight, before.q_net.q_net[0].weight / 8)
    assert model.q_net.q_net[1].rows == 3 * 32
    logged = model.logger.name_to_value
    assert logged["train/step"].tolist() == [0, 1, 2]
    assert logged["train/rewards"].shape == (3, 32)
    assert np.unique(logged["train/rewards"]).tolist() == [0, 1]


IMPORTS = """
import sys
import canter.engine.advantages, canter.engine.networks
print("jax" in sys.modules)
import canter.engine.burst, canter.engine.dqn, canter.engine.ppo, canter.engine.td3, canter.engine.tqc
print(sorted({"torch", "stable_baselines3", "canter.algos"} & sys.modules.keys()))
"""


def test_the_engine_imports_no_torch_and_its_layers_no_jax():
    assert python("-c", IMPORTS).stdout.split() == ["False", "[]"]
