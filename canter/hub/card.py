"""Writes the model card, with the metadata that RL Zoo's cards have. A run's own text appears only as code."""

import re
import shlex
from dataclasses import dataclass
from typing import Any

import gymnasium
import numpy as np
import yaml

from canter.agent.evaluation import Evaluation
from canter.common.text import counted
from canter.config.credentials import SECRET, variable_for
from canter.config.objects import is_local
from canter.config.own_algos import is_own_algo
from canter.config.spec import RunSpec
from canter.hub.zoo_files import dump_yaml
from canter.runs.hub.download import AgentName

VIDEO = "replay.mp4"
TAGS = ("deep-reinforcement-learning", "reinforcement-learning", "stable-baselines3")


@dataclass(frozen=True)
class Card:
    repo: str
    agent: AgentName
    class_name: str
    spec: RunSpec  # the public one
    step: int
    config: dict[str, Any]
    score: Evaluation | None
    seed: int
    is_deterministic: bool
    has_video: bool
    obstacle: str | None  # why RL Zoo cannot play it
    names_canter: bool  # whether its pickles or wrappers are Canter's classes
    needs_trust: bool

    def text(self) -> str:
        env = self.spec.env_id
        parts = [
            f"---\n{yaml.safe_dump(self._metadata(), sort_keys=False, allow_unicode=True)}---",
            f"# {_code(self.class_name)} on {_code(env)}",
            f"This Stable-Baselines3 agent was trained for {self.step:,} steps, and published with Canter.",
            self._score(),
            f"[Watch it play]({VIDEO})." if self.has_video else "",
            "## Using it with Canter",
            *self._with_canter(),
            "## Using it with RL Zoo",
            *self._with_zoo(),
            "## Hyperparameters",
            _block(dump_yaml(self.config), "yaml"),
        ]
        if self.spec.env_kwargs:
            parts += ["## Environment arguments", _block(dump_yaml(self.spec.env_kwargs), "yaml")]
        return "\n\n".join(filter(None, parts)) + "\n"

    def _metadata(self) -> dict[str, Any]:
        env = self.spec.for_evaluation().env_id
        metadata: dict[str, Any] = {"library_name": "stable-baselines3", "tags": [self.spec.env_id, *TAGS]}
        if self.score:
            result = {
                "task": {"type": "reinforcement-learning", "name": "reinforcement-learning"},
                "dataset": {"name": env, "type": env},
                "metrics": [{"type": "mean_reward", "value": self._mean(), "name": "mean_reward", "verified": False}],
            }
            metadata["model-index"] = [{"name": self.class_name, "results": [result]}]
        return metadata

    def _mean(self) -> str:
        assert self.score is not None
        return f"{self.score.mean_return:.2f} +/- {np.std(self.score.returns):.2f}"

    def _score(self) -> str:
        if not self.score:
            return "It was not scored for this card."
        actions = "its likeliest actions" if self.is_deterministic else "sampled actions"
        text = f"With {actions}, its return is **{self._mean()}** (mean and standard deviation)"
        text += f" over {counted(len(self.score.episodes), 'episode')}, from seed {self.seed}."
        if self.score.is_cut:
            text += f" {sum(self.score.cut)} of them did not end, and were cut short."
        if (scored := self.spec.for_evaluation()) != self.spec:
            text += f" That is on {_code(scored.env_id)} with these arguments, which differ from those of training:"
            text += "\n\n" + _block(dump_yaml(scored.env_kwargs), "yaml")
        return text

    def _with_canter(self) -> list[str]:
        name, trust = f"hf:{self.repo}", ["--trust"] if self.needs_trust else []
        commands = [
            ["canter", "enjoy", name, "--gif", *trust],
            ["canter", "eval", name, *trust],
            ["canter", "pull", name],
        ]
        load = f"import canter\n\nagent = canter.load({name!r}{', trust=True' if trust else ''})"
        commands = commands[-1:] if is_local(self.spec.env) else commands
        parts = [_block("\n".join(map(shlex.join, commands)), "sh"), _block(load, "python")]
        if trust:
            parts.append("Opening it with `--trust` runs code that is stored in it.")
        if is_own_algo(self.spec.algo):
            parts.append(f"Its algorithm is {_code(self.spec.algo_name)}, which does not come with Canter.")
        if is_local(self.spec.env):
            parts.append("Its env was a Python object, which is not stored. Call `agent.act` in your own env.")
        elif self.spec.gym_packages or ":" in self.spec.env:
            parts.append(f"Its env, {_code(self.spec.env)}, does not come with this repository.")
        if withheld := sorted(_markers_in(self.spec.model_dump(exclude={"callback", "skills"}))):
            parts.append("These arguments were secrets or local paths. Give your own in the environment variables:")
            parts.append("\n".join(f"- {_code(name)}: {_code(variable_for(name))}" for name in withheld))
        return parts

    def _with_zoo(self) -> list[str]:
        if self.obstacle:
            return [
                f"RL Zoo cannot play this agent, since {self.obstacle}. Its `enjoy` stops with an error at `args.yml`."
            ]
        (owner, name), module = self.repo.split("/"), self.spec.env.rpartition(":")[0]
        flags = ["--algo", self.agent.algo, "--env", self.spec.env_id, "-f", "logs"]
        packages = [*self.spec.gym_packages, *filter(None, [module, _registering_module(self.spec.env_id)])]
        pull = ["python", "-m", "rl_zoo3.load_from_hub", *flags, "-orga", owner, "-name", name]
        enjoy = ["python", "-m", "rl_zoo3.enjoy", *flags, *(["--gym-packages", *packages] if packages else [])]
        needs = "Canter must be installed too, since the agent uses its classes." if self.names_canter else ""
        return [_block(f"{shlex.join(pull)}\n{shlex.join(enjoy)}", "sh"), needs]


def _registering_module(env_id: str) -> str | None:
    """RL Zoo knows Canter's own envs only once their package is imported."""
    found = gymnasium.registry.get(env_id)
    return "canter.envs" if found and str(found.entry_point).startswith("canter.") else None


def _markers_in(data: Any) -> set[str]:
    if isinstance(data, dict) and SECRET in data:
        return {data[SECRET]["name"]}
    parts = data.values() if isinstance(data, dict) else data if isinstance(data, list) else ()
    return {name for part in parts for name in _markers_in(part)}


def _fence(text: str, least: int) -> str:
    """Return more backticks than the text has in a row, so that it cannot end its own quoting."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    fence, space = _fence(text, 1), " " if "`" in text else ""
    return f"{fence}{space}{' '.join(text.split())}{space}{fence}"


def _block(text: str, language: str) -> str:
    return f"{_fence(text, 3)}{language}\n{text.rstrip()}\n{_fence(text, 3)}"
