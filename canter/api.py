"""`canter.train`: a run from Python. The command line takes the same way."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from canter.config.python_values import search_current_folder
from canter.config.request import Request
from canter.errors import CanterError
from canter.training.outputs import Outputs

if TYPE_CHECKING:
    from canter.agent import Agent
    from canter.runs.folder import Which
    from canter.training.train import Outcome

PathLike = str | os.PathLike[str]
# Keywords that are fields of the spec, or of Outputs. All others are settings, as in a preset.
SPEC_OPTIONS = ("engine", "device", "num_threads", "vec_env", "save_replay_buffer", "truncate_last_trajectory")
OUTPUT_OPTIONS = tuple(field.name for field in dataclasses.fields(Outputs))
ZOO_DEFAULTS = "ppo", "CartPole-v1"


@dataclass(frozen=True)
class Run(os.PathLike[str]):
    """A run that has ended. It can stand wherever its path can."""

    path: Path
    status: str
    step: int
    best_score: float | None
    test_score: float | None

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return str(self.path)

    def load(self, which: "Which" = "best") -> "Agent":
        from canter.agent import load

        return load(self.path, which)


def train(algo: str, env: str, n_timesteps: float | None = None, **options: Any) -> Run:
    """Train an agent. A keyword is a long flag of `canter train`, such as `seed`, or a setting, such as `gamma`."""
    overrides = [("hyperparams", options.pop("hyperparams", None) or {})]
    for name in ("env_kwargs", "eval_env_kwargs"):
        overrides.append((name, {f"{name}.{key}": value for key, value in (options.pop(name, None) or {}).items()}))
    named = ("seed", "conf_file", "gym_packages", "trained_agent", *SPEC_OPTIONS, *OUTPUT_OPTIONS)
    settings = {name: options.pop(name) for name in list(options) if name not in named}
    overrides.append(("canter.train", settings | ({} if n_timesteps is None else {"n_timesteps": n_timesteps})))
    options.setdefault("command", f"canter.train({algo!r}, {env!r}, ...)")
    outcome = start(algo, env, overrides, **options)
    record = outcome.record
    return Run(outcome.run.path, record.status, record.step, record.best_score, record.test_score)


def start(
    algo: str | None,
    env: str | None,
    overrides: Sequence[tuple[str, Mapping[str, Any]]],
    seed: int | None = None,
    conf_file: PathLike | None = None,
    gym_packages: str | Sequence[str] = (),
    trained_agent: PathLike | None = None,
    **options: Any,
) -> "Outcome":
    """Merge the preset, what `trained_agent` fixes, and the overrides, each with its origin. Then train."""
    search_current_folder()
    packages = [gym_packages] if isinstance(gym_packages, str) else list(gym_packages)
    spec_options = {name: options.pop(name) for name in SPEC_OPTIONS if name in options}
    if trained_agent:
        from canter.runs.search import open_checkpoint
        from canter.training.warm_start import inherited_settings

        source = open_checkpoint(Path(trained_agent).expanduser(), None, packages)
        if algo not in (None, source.spec.algo):
            raise CanterError(f"{source.path} was trained with {source.spec.algo}, not {algo}.")
        algo, env, packages = source.spec.algo, env or source.spec.env, source.spec.gym_packages
        overrides = [(str(source.path), inherited_settings(source)), *overrides]
        spec_options |= {"trained_agent": str(source.path), "layer_order": source.spec.layer_order}
    if not isinstance(env, str | None):
        raise CanterError("env should be a Gymnasium id. Register yours with gym.register, and pass its id.")

    request = Request(
        algo or ZOO_DEFAULTS[0], env or ZOO_DEFAULTS[1], Path(conf_file).expanduser() if conf_file else None, packages
    )
    for origin, settings in overrides:
        request.override(origin, settings)
    spec = request.spec(seed, **spec_options)
    for name in ("log_folder", "tensorboard_log"):
        if options.get(name):
            options[name] = Path(options[name]).expanduser()

    from canter.training.train import train as train_spec

    with request.naming_origins():
        return train_spec(spec, Outputs(**options), request.live_callbacks)
