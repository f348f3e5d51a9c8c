"""The user's own algorithm class: its name in a spec, its nearest known base, and the arguments that it takes."""

import importlib
import inspect
import sys
from collections.abc import Mapping
from types import CodeType
from typing import Any

from canter.common.errors import CanterError, did_you_mean
from canter.common.extras import import_if_present
from canter.config.aliases import resolve_alias
from canter.config.objects import find_object, is_local, label_of, name_for
from canter.config.presets import preset_algos
from canter.config.settings import Settings
from canter.config.settings_data import plain_data
from canter.config.signatures import constructor_parameters
from canter.config.values import parse_value

HER_HINT = " HER is a replay buffer: use an off-policy algorithm with replay_buffer_class: HerReplayBuffer."
STOCK_PACKAGES = ("stable_baselines3", "sb3_contrib", "canter")
# Every other algorithm's name is that of its class, in lower case.
NAMES_OF_CLASSES = {"RecurrentPPO": "ppo_lstm", "MaskablePPO": "ppo_mask", "SkillDDPG": "skill_ddpg"}
NAMES_OF_CLASSES |= {"MaskableRecurrentPPO": "ppo_lstm_mask"}
CANTERS_OWN = ("a3c", "bc", "marwil", "ppo_lstm_mask", "skill_ddpg")  # a class of the same name lacks their features
# These settings need SB3's own networks and buffers.
FOR_SUBCLASSES = ("layer_norm", "scale_features", "asymmetric_critic", "mirror", "recency_bias")


def name_of_algo(algo: object) -> str:
    """Return what a spec calls an algorithm: a stock name such as `sac`, or a class's `module:Class`.

    :param algo: A stock name, a class, or the path of a class. One of SB3's own classes gets its stock name.
    """
    if isinstance(algo, str) and not is_own_algo(algo.replace(".", ":")):
        if algo.lower() not in (known := preset_algos()):
            hint = did_you_mean(algo.lower(), known) or f" Choose from {', '.join(known)}, or give module:Class."
            raise CanterError(f"there is no algorithm '{algo}'.{HER_HINT if algo.lower() == 'her' else hint}")
        return algo.lower()
    model_class = find_algo_class(algo) if isinstance(algo, str) else _checked(algo, "algo")
    if _is_stock(model_class) and (name := _stock_name(model_class)):
        return name
    name = name_for(model_class)
    module, _, class_name = name.partition(":")
    for count in range(1, module.count(".") + 1):  # the shortest path, so that sbx.SAC is `sbx:SAC` however it came
        package = ".".join(module.split(".")[:count])
        if getattr(sys.modules[package], class_name, None) is model_class:
            return f"{package}:{class_name}"
    return name


def is_own_algo(name: str) -> bool:
    return ":" in name


def find_algo_class(path: str) -> Any:
    """Import the algorithm class at `module:Class` or `module.Class`."""
    if is_local(path):
        return _checked(find_object(path), path)
    module_name, _, class_name = path.partition(":") if ":" in path else path.rpartition(".")
    if not all(part.isidentifier() for part in f"{module_name}.{class_name}".split(".")) or ".py:" in f"{path}:":
        raise CanterError(f"'{path}' should be module:Class, with the module named as in an import statement.")
    if (found := import_if_present(module_name)) is None:
        raise CanterError(f"cannot import '{module_name}', for {path}. Install it, or run from its folder.")
    for part in class_name.split("."):
        if not hasattr(found, part):
            raise CanterError(f"{module_name} has no '{class_name}'.{did_you_mean(part, dir(found))}")
        found = getattr(found, part)
    return _checked(found, path)


def _checked(found: object, name: str) -> Any:
    base = importlib.import_module("stable_baselines3.common.base_class").BaseAlgorithm
    if isinstance(found, base):
        raise CanterError(f"pass the class {type(found).__name__} and its arguments as settings, and not a model.")
    if not (isinstance(found, type) and issubclass(found, base)):
        raise CanterError(f"{name} should be a subclass of SB3's BaseAlgorithm, and is {repr(found)[:100]}.")
    if inspect.isabstract(found):
        raise CanterError(f"{found.__name__} must define {', '.join(sorted(vars(found)['__abstractmethods__']))}.")
    return found


def base_algo_of(model_class: type) -> str | None:
    """Return the stock algorithm that a class inherits from, or else one that shares a name with it, as SBX's do."""
    namesakes = (name for name in map(_stock_name, model_class.__mro__) if name and name not in CANTERS_OWN)
    return inherited_algo(model_class) or next(namesakes, None)


def inherited_algo(model_class: type) -> str | None:
    return next(filter(None, map(_stock_name, filter(_is_stock, model_class.__mro__))), None)


def _is_stock(model_class: type) -> bool:
    return model_class.__module__.partition(".")[0] in STOCK_PACKAGES


def _stock_name(model_class: type) -> str | None:
    name = NAMES_OF_CLASSES.get(model_class.__name__, model_class.__name__.lower())
    return name if name in preset_algos() else None


def fit_preset(model_class: Any, preset: Mapping[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """Return the settings of its base's preset that a class can take, and the names of the others."""
    takes, is_subclass = set(constructor_parameters(model_class)), bool(inherited_algo(model_class))
    takes |= Settings.model_fields.keys() - {"overlap", *(() if is_subclass else FOR_SUBCLASSES)}
    takes -= _lost_in_own_sampling(model_class) if is_subclass else set()
    if "action_noise" not in takes:
        takes -= {"noise", "noise_type", "noise_std"}
    if preset.get("policy") not in model_class.policy_aliases:
        takes.remove("policy")
    kept = {name: value for name, value in preset.items() if name in takes}
    left_out = [name for name in preset if name not in kept]

    policy = model_class.policy_aliases.get(kept.get("policy", "MlpPolicy"))
    if policy and (network := kept.get("policy_kwargs")):
        network = parse_value(network) if isinstance(network, str) else network
        unfit = [
            name
            for name, value in network.items()
            if name not in constructor_parameters(policy) or (_names_a_class(value) and not is_subclass)
        ]
        kept["policy_kwargs"] = {name: value for name, value in network.items() if name not in unfit}
        left_out += [f"policy_kwargs.{name}" for name in unfit]
    return kept, left_out


def _lost_in_own_sampling(model_class: type) -> set[str]:
    """Return the settings that would make a class learn wrongly, if it samples its buffer and never mentions them."""
    members = [each for base in model_class.__mro__ if not _is_stock(base) for each in vars(base).values()]
    names = {name for each in filter(inspect.isfunction, members) for name in _names_in(inspect.unwrap(each).__code__)}
    if not {"replay_buffer", "sample"} <= names:
        return set()
    signs = {"n_steps": {"discounts"}, "normalize": {"_vec_normalize_env", "get_vec_normalize_env"}}
    return {setting for setting, needed in signs.items() if not names & needed}


def _names_in(code: CodeType) -> set[str]:
    return set(code.co_names).union(*(_names_in(inner) for inner in code.co_consts if isinstance(inner, CodeType)))


def _names_a_class(value: Any) -> bool:
    """A preset's classes are torch's, which a namesake such as SBX cannot use."""
    return isinstance(text := plain_data(value), str) and "." in resolve_alias(text)


def matches_algo(typed: str, stored: str) -> bool:
    """Whether `--algo` chooses a run's algorithm. A class also goes by its name alone, unless that is a stock name."""
    names = {stored.replace(":", "."), *({label_of(stored).lower()} - set(preset_algos()))}
    return typed.replace(":", ".").lower() in map(str.lower, names)
