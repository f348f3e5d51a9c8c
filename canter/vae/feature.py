"""`-vae` and `--random-features`: the policy sees each image's code in place of its pixels."""

import functools

from stable_baselines3.common.env_util import unwrap_wrapper

from canter.agent.hooks import AgentHooks, ExportPlan
from canter.common.reading import Archive
from canter.common.space_json import space_from_json, space_to_json
from canter.config.features import Feature, Wrap, require_settings
from canter.config.settings import ClassCall
from canter.config.spec import Encoder, RunSpec
from canter.training.context import RunContext
from canter.training.hooks import TrainingHooks
from canter.vae.file_format import to_bytes
from canter.vae.loading import checked_encoder, vae_of, with_encoder
from canter.vae.placement import is_left_out, split_wrappers_at_encoder, wrappers_in_use
from canter.vae.wrapper import EncodeObservation
from canter.vec_env.frame_tap import FrameTap
from canter.wrappers.base import Env

MEMBER = "canter/encoder.safetensors"


class VaeFeature(Feature, AgentHooks, TrainingHooks):
    def load(self, spec: RunSpec, source: RunSpec | None) -> RunSpec:
        return with_encoder(spec)

    def prepare(self, spec: RunSpec) -> RunSpec:
        if spec.is_encoded and str(spec.policy).startswith(("Cnn", "MultiInput")):  # a preset's choice for pixels
            return require_settings(spec, "an encoder turns images into vectors", policy=None)
        return spec

    def env_wrappers(self, spec: RunSpec, wrappers: list[Wrap]) -> list[Wrap]:
        if not spec.is_encoded:
            return wrappers

        def unless_left_out(call: ClassCall, wrap: Wrap, env: Env) -> Env:
            return env if is_left_out(call, spec, env.observation_space) else wrap(env)

        def encode(env: Env) -> Env:
            return EncodeObservation(FrameTap(env), functools.partial(vae_of, spec))

        before, _ = split_wrappers_at_encoder(spec)
        guarded = [functools.partial(unless_left_out, *pair) for pair in zip(before, wrappers, strict=False)]
        return [*guarded, encode, *wrappers[len(before) :]]

    def fit_to_env(self, context: RunContext) -> None:
        """Complete `spec.encoder`. Its input space is known, and random features are drawn, only once an env exists."""
        spec, env = context.spec, context.eval_envs[0]
        wrapper = unwrap_wrapper(env, EncodeObservation)
        if not isinstance(wrapper, EncodeObservation) or (spec.encoder and spec.encoder.input_space):
            return
        given = None if spec.random_features else spec.encoder
        content = given.content if given else to_bytes(wrapper.encoding.vae)
        encoder = Encoder.of(content, space_to_json(wrapper.env.observation_space))
        context.spec = spec.model_copy(update={"encoder": encoder, "env_wrapper": wrappers_in_use(spec, env)})

    def plan_export(self, spec: RunSpec, plan: ExportPlan) -> None:
        if spec.encoder:
            plan.optional_wrappers, plan.required_wrappers = split_wrappers_at_encoder(spec)
            plan.input_space = space_from_json(spec.encoder.input_space)  # type: ignore[arg-type]
            plan.modules[EncodeObservation] = lambda wrapper: wrapper.encoding
            plan.tolerance = 1e-3  # normalising magnifies the rounding errors in a code's unused entries

    def members(self, spec: RunSpec) -> dict[str, bytes]:
        return {MEMBER: spec.encoder.content} if spec.encoder else {}

    def restore(self, spec: RunSpec, archive: Archive) -> RunSpec:
        if spec.encoder is None:
            return spec
        stored = checked_encoder(archive.path, archive.member(MEMBER))
        if stored.sha256 != spec.encoder.sha256:
            raise ValueError("its encoder is not the one that it was trained with")
        return spec.model_copy(update={"encoder": spec.encoder.model_copy(update={"content": stored.content})})
