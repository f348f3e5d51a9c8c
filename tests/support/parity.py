"""Trains the engine and stock SB3 from equal weights, batches and noise, and compares all that comes of it."""

import copy

import gymnasium as gym
import numpy as np
import pytest
import torch
import toys  # noqa: F401 (it registers the envs)
from sb3_contrib.common.maskable.distributions import MaskableMultiCategoricalDistribution
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.distributions import MultiCategoricalDistribution, StateDependentNoiseDistribution
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from canter.algos import alterations
from canter.algos.buffers.mirror import Mirror, Mirroring
from canter.algos.buffers.recency import FavouringRecent
from canter.algos.buffers.sampling import with_sampling
from canter.algos.policies.joint import JointDistribution
from canter.algos.policies.layer_norm import with_layer_norm
from canter.algos.registry import ALGOS

ENGINES = ("jax", "sb3")


def use_same_noise(monkeypatch):
    """Each random number of torch's comes from one uniform one, so that one large draw equals many small ones."""

    def normal(shape, **_):
        return torch.special.ndtri(torch.rand(shape).clamp(1e-6, 1 - 1e-6))

    def choose(probabilities, *_):
        return (probabilities.log() - (-torch.rand(probabilities.shape).log()).log()).argmax(dim=1, keepdim=True)

    def choose_each(parts):
        """One draw for the logits of all the choices, as on the engine."""
        noise = -(-torch.rand(torch.cat([each.probs for each in parts], 1).shape).log()).log()
        noises = noise.split([each.probs.shape[1] for each in parts], 1)
        return torch.stack([(each.probs.log() + part).argmax(1) for each, part in zip(parts, noises, strict=True)], 1)

    def choose_and_join(joint):
        gaussian, categorical = joint.distribution
        is_real = joint.slots < joint.size
        noise = torch.zeros(categorical.logits.shape)
        if is_real.any():
            noise[:, is_real] = -(-torch.rand(len(noise), int(is_real.sum())).log()).log()
        return joint._joined(gaussian.sample(), (categorical.logits + noise).argmax(2))

    def draw_sde_matrices(distribution, log_std, batch_size=1):
        std = distribution.get_std(log_std)
        distribution.exploration_matrices = std * normal((batch_size, *std.shape))
        distribution.exploration_mat = distribution.exploration_matrices[0]

    # Or the engine would leave all to SB3, on seeing these patches.
    monkeypatch.setattr(alterations, "LIBRARIES", alterations.LIBRARIES | {__name__})
    monkeypatch.setattr(torch, "randn", normal)
    monkeypatch.setattr(torch, "multinomial", choose)
    monkeypatch.setattr(torch, "bernoulli", lambda chances: (torch.rand(chances.shape) < chances).float())
    monkeypatch.setattr(MultiCategoricalDistribution, "sample", lambda self: choose_each(self.distribution))
    monkeypatch.setattr(MaskableMultiCategoricalDistribution, "sample", lambda self: choose_each(self.distributions))
    monkeypatch.setattr(JointDistribution, "sample", choose_and_join)
    monkeypatch.setattr(torch, "randn_like", lambda like: normal(like.shape))
    monkeypatch.setattr(torch.distributions.normal, "_standard_normal", normal)
    monkeypatch.setattr(torch.Tensor, "normal_", lambda x, mean=0, std=1, **_: x.copy_(mean + std * normal(x.shape)))
    monkeypatch.setattr(StateDependentNoiseDistribution, "sample_weights", draw_sde_matrices)


def policy(**kwargs):
    # Smooth by default: at a ReLU's kink, a rounding error can switch a whole gradient on or off.
    return {"policy_kwargs": {"net_arch": [16, 8], "activation_fn": torch.nn.Tanh, **kwargs}}


def class_of(engine, algo):
    return ALGOS[algo].model_class_on_engine() if engine == "jax" else ALGOS[algo].model_class


class InStep(BaseCallback):
    """Reseeds where stock SB3 draws numbers that it never uses, or the engine does."""

    def _on_rollout_start(self):
        if self.model.use_sde and self.model.sde_sample_freq > 0:
            torch.manual_seed(self.num_timesteps)

    def _on_rollout_end(self):
        np.random.seed(self.model.num_timesteps)
        if hasattr(self.model, "cg_max_steps"):  # TRPO's update draws from torch
            self._on_rollout_start()

    def _on_step(self):
        return True


def build(
    engine, algo, env=None, n_envs=1, normalize=False, policy_class=None, overlap=False, on_device=False, **kwargs
):
    env = env or ("Pick-v0" if gym.spaces.Box not in ALGOS[algo].action_spaces else "Aim-v0")
    env_kwargs = {"offset": 5.0 if normalize else -1.0} if str(env).startswith("Aim") else {}
    envs = DummyVecEnv([lambda: gym.make(env, **env_kwargs)] * n_envs)
    if normalize:
        envs = VecNormalize(envs if normalize == "dict" else VecFrameStack(envs, 2), clip_obs=2, clip_reward=1)
    if ALGOS[algo].off_policy:
        small = {"batch_size": 32, "learning_starts": 30, "buffer_size": 500}
    else:
        small = {"n_steps": 12 if algo == "a2c" else 24, "batch_size": 12, "n_epochs": 3, "n_critic_updates": 3}
        small = {name: value for name, value in small.items() if name in ALGOS[algo].parameters}
    name = ALGOS[algo].policy_for("MultiInput" if isinstance(envs.observation_space, gym.spaces.Dict) else "Mlp")
    kind = class_of(engine, algo)
    if bias := kwargs.pop("recency_bias", None):
        kind = with_sampling(FavouringRecent, kind, ALGOS[algo].model_class, recency_bias=bias)
    if mirror := kwargs.pop("mirror", None):
        kind = with_sampling(Mirroring, kind, ALGOS[algo].model_class)
    if kwargs.pop("layer_norm", False):
        policy_class = with_layer_norm(kind.policy_aliases[name])
    settings = small | policy() | copy.deepcopy(kwargs)
    if ALGOS[algo].recurrent:
        settings["policy_kwargs"].setdefault("lstm_hidden_size", 8)
    model = kind(policy_class or name, envs, seed=3, device="cpu", **settings)
    if mirror:
        model.mirror = Mirror.of(mirror, envs.observation_space, envs.action_space)
    if engine == "jax":
        model.engine.schedule.overlap, model.engine.sampler.may_use_device = overlap, on_device
    model.set_logger(Logger(None, []))
    return model


def learn(engine, algo, callback=None, steps=90, falls_back=False, **kwargs):
    """Without a callback, the engine runs its lean loop."""
    model = build(engine, algo, **kwargs)
    if engine == "jax" and not callback:
        model.engine.has_callbacks = False
        model.engine.schedule.may_start_early = False  # an early draw would come before InStep's seed
    model.learn(steps, [InStep(), *filter(None, [callback])], log_interval=None)
    if engine == "jax" and falls_back is not None:
        assert bool(model.engine.fallback_reason) == falls_back, model.engine.fallback_reason
    return model


def assert_same_training(ours, stock):
    ours_saved, stock_saved = ours.get_parameters(), stock.get_parameters()
    assert ours_saved.keys() == stock_saved.keys()
    torch.testing.assert_close(ours_saved.pop("policy"), stock_saved.pop("policy"), rtol=1e-4, atol=2e-5)
    for name, optimizer in stock_saved.items():
        assert ours_saved[name]["param_groups"] == optimizer["param_groups"]
        assert optimizer["state"]
        torch.testing.assert_close(ours_saved[name]["state"], optimizer["state"], rtol=1e-3, atol=2e-5)
    if getattr(stock, "log_ent_coef", None) is not None:
        torch.testing.assert_close(ours.log_ent_coef, stock.log_ent_coef)
    assert any(name.endswith("loss") for name in stock.logger.name_to_value)
    assert dict(ours.logger.name_to_value) == pytest.approx(dict(stock.logger.name_to_value), rel=2e-4, abs=2e-5)
    assert ours.logger.name_to_excluded == stock.logger.name_to_excluded

    if hasattr(stock, "replay_buffer"):
        assert stock.replay_buffer.dones.any()
        buffers, columns = (ours.replay_buffer, stock.replay_buffer), ("dones", "timeouts")
    else:
        buffers, columns = (ours.rollout_buffer, stock.rollout_buffer), ("values", "log_probs", "advantages", "returns")
        for buffer in buffers:
            next(buffer.get())  # which flattens it
    for column in ("observations", "actions", "rewards", *columns):
        torch.testing.assert_close(*(getattr(buffer, column) for buffer in buffers), rtol=1e-4, atol=1e-4)
