"""Turns the parameters that RL Zoo sampled for a trial into settings.

The Zoo renamed its parameters in 2.6. Before that it sampled `gamma` itself, and fixed a few settings for every trial.
"""

import re
from collections.abc import Collection, Mapping
from typing import Any

from canter.common.errors import CanterError

ON_POLICY = ("a2c", "ppo", "ppo_lstm", "trpo")
TUNED_ALGOS = (*ON_POLICY, "ars", "ddpg", "dqn", "qrdqn", "sac", "td3", "tqc")
LAYERS = {"tiny": [64], "small": [64, 64], "medium": [256, 256], "big": [400, 300]}
LAYERS |= {"large": [256] * 3, "verybig": [512] * 3}
ACTIVATIONS = {"tanh": "Tanh", "relu": "ReLU", "elu": "ELU", "leaky_relu": "LeakyReLU"}
POLICY_ARGUMENTS = ("n_quantiles", "ortho_init", "log_std_init", "enable_critic_lstm", "lstm_hidden_size")
HER_ARGUMENTS = ("n_sampled_goal", "goal_selection_strategy")
# The parameters that hold a word. Other text could be the path of a function, which Canter would import.
WORDS: dict[str, Collection[str | None]] = {
    "net_arch": LAYERS,
    "activation_fn": ACTIVATIONS,
    "noise_type": ("normal", "ornstein-uhlenbeck", None),
    "lr_schedule": ("linear", "constant"),
    "goal_selection_strategy": ("final", "episode", "future"),
}
WORD_WITH_A_NUMBER = r"auto|(auto|lin)_[\d.e-]+"
OWN_SETTINGS = ("n_envs", "n_timesteps", "frame_stack", "normalize", "noise_type", "noise_std")
MAX_EXPONENT = 40


def settings_of(algo: str, parameters: Mapping[str, Any], arguments: Collection[str]) -> dict[str, Any]:
    """The settings that override the preset. As in the Zoo, the trial's `policy_kwargs` replaces the preset's whole.

    :param algo: One of `TUNED_ALGOS`.
    :param parameters: The trial's, as Optuna stored them.
    :param arguments: The names that the algorithm's constructor takes. A changed Zoo may have sampled any of them.
    """
    _check_values(parameters)
    values = _decoded(parameters)
    if algo == "ars":
        values["n_top"] = max(int(_take(values, "top_frac_size") * _need(values, "n_delta")), 1)
    else:
        _need(values, "gamma")
        values["policy_kwargs"] = _take_policy(values, algo in ON_POLICY)
    if "train_freq" in values:
        values["gradient_steps"] = max(values["train_freq"] // (values.pop("subsample_steps", 1) or 1), 1)
    if values.pop("lr_schedule", None) == "linear":
        values["learning_rate"] = f"lin_{_need(values, 'learning_rate')}"
    if values.get("noise_type", "") is None:  # such a trial ran with the preset's noise
        values = {name: value for name, value in values.items() if name not in ("noise_type", "noise_std")}
    if not values.pop("online_sampling", True):
        raise CanterError("its parameter online_sampling is False, and SB3 has had no offline HER since 2.0.")
    if "gamma" in parameters:
        _add_what_older_versions_fixed(algo, values)

    her = {f"replay_buffer_kwargs.{name}": values.pop(name) for name in HER_ARGUMENTS if name in values}
    for name in values:
        if name not in (*arguments, *OWN_SETTINGS):
            raise CanterError(f"its parameter {name!r} is not one that RL Zoo samples for {algo}, nor a setting.")
    return values | her


def _check_values(parameters: Mapping[str, Any]) -> None:
    for name, value in parameters.items():
        if name in WORDS:
            is_known = value in WORDS[name]
        elif name in ("ent_coef", "target_entropy", "learning_rate", "clip_range") and isinstance(value, str):
            is_known = bool(re.fullmatch(WORD_WITH_A_NUMBER, value))
        elif name.endswith("_pow"):
            is_known = value in range(MAX_EXPONENT)
        else:
            is_known = isinstance(value, int | float) or (value is None and name in ("target_kl", "clip_range_vf"))
        if not is_known:
            raise CanterError(f"its parameter {name!r} is {value!r}, which RL Zoo does not sample.")


def _decoded(parameters: Mapping[str, Any]) -> dict[str, Any]:
    values = {}
    for name, value in parameters.items():
        if name in ("one_minus_gamma", "one_minus_gae_lambda"):
            values[name.removeprefix("one_minus_")] = 1 - value
        elif name in ("batch_size_pow", "n_steps_pow", "n_delta_pow"):
            values[name.removesuffix("_pow")] = 2**value
        else:
            values[name] = value
    return values


def _take_policy(values: dict[str, Any], is_on_policy: bool) -> dict[str, Any]:
    layers = LAYERS[_take(values, "net_arch")]
    policy: dict[str, Any] = {"net_arch": {"pi": layers, "vf": layers} if is_on_policy else layers}
    if is_on_policy or "activation_fn" in values:
        policy["activation_fn"] = f"torch.nn.{ACTIVATIONS[_take(values, 'activation_fn')]}"
    return policy | {name: values.pop(name) for name in POLICY_ARGUMENTS if name in values}


def _add_what_older_versions_fixed(algo: str, values: dict[str, Any]) -> None:
    if algo in ("ppo", "ppo_lstm", "trpo"):
        values["batch_size"] = min(_need(values, "batch_size"), _need(values, "n_steps"))
        values["policy_kwargs"].setdefault("ortho_init", False)
    if algo in ("sac", "tqc"):
        values.setdefault("ent_coef", "auto")
        values.setdefault("target_entropy", "auto")


def _need(values: dict[str, Any], name: str) -> Any:
    if name not in values:
        raise CanterError(f"it has no parameter for {name}, which RL Zoo samples for this algorithm.")
    return values[name]


def _take(values: dict[str, Any], name: str) -> Any:
    _need(values, name)
    return values.pop(name)
