"""`--skillset`: skills as the policy's actions or, with `look_ahead`, as its exploration."""

import copy
import hashlib
from collections.abc import Callable
from typing import Any

from gymnasium import spaces
from stable_baselines3 import HerReplayBuffer

from canter.agent.evaluation import isolated_seed
from canter.agent.hooks import AgentHooks, ExportPlan
from canter.algos.arguments import with_defaults
from canter.algos.registry import find_algo
from canter.algos.spaces.actions import BoxActions
from canter.algos.spaces.wrapper import AdaptSpaces
from canter.common.errors import CanterError, SettingError
from canter.common.reading import Archive
from canter.common.spaces import is_nested
from canter.config.features import Feature
from canter.config.spec import RunSpec
from canter.skills.discounting import discount_by_length
from canter.skills.replay_buffer import SkillHerBuffer
from canter.skills.runner import SkillRunner
from canter.skills.skill_set import with_skills
from canter.skills.wrappers import ChooseSkills, CountPrimitiveSteps, gamma_per_env_step, skill_actions
from canter.training.context import RunContext
from canter.training.hooks import TrainingHooks
from canter.wrappers.base import Env

MEMBER = "canter/skills.npz"


class SkillController:
    """Runs the skill that the policy chose until it ends, and then asks the policy again."""

    def __init__(self, runner: SkillRunner) -> None:
        self._runner = runner

    @property
    def active_skill(self) -> str | None:
        return self._runner.active.name if self._runner.active else None

    def reset(self) -> None:
        self._runner.cancel()

    def act(self, observation: Any, decide: Callable[[], Any]) -> Any:
        if not self._runner.goes_on(observation):
            self._runner.choose(decide(), observation)
        return self._runner.act(observation)


class SkillsFeature(Feature, AgentHooks, TrainingHooks):
    def load(self, spec: RunSpec, source: RunSpec | None) -> RunSpec:
        if source and source.chooses_skills and spec.skillset == source.skillset and not spec.look_ahead:
            return spec.model_copy(update={"skills": source.skills})  # the skills that the agent learned with
        return with_skills(spec)

    def prepare(self, spec: RunSpec) -> RunSpec:
        if spec.skillset:
            _check_settings(spec)
        elif spec.algo == "skill_dqn" or spec.look_ahead or spec.commit_for:
            setting = "look_ahead" if spec.look_ahead else "commit_for"
            name = spec.algo if spec.algo == "skill_dqn" else setting
            raise SettingError(name, f"{name} needs skills. Add --skillset, with a YAML file or pick_place.")
        return spec

    def wrap_training_env(self, spec: RunSpec, env: Env) -> Env:
        return ChooseSkills(env, spec) if spec.chooses_skills else env

    def fit_to_env(self, context: RunContext) -> None:
        """Try each skill on a random observation, so that a skill that does not fit fails before the run starts."""
        spec = context.spec
        if spec.skills is None:
            return
        runner = SkillRunner(spec.skills, spec.commit_for, context.spaces.action)
        space = copy.deepcopy(context.spaces.observation)
        space.seed(0)
        with isolated_seed(0):
            for number in range(len(runner.skills)):
                observation = space.sample()
                runner.choose(number, observation)
                runner.act(observation)

    def before_model(self, context: RunContext) -> None:
        spec = context.spec
        if spec.look_ahead:
            from canter.skills.look_ahead import LookAhead  # SciPy is slow to import

            _check_spaces_for_look_ahead(spec, context.eval_envs[0])
            with isolated_seed(0):
                context.explorers.append(LookAhead(spec, context.spaces))
        elif spec.chooses_skills:
            context.envs = CountPrimitiveSteps(context.envs)
            arguments = with_defaults(spec)
            if arguments.get("replay_buffer_class") is HerReplayBuffer:
                given = arguments["replay_buffer_kwargs"] or {}
                context.model_arguments |= {
                    "replay_buffer_class": SkillHerBuffer,
                    "replay_buffer_kwargs": given | {"commit_for": spec.commit_for, "gamma": arguments["gamma"]},
                }

    def attach(self, context: RunContext) -> None:
        if isinstance(context.envs, CountPrimitiveSteps):
            context.envs.model = context.model
            if gamma_per_env_step(context.spec) < 1:
                discount_by_length(context.model)

    def policy_actions(self, spec: RunSpec, actions: spaces.Space[Any]) -> spaces.Space[Any]:
        return skill_actions(spec) if spec.chooses_skills else actions

    def controller(self, spec: RunSpec, actions: spaces.Space[Any]) -> SkillController | None:
        if spec.skills and spec.chooses_skills:
            return SkillController(SkillRunner(spec.skills, spec.commit_for, actions))
        return None

    def plan_export(self, spec: RunSpec, plan: ExportPlan) -> None:
        if spec.chooses_skills:
            raise CanterError("an agent that chooses skills cannot be exported, since skills run Python functions.")

    def members(self, spec: RunSpec) -> dict[str, bytes]:
        return {MEMBER: spec.skills.content} if spec.skills else {}

    def restore(self, spec: RunSpec, archive: Archive) -> RunSpec:
        if spec.skills is None:
            return spec
        content = archive.nested(MEMBER).getvalue()
        if hashlib.sha256(content).hexdigest() != spec.skills.sha256:
            raise ValueError("its skills are not those that it was trained with")
        return spec.model_copy(update={"skills": spec.skills.model_copy(update={"content": content})})


def _check_settings(spec: RunSpec) -> None:
    algo = find_algo(spec.algo)
    if spec.look_ahead and not (algo.off_policy and spaces.Box in algo.action_spaces):
        raise SettingError("look_ahead", f"look_ahead explores for an actor such as ddpg, td3 or sac, not {spec.algo}.")
    if not spec.look_ahead and not (algo.action_adapter or spaces.Discrete in algo.action_spaces):
        advice = "Add --look-ahead, or use skill_ddpg or skill_dqn."
        raise SettingError("skillset", f"{spec.algo} cannot choose among skills. {advice}")
    conflicts = {
        "--teleop": spec.teleop,
        "a dataset": spec.dataset,
        "masks": algo.masked,
        "ars": algo.searches_weights,
        "asynchronous workers": spec.algo == "a3c",
        "frame_stack": spec.look_ahead and (spec.frame_stack or 1) > 1,
        "an encoder": spec.look_ahead
        and spec.is_encoded,  # the skills' models are fitted to the env's own observations
        "a vec_env_wrapper": spec.look_ahead and spec.vec_env_wrapper,
    }
    for name, is_given in conflicts.items():
        if is_given:
            subject = "look_ahead does" if spec.look_ahead else "skills do"
            raise SettingError("skillset", f"{subject} not work with {name}.")


def _check_spaces_for_look_ahead(spec: RunSpec, env: Env) -> None:
    adapted = AdaptSpaces(env, spec)
    actions = adapted.action_adapter
    is_unbounded = isinstance(actions, BoxActions) and actions.is_stretched.any()
    if is_unbounded or is_nested(actions.raw) or not adapted.observation_adapter.changes_nothing:
        needs = "a bounded Box of actions, and observations that SB3 reads as they are"
        raise SettingError("look_ahead", f"look_ahead needs {needs}. Those of {spec.env_id} are not.")
