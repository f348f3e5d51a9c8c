"""Puts together what a spec describes: its envs, its model and its callbacks."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.callbacks import BaseCallback

from canter.algos.arguments import constructor_arguments
from canter.algos.engine_choice import resolve
from canter.algos.fit import check_fit, check_single_env
from canter.algos.model import build_model
from canter.algos.registry import find_algo
from canter.config.classes import instantiate
from canter.config.spec import RunSpec
from canter.errors import SettingError
from canter.pipeline.single import make_env
from canter.pipeline.training_envs import make_training_envs
from canter.pipeline.vector import RawSpaces, misfit_spaces
from canter.training.env_choice import resolve_vec_env
from canter.training.lending import Lender
from canter.training.threads import compute_threads
from canter.wrappers.base import Env


@dataclass(frozen=True)
class Rig:
    spec: RunSpec  # resolved
    explanation: str  # of what `auto` chose
    model: BaseAlgorithm
    callbacks: list[BaseCallback]
    eval_envs: list[Env]
    lender: Lender | None  # with `single_env`

    @property
    def spaces(self) -> RawSpaces:
        return RawSpaces(self.eval_envs[0].observation_space, self.eval_envs[0].action_space)


def has_candidate_workers(spec: RunSpec) -> bool:
    return find_algo(spec.algo).searches_weights and spec.n_envs > 1


def assemble(spec: RunSpec, live_callbacks: Sequence[BaseCallback], cleanup: contextlib.ExitStack) -> Rig:
    """`cleanup` closes every env."""
    constructor_arguments(spec)
    check_single_env(spec)
    callbacks = [*(instantiate("callback", call, BaseCallback) for call in spec.callback), *live_callbacks]  # type: ignore[type-abstract]
    with contextlib.ExitStack() as eval_cleanup:
        # These first: a mistake shows itself here, and not in a worker process.
        eval_envs = [eval_cleanup.enter_context(make_env(spec.for_evaluation())) for _ in range(spec.n_eval_envs)]
        check_fit(spec, eval_envs[0])
        spec, about_envs = resolve_vec_env(spec, eval_envs[0], bool(callbacks))
        owner = eval_cleanup.pop_all()
    lender = Lender(eval_envs[0]) if spec.single_env else None
    if lender is None:  # or else the training envs close it
        cleanup.enter_context(owner)
    envs = make_training_envs(spec, 1 if has_candidate_workers(spec) else spec.n_envs, lender)
    cleanup.callback(envs.close)
    trained_on = RawSpaces(*(envs.get_attr(f"{role}_space", 0)[0] for role in RawSpaces._fields))
    if misfit_spaces(trained_on, eval_envs[0]):
        raise SettingError("eval_env_kwargs", "eval_env_kwargs must leave the env's spaces as they are in training.")
    spec, explanation = resolve(spec, envs.observation_space, envs.action_space)
    cleanup.enter_context(compute_threads(spec))
    model = build_model(spec, envs, bool(callbacks))
    return Rig(spec, "\n".join([explanation, *about_envs]), model, callbacks, eval_envs, lender)
