"""SB3's Monitor, extended to log each named reward term and episodes that a wrapper ends."""

import contextlib
import csv
import functools
import io
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.env_util import unwrap_wrapper
from stable_baselines3.common.monitor import Monitor

from canter.common.errors import CanterError, SettingError
from canter.common.files import writing
from canter.common.spaces import is_goal_env
from canter.common.version import TERMS_FORMAT_VERSION
from canter.wrappers.base import Env, Reset, Step

TERM_PREFIX = "reward_"
REMEMBERED_EPISODES = 10_000  # SB3's Monitor would keep every one in memory
LogPaths = tuple[Path | None, Path | None]  # the monitor file, and the file of reward terms


class RunMonitor(Monitor[Any, Any]):
    """Sits below the wrappers, so it logs the env's own rewards and steps.

    It is given its files later, so that no run folder is made until the envs are known to work.
    """

    def __init__(self, env: Env, info_keywords: Sequence[str]) -> None:
        super().__init__(env)
        # The keys of an episode's last `info` that are shown beside its return.
        self.metrics = tuple(dict.fromkeys([*info_keywords, *env.metadata.get("episode_metrics", ())]))
        extras = [*self.metrics, "is_success"] if is_goal_env(env) else self.metrics
        self._columns = tuple(dict.fromkeys(["r", "l", "t", *extras]))
        self._terms: dict[str, float] = defaultdict(float)
        self._paths: LogPaths | None = (None, None)  # None inside `logging_paused`
        self._logged_steps = 0
        self._log_at_reset: Callable[[], Any] | None = None
        self._last_episode: dict[str, Any] | None = None
        self.agent_steps = 0  # in this episode, counted by `Outermost`
        self.append: Callable[[Path, str], None] = append_to_file  # a Ray worker replaces it to send the text back

    def log_episodes_to(
        self, episodes_path: Path, terms_path: Path | None = None, so_far: tuple[float, int] | None = None
    ) -> None:
        """Start new log files, or continue those that already hold `so_far`, given as (seconds, steps)."""
        self._paths = episodes_path, terms_path
        if so_far:
            self.t_start = time.time() - so_far[0]
            self.total_steps = self._logged_steps = so_far[1]
        else:
            header = {"t_start": self.t_start, "env_id": self.spec.id if self.spec else "None"}
            self.append(episodes_path, f"#{json.dumps(header)}\n{_csv_line(self._columns)}")

    @contextlib.contextmanager
    def logging_paused(self) -> Iterator[None]:
        """Neither log nor count the block's steps and episodes."""
        before = self._paths, self.total_steps
        self._paths = None
        try:
            yield
        finally:
            self._paths, self.total_steps = before

    def reset(self, **kwargs: Any) -> Reset:
        if self._log_at_reset:
            self._log_at_reset()
        self._start_episode()
        return super().reset(**kwargs)

    def _start_episode(self) -> None:
        self._terms.clear()
        self.agent_steps = 0
        for kept in (self.episode_returns, self.episode_lengths, self.episode_times):
            del kept[:-REMEMBERED_EPISODES]

    def step(self, action: Any) -> Step:
        if self.needs_reset:
            raise RuntimeError("Tried to step environment that needs reset")
        observation, reward, terminated, truncated, info = self.env.step(action)
        reward = reward if type(reward) is float else as_reward(reward)
        self.rewards.append(float(reward))
        self.total_steps += 1
        if info:
            self.add_terms(info)
        if terminated or truncated:
            self.needs_reset, info["episode"] = True, self._log(info, self._paths)
        return observation, reward, terminated, truncated, info

    def add_terms(self, info: dict[str, Any]) -> None:
        if self._paths and self._paths[1]:
            for key, value in info.items():
                if str(key).startswith(TERM_PREFIX) and (type(value) is float or isinstance(value, Real)):
                    self._terms[key] += float(value)

    def log_episode(self, score: float, length: int, last_info: dict[str, Any]) -> dict[str, Any]:
        """Log an episode of a vector env, whose steps do not pass through this Monitor."""
        self.agent_steps += length
        episode = self._write(score, length, last_info, self._paths)
        self._start_episode()
        return episode

    def drop_episode(self, length: int) -> None:
        """Forget a vector env's unfinished episode. Its steps count with the next one, so that curves keep pace."""
        self._terms.clear()
        self.agent_steps += length

    def log_unfinished_episode(self, last_info: dict[str, Any]) -> None:
        self._log(last_info, self._paths)

    def end_if_reset(self, last_info: dict[str, Any]) -> None:
        """Log the episode if the next reset reaches this Monitor. Call this when a wrapper has ended the episode.

        After a lost life in Atari, for example, the reset stops at a wrapper, and the game goes on.
        """
        self._log_at_reset = functools.partial(self._log, dict(last_info), self._paths)

    def cancel_pending_end(self) -> None:
        self._log_at_reset = None

    def pop_episode(self) -> dict[str, Any] | None:
        episode, self._last_episode = self._last_episode, None
        return episode

    def _log(self, last_info: dict[str, Any], paths: LogPaths | None) -> dict[str, Any]:
        return self._write(sum(self.rewards), len(self.rewards), last_info, paths)

    def _write(self, score: float, length: int, last_info: dict[str, Any], paths: LogPaths | None) -> dict[str, Any]:
        seconds = time.time() - self.t_start
        episode = {key: last_info[key] for key in self._columns if key in last_info}
        episode |= {"r": round(score, 6), "l": length, "t": round(seconds, 6)}
        self._log_at_reset = None
        self.episode_returns.append(score)
        self.episode_lengths.append(length)
        self.episode_times.append(seconds)
        if paths is None:
            return episode
        self._last_episode = episode
        if paths[0]:
            self._logged_steps += length
            self.append(paths[0], _csv_line(episode.get(column, "") for column in self._columns))
        if paths[1] and (self._terms or self.agent_steps != length):
            terms = {key.removeprefix(TERM_PREFIX): total for key, total in self._terms.items()}
            line = {"step": self._logged_steps, "agent_steps": self.agent_steps, "terms": terms}
            self.append(paths[1], json.dumps({"format_version": TERMS_FORMAT_VERSION} | line) + "\n")
        return episode


def as_reward(reward: Any) -> Any:
    """Return the reward as a number, unwrapping an array of size one."""
    if isinstance(reward, int | float | np.generic):
        return reward
    if reward is None or np.size(reward) != 1:
        raise CanterError(f"a reward must be one number, and the env returned {' '.join(repr(reward).split())}.")
    return float(np.asarray(reward).item())


def monitor_of(env: Env) -> RunMonitor:
    monitor = unwrap_wrapper(env, RunMonitor)
    if not isinstance(monitor, RunMonitor):
        raise SettingError("env_wrapper", "env_wrapper: each must return the env it is given, or a gym.Wrapper of it.")
    return monitor


def _csv_line(cells: Iterable[Any]) -> str:
    csv.writer(line := io.StringIO(), lineterminator="\n").writerow(cells)
    return line.getvalue()


def append_to_file(path: Path, text: str) -> None:
    with writing(path), path.open("ab") as file:
        file.write(text.encode())
