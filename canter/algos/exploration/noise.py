"""The noise family. Each env has noise of its own, which starts anew with its episode."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.noise import NormalActionNoise, OrnsteinUhlenbeckActionNoise, VectorizedActionNoise
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.vec_env import VecEnv

from canter.algos.exploration.explorer import Explorer
from canter.algos.numpy_policy import greedy_function
from canter.algos.saving import plain_weights
from canter.common.errors import SettingError
from canter.config.noise import Noise

ADDITIVE = {"normal": NormalActionNoise, "ou": OrnsteinUhlenbeckActionNoise}
UPDATES_BETWEEN_ADAPTATIONS, ADAPTATION = 50, 1.01
SMOOTHNESS = 0.85  # the correlation of one step's noise with the next


def action_noise(noise: Noise, envs: VecEnv) -> list[Explorer]:
    space = envs.action_space
    assert space.shape is not None
    if noise.action in ADDITIVE:
        one = ADDITIVE[noise.action](np.zeros(space.shape), np.full(space.shape, noise.std))
        return [Additive(VectorizedActionNoise(one, envs.num_envs))]
    if noise.action == "fading":
        return [Fading(noise.std)]
    if noise.action == "smooth":
        return [Smooth(noise.std, noise.final_std, (envs.num_envs, *space.shape))]
    if noise.action == "pepsnorm" and not hasattr(space, "choices"):
        raise SettingError("noise", "pepsnorm is for skill_ddpg, whose action holds a choice. Use epsnorm.")
    choices = getattr(space, "choices", 0) if noise.action == "pepsnorm" else 0
    return [] if noise.action == "none" else [EpsilonNormal(noise.std, noise.epsilon, choices)]


class Additive(Explorer):
    def __init__(self, noise: VectorizedActionNoise) -> None:
        self._noise = noise

    def act(self, model: Any, actions: np.ndarray) -> np.ndarray:
        return np.asarray(actions + self._noise())

    def after_step(self, model: Any, dones: np.ndarray) -> None:
        self._noise.reset(dones.nonzero()[0].tolist())


class Fading(Explorer):
    """Gaussian noise that falls to 0 as a `lin_` schedule does."""

    def __init__(self, std: float) -> None:
        self._std = std

    def act(self, model: Any, actions: np.ndarray) -> np.ndarray:
        return np.random.normal(actions, self._std * max(model._current_progress_remaining, 0))


class Smooth(Explorer):
    """Gaussian noise that lasts for several steps, so that a body's inertia does not average it away."""

    def __init__(self, std: float, final_std: float, shape: tuple[int, ...]) -> None:
        self._std, self._final_std, self._drift = std, final_std, np.random.normal(size=shape)

    def act(self, model: Any, actions: np.ndarray) -> np.ndarray:
        self._drift = np.random.normal(SMOOTHNESS * self._drift, np.sqrt(1 - SMOOTHNESS**2))
        std = np.interp(model._current_progress_remaining, (0, 1), (self._final_std, self._std))
        return np.asarray(actions + std * self._drift)

    def after_step(self, model: Any, dones: np.ndarray) -> None:
        for index in dones.nonzero()[0]:
            self._drift[index] = np.random.normal(size=self._drift.shape[1:])


class EpsilonNormal(Explorer):
    """With the chance `epsilon` a uniform action, and else Gaussian noise. The first `choices` entries stay one-hot."""

    def __init__(self, std: float, epsilon: float, choices: int) -> None:
        self._std, self._epsilon, self._choices = std, epsilon, choices

    def act(self, model: Any, actions: np.ndarray) -> np.ndarray:
        noisy, random = np.random.normal(actions, self._std), np.random.uniform(-1, 1, actions.shape)
        if choices := self._choices:
            noisy[:, :choices] = actions[:, :choices]
            random[:, :choices] = np.eye(choices)[np.random.randint(choices, size=len(actions))]
        is_random = np.random.random(len(actions)) < self._epsilon
        noisy[is_random] = random[is_random]
        return noisy


class ParameterNoise(Explorer):
    """Plappert et al. (2018): each episode is played by a copy of the actor whose weights have noise.

    Its scale adapts, so that the copy's actions lie `distance` from the actor's, as a root mean square.
    """

    def __init__(self, distance: float, blank_policy: Callable[[], BasePolicy], n_envs: int) -> None:
        self.scale = self._distance = distance
        self._copies = [_Copy(blank_policy()) for _ in range(n_envs)]
        self._probe, self._is_stale = _Copy(blank_policy()), np.ones(n_envs, bool)
        self._adapted: int | None = None

    def act(self, model: Any, actions: np.ndarray) -> np.ndarray:
        if model.num_timesteps < model.learning_starts:
            return actions
        for index in self._is_stale.nonzero()[0]:
            self._copies[index].take(model, self.scale)
        self._is_stale[:] = False
        return np.concatenate([each.act(_rows(model._last_obs, [index])) for index, each in enumerate(self._copies)])

    def after_step(self, model: Any, dones: np.ndarray) -> None:
        self._is_stale |= dones
        due = model._n_updates // UPDATES_BETWEEN_ADAPTATIONS
        for _ in range(0 if self._adapted is None else due - self._adapted):
            self.scale *= 1 / ADAPTATION if self.measure_distance(model) > self._distance else ADAPTATION
        self._adapted = due
        model.logger.record("rollout/parameter_noise_scale", self.scale)

    def measure_distance(self, model: Any) -> float:
        """Of fresh noise, on a replay batch."""
        sampled = model.replay_buffer.sample(model.batch_size, env=model._vec_normalize_env).observations
        observations = _rows(sampled, slice(None))
        clean, noisy = (self._probe.take(model, scale).act(observations) for scale in (0, self.scale))
        return float(np.sqrt(np.mean(np.square(noisy - clean))))


def parameter_noise_of(model: Any) -> ParameterNoise | None:
    return next((each for each in getattr(model, "explorers", ()) if isinstance(each, ParameterNoise)), None)


class _Copy:
    def __init__(self, policy: Any) -> None:
        self._policy, self._act = (
            policy,
            greedy_function(policy) or (lambda rows: policy.predict(rows, None, None, True)[0]),
        )
        layers = (each for each in policy.actor.modules() if isinstance(each, torch.nn.Linear | torch.nn.Conv2d))
        self._noisy = [parameter.detach().numpy() for layer in layers for parameter in layer.parameters()]

    def take(self, model: Any, scale: float) -> "_Copy":
        """LayerNorm's weights stay as they are."""
        latest = plain_weights(model).items()
        actor = {name.removeprefix("actor."): each for name, each in latest if name.startswith("actor.")}
        self._policy.actor.load_state_dict(actor)
        for weights in self._noisy if scale else ():
            weights += np.random.normal(0, scale, weights.shape)
        return self

    def act(self, observations: Any) -> np.ndarray:
        return np.asarray(self._policy.scale_action(self._act(observations)))


def _rows(observations: Any, which: Any) -> Any:
    if isinstance(observations, dict):
        return {key: _rows(part, which) for key, part in observations.items()}
    return (observations.cpu().numpy() if torch.is_tensor(observations) else observations)[which]
