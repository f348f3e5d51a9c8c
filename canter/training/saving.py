"""Gathers the plain data that `canter.runs` stores from a live model."""

import io
import zipfile

from stable_baselines3.common.base_class import BaseAlgorithm

from canter.algos.exploration.noise import parameter_noise_of
from canter.algos.own.buffers import MEMBER, buffer_attributes, is_own_buffer
from canter.algos.saving import zip_of_model
from canter.algos.weights import check_weights
from canter.common.finite import check_finite
from canter.config.own_algos import is_own_algo
from canter.runs.checkpoint import CheckpointContent
from canter.runs.folder import RunFolder
from canter.runs.logs import log_sizes
from canter.runs.resume_checkpoint import COUNTERS, ResumeState
from canter.training.ars_limit import longest_episode
from canter.training.context import RunContext
from canter.vec_env.statistics import copy_statistics


def pack_checkpoint(context: RunContext) -> CheckpointContent:
    """The model as it is now. It can be written later, when the model has gone on learning."""
    model = context.model
    assert model.env is not None
    statistics = copy_statistics(model.env)
    check_weights(model)
    check_finite("statistic", statistics)
    return CheckpointContent(
        model_zip=zip_of_model(model, is_own_algo(context.spec.algo)),
        spec=context.spec,
        spaces=context.spaces,
        step=model.num_timesteps,
        statistics=statistics,
        exploration_rate=getattr(model, "exploration_rate", 0.0),
        longest_episode=longest_episode(model, context.spec),
    )


def pack_resume_checkpoint(context: RunContext) -> CheckpointContent:
    """The same, with whatever the user's own replay buffer keeps that its own file lacks."""
    content, buffer = pack_checkpoint(context), getattr(context.model, "replay_buffer", None)
    if not is_own_buffer(buffer):
        return content
    with zipfile.ZipFile(model_zip := io.BytesIO(content.model_zip), "a") as archive:
        archive.writestr(MEMBER, buffer_attributes(buffer))
    return content._replace(model_zip=model_zip.getvalue())


def resume_state(model: BaseAlgorithm, run: RunFolder, refill: int) -> ResumeState:
    """What a resume needs besides the checkpoint and the replay buffer."""
    noise = parameter_noise_of(model)
    return ResumeState(
        counters={name: getattr(model, name) for name in COUNTERS if hasattr(model, name)},
        recent_episodes=[{key: episode[key] for key in "rl"} for episode in model.ep_info_buffer or ()],
        recent_successes=[float(success) for success in model.ep_success_buffer or ()],
        log_sizes=log_sizes(run),
        buffer=None,
        refill=refill,
        noise_scale=noise.scale if noise else None,
    )
