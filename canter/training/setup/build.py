"""Builds what a spec describes: its callbacks, its envs and its model."""

import contextlib
import functools
import sys
from collections.abc import Sequence

from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import DummyVecEnv

from canter.agent.wrapper_statistics import lost_statistics
from canter.algos.auto.choice import resolve
from canter.algos.build import policy_choice
from canter.algos.build.fit import check_fit
from canter.algos.build.model import build_model
from canter.algos.build.network_options import fit_network_options
from canter.algos.build.overruled import with_usable_recency_bias
from canter.algos.spaces.actions import REACH, BoxActions
from canter.algos.spaces.wrapper import AdaptSpaces
from canter.common.errors import CanterError, SettingError
from canter.common.spaces import RawSpaces, space_mismatch
from canter.config.callback_objects import as_callback
from canter.config.classes import instantiate
from canter.config.env_forms import is_env_object
from canter.config.features import Wrap, features_of
from canter.config.own_code import own_code
from canter.config.spec import RunSpec
from canter.datasets.recording import RecordEpisodes, open_writer
from canter.training import ars_workers
from canter.training.context import RunContext
from canter.training.evaluation.shared_env import SharedEnv
from canter.training.fine_tuning.freezing import freeze_layers
from canter.training.fine_tuning.inherited import fit_inherited_policy, fit_inherited_settings
from canter.training.hooks import TrainingHooks
from canter.training.setup.asymmetric_critic import fit_asymmetric_critic
from canter.training.setup.checks import about_few_updates, about_learning_nothing, checked_settings
from canter.training.setup.env_objects import fit_to_env_objects, refuse_copies, shares_its_env
from canter.training.setup.envs import like_a_training_env, policy_env, wrap_for_training
from canter.training.setup.mirror import find_mirror
from canter.training.setup.threads import compute_threads
from canter.training.setup.vec_env_choice import resolve_vec_env
from canter.training.setup.vector_envs import check_single_env, fit_to_factory, open_batch, share_statistics
from canter.vec_env import cluster
from canter.vec_env.memory import EnvMemory, check_workers_fit
from canter.vec_env.native.batch import Batch
from canter.vec_env.native.views import Row
from canter.vec_env.single import make_env
from canter.vec_env.training_envs import for_workers, make_native_envs, make_training_envs
from canter.wrappers.base import Env


def build_run(context: RunContext, callback_objects: Sequence[BaseCallback] = ()) -> list[TrainingHooks]:
    """Fill in the context until its model is ready to learn. Returns the features that take part in the run."""
    fit_to_env_objects(context)
    eval_arguments = fit_to_factory(context)
    spec = context.spec = checked_settings(context.spec)
    check_single_env(spec)
    refuse_copies(spec)
    if context.outputs.record_folder and not spec.teleop:
        raise CanterError("--record-folder needs --teleop.")
    features = features_of(spec, TrainingHooks)
    _connect_to_cluster(context, callback_objects)
    for feature in features:
        feature.before_envs(context)
    context.callbacks += [instantiate("callback", call, BaseCallback, secrets=spec.secrets) for call in spec.callback]  # type: ignore[type-abstract]
    context.callbacks += map(as_callback, callback_objects)

    with contextlib.ExitStack() as eval_cleanup:
        # The evaluation envs come first, so that a mistake shows itself in this process and not in a worker.
        memory = EnvMemory("n_eval_envs", spec.n_eval_envs)
        while len(context.eval_envs) < spec.n_eval_envs:
            env = make_env(spec.for_evaluation(), **eval_arguments)
            context.eval_envs.append(memory.count(eval_cleanup.enter_context(env)))
        batch = open_batch(context, context.cleanup)
        for feature in features:
            feature.fit_to_env(context)
        adapted = _fit_policy(context, is_batch=batch is not None)
        mirror = find_mirror(context)
        recorder = _recorder(context)
        must_stay = bool(context.callbacks or batch)
        context.spec, notes = resolve_vec_env(context.spec, context.eval_envs[0], must_stay)
        context.notes += notes
        check_workers_fit(_count_workers(context.spec), memory.first_env_bytes)
        _check_statistics(context)
        close_eval_envs = eval_cleanup.pop_all()
    is_shared = shares_its_env(spec) and context.only_env is None
    if is_shared:
        context.only_env = SharedEnv(context.eval_envs[0], spec.seeds.train)
    if batch or not is_shared:  # or else the training envs close it
        context.cleanup.enter_context(close_eval_envs)
    _make_training_envs(context, batch, recorder, adapted)

    spec = fit_inherited_policy(context.spec, context.envs)
    spec = policy_choice.fit_extractor(spec, context.envs.observation_space)
    spec, notes = fit_network_options(spec, context.envs.observation_space, context.keeps_policy)
    context.notes += notes
    context.spec, about_the_engine = resolve(spec, context.envs.observation_space, context.envs.action_space)
    context.notes.insert(0, about_the_engine)
    context.notes += about_learning_nothing(context.spec, "This run") + about_few_updates(context.spec)
    context.cleanup.enter_context(compute_threads(context.spec))
    for feature in features:
        feature.before_model(context)
    context.model = build_model(
        context.spec, context.envs, bool(context.callbacks), context.model_arguments, context.explorers, mirror
    )
    context.spec, notes = with_usable_recency_bias(context.spec, context.model)
    context.notes += notes
    freeze_layers(context)
    for feature in features:
        feature.attach(context)
    return features


def _connect_to_cluster(context: RunContext, callback_objects: Sequence[BaseCallback]) -> None:
    spec, outputs = context.spec, context.outputs
    if outputs.ray and (spec.vec_env == "ray" or spec.learners):
        code = own_code([spec], outputs.python_config, callback_objects)
        context.cleanup.enter_context(cluster.connection(outputs.ray, [code]))
    elif outputs.ray and not context.is_resumed:
        raise CanterError("--ray needs --vec-env ray, --learners or -optimize.")


def _fit_policy(context: RunContext, is_batch: bool) -> AdaptSpaces:
    """Settle the policy, and the settings that depend on the env's spaces. Returns the env as the policy sees it."""
    spec, observations = context.spec, context.spaces.observation
    env = policy_env(spec, context.eval_envs[0])
    check_fit(spec, env)
    spec = fit_inherited_settings(spec, env)
    if not context.keeps_policy:
        spec, notes = policy_choice.choose_policy(spec, env)
        context.notes += notes
    spec, notes = policy_choice.fit_to_policy(spec, env)
    context.notes += notes
    if not (context.keeps_policy or spec.init_from):
        spec = policy_choice.with_images_unscaled(spec, observations)
        spec = policy_choice.with_choices_unscaled(spec, observations)
    if spec.asymmetric_critic:
        with like_a_training_env(context) as training_env:
            spec, notes = fit_asymmetric_critic(spec, training_env, is_batch)
        context.notes += notes
    context.spec, adapted = spec, AdaptSpaces(env, spec)
    if isinstance(adapted.action_adapter, BoxActions) and adapted.action_adapter.is_stretched.any():
        context.notes.append(
            f"Actions: {spec.algo} needs bounds, so where one is missing it tries values near 0 or near the other "
            f"bound, up to {REACH:,} away. Give the env's actions bounds to change that."
        )
    return adapted


def _recorder(context: RunContext) -> Wrap | None:
    """The wrapper that adds a training env's episodes to the dataset of `--record`."""
    spec, recording = context.spec, context.recording
    if recording is None:
        return None
    if spec.vec_env == "ray":
        raise CanterError("--record does not work with --vec-env ray.")
    if ars_workers.has_workers(spec):
        raise CanterError("--record does not work with n_envs above 1.")
    writer = open_writer(recording.output, spec, context.eval_envs[0], recording.flatten_actions)
    return functools.partial(RecordEpisodes, writer=writer)


def _count_workers(spec: RunSpec) -> int:
    """The processes that will hold training envs on this machine, besides the run's own."""
    if spec.vec_env == "subproc" or ars_workers.has_workers(spec):
        return spec.n_envs
    if spec.vec_env == "split":
        return min(spec.env_processes or spec.n_envs, spec.n_envs) - 1
    return 0


def _check_statistics(context: RunContext) -> None:
    """Refuse a wrapper whose running statistics cannot be saved. Stored weights need it, so they only get a warning."""
    spec = context.spec
    loss = lost_statistics(spec.for_evaluation(), context.eval_envs[0])
    if not loss and is_env_object(spec.env) and not shares_its_env(spec):
        with make_env(spec) as env:
            loss = lost_statistics(spec, env)
    if loss:
        if not context.keeps_policy or loss.setting in context.spec.user_settings:
            raise SettingError(loss.setting, loss.refusal)
        print(loss.warning, file=sys.stderr)


def _make_training_envs(context: RunContext, batch: Batch | None, recorder: Wrap | None, expected: Env) -> None:
    spec, shared = context.spec, context.only_env
    wrap = functools.partial(wrap_for_training, for_workers(spec), recorder=recorder)
    if batch:
        envs = make_native_envs(spec, batch, wrap, shared.lend if isinstance(shared, SharedEnv) else None)
    else:
        count = 1 if ars_workers.has_workers(spec) else spec.n_envs
        envs = make_training_envs(spec, count, wrap, shared, context.worker_class)
    context.envs = envs
    context.cleanup.callback(envs.close)
    spaces = RawSpaces(envs.get_attr("observation_space", 0)[0], envs.get_attr("action_space", 0)[0])
    if misfit := space_mismatch(spaces, expected):
        if spec.vec_env == "native" and not spec.eval_env:
            raise CanterError(f"the vector form of {spec.env_id} differs from the single one: {misfit}.")
        name = "eval_env" if spec.eval_env else "eval_env_kwargs"
        raise SettingError(name, f"{name} must leave the env's spaces as they are in training.")
    if shared is None and isinstance(envs.unwrapped, DummyVecEnv):
        _refuse_same_env(spec, [*context.eval_envs, *envs.unwrapped.envs[: 1 if batch else None]])
    if context.given_normalizer:
        share_statistics(context.given_normalizer, envs)


def _refuse_same_env(spec: RunSpec, envs: Sequence[Env]) -> None:
    """A factory such as `lambda: env` would let evaluation, or other training envs, step in one env's episodes."""
    bare = [env.unwrapped for env in envs]
    if len({id(env.batch.layers[-1] if isinstance(env, Row) else env) for env in bare}) < len(bare):
        raise CanterError(
            f"{spec.env_id} returns the same env each time. Have it make a new one, or pass the env itself."
        )
