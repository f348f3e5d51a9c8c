"""`canter.evaluate`, `canter.record_video` and `canter.export`. torch is imported late."""

import dataclasses
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from canter.api.calls import api_call, refuse_unknown
from canter.api.run import open_run, trusted_if_own
from canter.api.suites import name_of_policy
from canter.common.errors import CanterError
from canter.common.files import expand_home, prepare_output
from canter.config.env_forms import name_of_env
from canter.config.env_overrides import on_env
from canter.config.python_config import read_python_config
from canter.config.spec import RunSpec
from canter.runs.pretrained import resolve_run_path

if TYPE_CHECKING:
    from canter.agent import Agent
    from canter.runs.checkpoint import Checkpoint

PathLike: TypeAlias = str | os.PathLike[str]
CHOOSING = ("which", "env", "trust", "gym_packages", "conf_file")
VIDEO_OPTIONS = ("all_checkpoints", "verbose", "progress")


@dataclasses.dataclass(frozen=True, repr=False)
class Evaluation:
    """The episodes that `canter.evaluate` played. Each list has an entry for each episode."""

    returns: list[float]
    lengths: list[int]
    mean_return: float
    success_rate: float | None  # None if the env reports no `is_success`
    metrics: dict[str, float]  # the mean of each further number that the env's monitor records
    cut: list[bool]  # whether the episode did not end, and was truncated
    stuck: list[bool] | None  # None without `stuck_after`
    seed: int  # episode i began with the seed `seed + i`
    _summary: str = dataclasses.field(compare=False)

    def __repr__(self) -> str:
        return f"Mean of {len(self.returns)}: {self._summary}"


@api_call()
def evaluate(
    agent: "Agent | PathLike | None" = None,
    episodes: int | None = None,
    *,
    seed: int | Literal["evaluation", "test"] | None = None,
    deterministic: bool | None = None,
    **options: Any,
) -> Evaluation:
    """Play whole episodes, and return their scores.

    :param agent: An `Agent`, a `Run`, a run's folder, a checkpoint zip, or "hf:ORG/NAME".
    :param episodes: How many to play. The default is as many as each of the run's evaluations had.
    :param seed: Episode i is seeded with `seed + i`. "evaluation" and "test" are the run's own seeds. By default,
        the episodes are ones that the run never played.
    :param deterministic: Whether to take the likeliest actions. By default it does, except on Atari and MiniGrid.
    :param options: `which` and `trust` as in `canter.load`, `env` for another env in any form, and long flags of
        `canter eval`, such as `env_kwargs`. With `policy` and `env`, a heuristic plays in place of an agent.
    """
    from canter.agent.players import Episodes, PlayOptions, evaluate_checkpoint, for_evaluation

    refuse_unknown("canter.evaluate", options, (*CHOOSING, "policy", *Episodes.model_fields, *PlayOptions.model_fields))
    playing = PlayOptions.take(options | {"deterministic": deterministic})
    wanted = Episodes.take({"episodes": episodes, "seed": seed})
    result, first_seed = evaluate_checkpoint(for_evaluation(_choose(agent, options)), playing, wanted)
    scores = result.returns, result.lengths, result.mean_return, result.success_rate, result.mean_metrics
    return Evaluation(*scores, result.cut, result.stuck, first_seed, str(result))


@api_call()
def record_video(
    agent: "Agent | PathLike | None" = None,
    path: PathLike | None = None,
    n_timesteps: int | None = None,
    *,
    seed: int = 0,
    **options: Any,
) -> Path:
    """Record an agent as it plays, and return the video's path.

    :param agent: An `Agent`, a `Run`, a run's folder, a checkpoint zip, or "hf:ORG/NAME".
    :param path: The .gif or .mp4 file to write. The default is a GIF in the run's videos folder.
    :param n_timesteps: The env steps to play. The default makes 10 seconds of video.
    :param seed: Episode i is seeded with `seed + i`.
    :param options: Those of `canter.evaluate`. `all_checkpoints=True` records the numbered checkpoints and the final
        model in turn, and `verbose=0` prints nothing.
    """
    from canter.agent.playback import Playback, in_order_of_learning, play_checkpoints
    from canter.agent.players import PlayOptions

    refuse_unknown("canter.record_video", options, (*CHOOSING, "policy", *VIDEO_OPTIONS, *PlayOptions.model_fields))
    video = _output(path, ".gif", ".mp4")
    playing = PlayOptions.take(dict(options))
    playback = Playback.take(options | {"n_timesteps": n_timesteps, "seed": seed, "lists_episodes": False})
    if playback.all_checkpoints and not isinstance(agent, str | os.PathLike):
        raise CanterError("all_checkpoints needs a run.")
    checkpoints = [first := _choose(agent, options)]
    if playback.all_checkpoints:
        checkpoints = in_order_of_learning(
            first, lambda each: trusted_if_own(_choose(each, options | {"which": None}), agent)
        )
    prepare_output(video := video or playback.usual_video(first, ".gif"))
    play_checkpoints(checkpoints, [video], False, playing, playback)
    return video


@api_call()
def export(
    agent: "Agent | PathLike",
    path: PathLike | None = None,
    *,
    policy_only: bool = False,
    verbose: int = 1,
    **options: Any,
) -> Path:
    """Write an agent as an ONNX file, which takes the unwrapped env's observation. Returns the file's path.

    :param agent: An `Agent`, a `Run`, a run's folder, a checkpoint zip, or "hf:ORG/NAME".
    :param path: The .onnx file to write. By default it goes beside the checkpoint.
    :param policy_only: Leave the run's `env_wrapper` out, for an env that you wrap yourself.
    :param verbose: 1 prints the file's inputs and outputs, and how to use them. 0 prints nothing.
    :param options: `which`, `trust`, `env`, `gym_packages` and `conf_file`, as in `canter.evaluate`.
    """
    refuse_unknown("canter.export", options, CHOOSING)
    output, checkpoint = _output(path, ".onnx"), _choose(agent, options)

    from canter.agent.export.summary import export_to

    return export_to(checkpoint, output, policy_only, print if verbose else lambda _: None)


def _output(path: PathLike | None, *suffixes: str) -> Path | None:
    if path is not None and not (isinstance(path, str | os.PathLike) and Path(path).suffix.lower() in suffixes):
        raise CanterError(f"path should be a file name that ends in {' or '.join(suffixes)}, not '{path}'.")
    return None if path is None else expand_home(path)


def _choose(agent: object, options: dict[str, Any]) -> "Checkpoint":
    """Return the checkpoint that an agent in any form stands for, on the env that the options ask for."""
    from canter.agent import Agent
    from canter.agent.players import checkpoint_of, heuristic_checkpoint

    which, env, trust, packages, config = map(options.get, CHOOSING)
    packages = [packages] if isinstance(packages, str) else list(packages or ())
    if config:
        read_python_config(expand_home(config))
    if options.get("policy") is not None:
        if agent is not None or env is None:
            raise CanterError("a policy plays in place of an agent, and needs env.")
        spec = RunSpec.of_env(name_of_env(env), gym_packages=packages)
        return heuristic_checkpoint(spec, name_of_policy(options["policy"]))
    is_zip = isinstance(agent, str | os.PathLike) and resolve_run_path(expand_home(agent)).is_file()
    if which is not None and (is_zip or isinstance(agent, Agent)):
        raise CanterError("which chooses among a run's checkpoints, and this is one agent. Pass the run.")
    checkpoint = checkpoint_of(agent) if isinstance(agent, Agent) else open_run(agent, which, packages, bool(trust))
    return dataclasses.replace(checkpoint, spec=on_env(checkpoint.spec, env))
