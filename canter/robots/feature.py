"""A run on a quadruped env holds a copy of its URDF, so that an edited or missing file never changes it."""

from typing import Any

from canter.agent.hooks import AgentHooks
from canter.config.features import QUADRUPEDS, Feature
from canter.config.spec import RunSpec
from canter.config.typed_values import from_data
from canter.envs.base import parse_arguments
from canter.envs.quadruped.arguments import RobotArguments
from canter.envs.quadruped.description import AIDA, Description, find_urdf, read_description
from canter.envs.quadruped.setup import Setup, setup_of
from canter.robots.summary import export_metadata, summary
from canter.training.context import RunContext
from canter.training.hooks import TrainingHooks


class RobotFeature(Feature, AgentHooks, TrainingHooks):
    def load(self, spec: RunSpec, source: RunSpec | None) -> RunSpec:
        """A new run reads the file. Only if that is missing does it take the copy in the run that it starts from."""
        robots, earlier = {}, source.robots if source else {}
        # The weights need the motors that they were trained with.
        first = [Description.model_validate(each) for each in earlier.values()][:1]
        kept = first[0].model_dump(include={"proportions"}) if first else {}
        for urdf in {_urdf(each) for each in (spec, spec.for_evaluation()) if each.env_id in QUADRUPEDS}:
            stored = Description.model_validate(earlier[urdf]) if urdf in earlier else None
            description = stored if stored and not find_urdf(urdf) else read_description(urdf)
            robots[urdf] = description.model_dump(mode="json") | kept
        return spec.model_copy(update={"robots": robots})

    def env_arguments(self, spec: RunSpec) -> dict[str, Any]:
        stored = spec.robots.get(_urdf(spec)) if spec.env_id in QUADRUPEDS else None
        return {"description": stored} if stored else {}

    def describe_env(self, spec: RunSpec) -> list[str]:
        return summary(self._setup(spec)) if spec.env_id in QUADRUPEDS else []

    def fit_to_env(self, context: RunContext) -> None:
        context.notes += [] if context.is_resumed else self.describe_env(context.spec)

    def export_metadata(self, spec: RunSpec) -> dict[str, Any]:
        return {"robot": export_metadata(self._setup(spec))} if spec.env_id in QUADRUPEDS else {}

    def _setup(self, spec: RunSpec) -> Setup:
        given = {name: from_data(data) for name, data in spec.env_kwargs.items() if name in RobotArguments.model_fields}
        return setup_of(parse_arguments(spec.env_id, RobotArguments, None, given | self.env_arguments(spec)))


def _urdf(spec: RunSpec) -> str:
    return str(from_data(spec.env_kwargs.get("urdf", AIDA)))
