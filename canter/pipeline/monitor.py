"""The Monitor of a run's envs: SB3's, plus each named reward term summed per episode."""

import json
from collections import defaultdict
from collections.abc import Sequence
from numbers import Real
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym
from stable_baselines3.common.monitor import Monitor, ResultsWriter

from canter.algos.fit import is_goal_env

TERM_PREFIX = "reward_"
TERMS_FORMAT_VERSION = 1  # canter.runs.curves reads them


class RunMonitor(Monitor[Any, Any]):
    """It gets its files later, so that no run folder is made until the envs are known to work."""

    def __init__(self, env: gym.Env[Any, Any], info_keywords: Sequence[str]) -> None:
        super().__init__(env)
        self._columns = tuple(
            dict.fromkeys([*info_keywords, *episode_metrics(env), *["is_success"] * is_goal_env(env)])
        )
        self._terms: dict[str, float] = defaultdict(float)
        self._episodes_file: ResultsWriter | None = None
        self._terms_path: Path | None = None

    def log_episodes_to(self, monitor_path: Path, terms_path: Path | None = None) -> None:
        header: dict[str, Any] = {"t_start": self.t_start, "env_id": self.spec.id if self.spec else "None"}
        self._episodes_file = ResultsWriter(str(monitor_path), header, extra_keys=self._columns)
        self._terms_path = terms_path

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        self._terms.clear()
        return super().reset(**kwargs)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = super().step(action)
        if self._terms_path:
            for key, value in info.items():
                if str(key).startswith(TERM_PREFIX) and (type(value) is float or isinstance(value, Real)):
                    self._terms[key] += float(value)
        if terminated or truncated:
            info["episode"] |= {key: info[key] for key in self._columns if key in info}
            self._write(info["episode"])
        return observation, reward, terminated, truncated, info

    def close(self) -> None:
        super().close()
        if self._episodes_file:
            self._episodes_file.close()

    def _write(self, episode: dict[str, Any]) -> None:
        if self._episodes_file:
            self._episodes_file.write_row(episode)
        if self._terms_path and self._terms:
            terms = {key.removeprefix(TERM_PREFIX): total for key, total in self._terms.items()}
            with self._terms_path.open("a") as file:
                print(
                    json.dumps({"format_version": TERMS_FORMAT_VERSION, "step": self.total_steps, "terms": terms}),
                    file=file,
                )


def episode_metrics(env: gym.Env[Any, Any]) -> tuple[str, ...]:
    """The keys of an episode's last `info` that its env wants shown beside the return."""
    return tuple(env.metadata.get("episode_metrics", ()))
