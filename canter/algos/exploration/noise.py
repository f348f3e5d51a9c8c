"""A run's exploration noise. Each env has noise of its own, which starts anew with its episode."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.noise import (
    ActionNoise,
    NormalActionNoise,
    OrnsteinUhlenbeckActionNoise,
    VectorizedActionNoise,
)
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm
from stable_baselines3.common.policies import BasePolicy

from canter.algos.arguments import with_defaults
from canter.algos.exploration.explorer import Explorer
from canter.algos.numpy_policy import greedy_function
from canter.algos.saving import plain_weights
from canter.common.errors import SettingError
from canter.config.noise import Noise, parse_noise
from canter.config.spec import RunSpec

STOCK_NOISES = {"normal": NormalActionNoise, "ou": OrnsteinUhlenbeckActionNoise}
UPDATES_BETWEEN_ADAPTATIONS, ADAPTATION = 50, 1.01
SMOOTHNESS = 0.85  # the correlation of one step's noise with the next


def noise_of(spec: RunSpec) -> Noise:
    """Read a run's noise from either form: `noise`, or RL Zoo's `noise_type` and `noise_std`."""
    has_another = spec.noise_type or parse_noise(spec.noise or "none").action != "none"
    if has_another and spec.hyperparams.get("action_noise") is not None:
        raise SettingError("action_noise", f"give action_noise or {'noise' if spec.noise else 'noise_type'}, not both.")
    if spec.noise_type is None:
        return parse_noise(spec.noise or "none")
    if "action_noise" not in with_defaults(spec):
        raise SettingError("noise_type", f"{spec.algo} takes no action noise. Remove noise_type.")
    if spec.noise_std is None:
        raise SettingError("noise_type", "noise_type needs a noise_std, such as 0.1.")
    return Noise("ou" if spec.noise_type == "ornstein-uhlenbeck" else spec.noise_type, spec.noise_std)


def stock_noise(noise: Noise, space: spaces.Space[Any]) -> ActionNoise | None:
    """Return the model's `action_noise`, if the noise is of a kind that SB3 has. The other kinds are explorers."""
    if noise.action not in STOCK_NOISES:
        return None
    assert space.shape is not None
    return STOCK_NOISES[noise.action](np.zeros(space.shape), np.full(space.shape, noise.std))


def check_action_noise(noise: ActionNoise | None, space: spaces.Space[Any], n_envs: int) -> None:
    """Refuse one of SB3's noise objects if it does not fit the actions or the number of envs."""
    if isinstance(noise, VectorizedActionNoise) and noise.n_envs != n_envs:
        raise SettingError(
            "action_noise", f"action_noise is vectorized for {noise.n_envs} envs, and n_envs is {n_envs}."
        )
    for each in noise.noises if isinstance(noise, VectorizedActionNoise) else [noise]:
        if type(each) not in STOCK_NOISES.values():
            continue
        mean, sigma = vars(each)["_mu"], vars(each)["_sigma"]
        shapes = {np.shape(mean), np.shape(sigma)}
        # One number may stand for all, but each action must get a draw of its own.
        draws = shapes if type(each) is NormalActionNoise else {getattr(mean, "shape", None)}
        if space.shape not in draws or not shapes <= {(), (1,), space.shape}:
            found = f"its mean has the shape {np.shape(mean)} and its sigma {np.shape(sigma)}"
            raise SettingError(
                "action_noise", f"action_noise needs arrays of the actions' shape {space.shape}: {found}."
            )
        if not (np.isfinite(mean).all() and np.isfinite(sigma).all() and np.min(sigma) >= 0):
            raise SettingError("action_noise", "action_noise needs a finite mean, and a finite sigma from 0 upwards.")


def explorers_for(
    noise: Noise, space: spaces.Space[Any], n_envs: int, blank_policy: Callable[[], BasePolicy]
) -> list[Explorer]:
    """Return the explorers that add what `stock_noise` does not. `blank_policy` builds a policy like the model's."""
    explorers: list[Explorer] = []
    if noise.action == "fading":
        explorers.append(Fading(noise.std))
    elif noise.action == "smooth":
        explorers.append(Smooth(noise.std, noise.final_std, (n_envs, *(space.shape or ()))))
    elif noise.action == "epsnorm":
        explorers.append(EpsilonNormal(noise.std, noise.epsilon, choices=0))
    elif noise.action == "pepsnorm":
        if not hasattr(space, "choices"):
            raise SettingError("noise", "pepsnorm is for skill_ddpg, whose action holds a choice. Use epsnorm.")
        explorers.append(EpsilonNormal(noise.std, noise.epsilon, space.choices))
    if noise.parameter_distance:
        explorers.insert(0, ParameterNoise(noise.parameter_distance, blank_policy, n_envs))
    return explorers


class Fading(Explorer):
    """Gaussian noise that falls to 0 as a `lin_` schedule does."""

    def __init__(self, std: float) -> None:
        self._std = std

    def act(self, model: OffPolicyAlgorithm, actions: np.ndarray) -> np.ndarray:
        return np.random.normal(actions, self._std * max(model._current_progress_remaining, 0))


class Smooth(Explorer):
    """Gaussian noise that lasts for several steps, so that a body's inertia does not average it away."""

    def __init__(self, std: float, final_std: float, shape: tuple[int, ...]) -> None:
        self._std, self._final_std, self._drift = std, final_std, np.random.normal(size=shape)

    def act(self, model: OffPolicyAlgorithm, actions: np.ndarray) -> np.ndarray:
        self._drift = np.random.normal(SMOOTHNESS * self._drift, np.sqrt(1 - SMOOTHNESS**2))
        std = np.interp(model._current_progress_remaining, (0, 1), (self._final_std, self._std))
        return np.asarray(actions + std * self._drift)

    def after_step(self, model: OffPolicyAlgorithm, dones: np.ndarray) -> None:
        for index in dones.nonzero()[0]:
            self._drift[index] = np.random.normal(size=self._drift.shape[1:])


class EpsilonNormal(Explorer):
    """With the chance `epsilon` a uniform action, and else Gaussian noise. The first `choices` entries stay one-hot."""

    def __init__(self, std: float, epsilon: float, choices: int) -> None:
        self._std, self._epsilon, self._choices = std, epsilon, choices

    def act(self, model: OffPolicyAlgorithm, actions: np.ndarray) -> np.ndarray:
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

    precedes_action_noise = True

    def __init__(self, distance: float, blank_policy: Callable[[], BasePolicy], n_envs: int) -> None:
        self.scale = self._distance = distance
        self._copies = [_NoisyActor(blank_policy()) for _ in range(n_envs)]
        self._probe, self._is_stale = _NoisyActor(blank_policy()), np.ones(n_envs, bool)
        self._adapted: int | None = None

    def act(self, model: OffPolicyAlgorithm, actions: np.ndarray) -> np.ndarray:
        if model.num_timesteps < model.learning_starts:
            return actions
        for index in self._is_stale.nonzero()[0]:
            self._copies[index].take(model, self.scale)
        self._is_stale[:] = False
        return np.concatenate([each.act(_rows(model._last_obs, [index])) for index, each in enumerate(self._copies)])

    def after_step(self, model: OffPolicyAlgorithm, dones: np.ndarray) -> None:
        self._is_stale |= dones
        due = model._n_updates // UPDATES_BETWEEN_ADAPTATIONS
        for _ in range(0 if self._adapted is None else due - self._adapted):
            self.scale *= 1 / ADAPTATION if self.measure_distance(model) > self._distance else ADAPTATION
        self._adapted = due
        model.logger.record("rollout/parameter_noise_scale", self.scale)

    def measure_distance(self, model: OffPolicyAlgorithm) -> float:
        """Measure how far fresh noise moves the actions on a replay batch."""
        assert model.replay_buffer is not None
        sampled = model.replay_buffer.sample(model.batch_size, env=model._vec_normalize_env).observations
        observations = _rows(sampled, slice(None))
        clean, noisy = (self._probe.take(model, scale).act(observations) for scale in (0, self.scale))
        return float(np.sqrt(np.mean(np.square(noisy - clean))))


def parameter_noise_of(model: BaseAlgorithm) -> ParameterNoise | None:
    return next((each for each in getattr(model, "explorers", ()) if isinstance(each, ParameterNoise)), None)


class _NoisyActor:
    def __init__(self, policy: BasePolicy) -> None:
        self._policy, self._actor = policy, policy.get_submodule("actor")
        self._act = greedy_function(policy) or (lambda rows: policy.predict(rows, deterministic=True)[0])
        layers = (each for each in self._actor.modules() if isinstance(each, torch.nn.Linear | torch.nn.Conv2d))
        self._noisy = [parameter.detach().numpy() for layer in layers for parameter in layer.parameters()]

    def take(self, model: OffPolicyAlgorithm, scale: float) -> "_NoisyActor":
        """Copy the model's actor, and add noise to all its weights but LayerNorm's."""
        latest = plain_weights(model).items()
        actor = {name.removeprefix("actor."): each for name, each in latest if name.startswith("actor.")}
        self._actor.load_state_dict(actor)
        for weights in self._noisy if scale else ():
            weights += np.random.normal(0, scale, weights.shape)
        return self

    def act(self, observations: Any) -> np.ndarray:
        return np.asarray(self._policy.scale_action(self._act(observations)))


def _rows(observations: Any, which: Any) -> Any:
    if isinstance(observations, dict):
        return {key: _rows(part, which) for key, part in observations.items()}
    return (observations.cpu().numpy() if torch.is_tensor(observations) else observations)[which]
