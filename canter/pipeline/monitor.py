"""The Monitor of a run's envs: SB3's, plus each named reward term summed per episode."""

import contextlib
import csv
import io
import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from numbers import Real
from pathlib import Path
from typing import Any, SupportsFloat

import gymnasium as gym
from stable_baselines3.common.env_util import unwrap_wrapper
from stable_baselines3.common.monitor import Monitor

from canter.algos.fit import is_goal_env
from canter.errors import RunError

TERM_PREFIX = "reward_"
TERMS_FORMAT_VERSION = 1  # canter.runs.curves reads them
REMEMBERED_EPISODES = 10_000  # SB3's Monitor would keep every one in memory


class RunMonitor(Monitor[Any, Any]):
    """It gets its files later, so that no run folder is made until the envs are known to work."""

    def __init__(self, env: gym.Env[Any, Any], info_keywords: Sequence[str]) -> None:
        super().__init__(env)
        # The keys of an episode's last `info` that are shown beside its return.
        self.metrics = tuple(dict.fromkeys([*info_keywords, *env.metadata.get("episode_metrics", ())]))
        extras = [*self.metrics, *["is_success"] * is_goal_env(env)]
        self._columns = tuple(dict.fromkeys(["r", "l", "t", *extras]))
        self._terms: dict[str, float] = defaultdict(float)
        self._episodes_path: Path | None = None
        self._terms_path: Path | None = None
        self.append: Callable[[Path, str], None] = append_to_file  # on another machine, it sends the text home

    def log_episodes_to(
        self, episodes_path: Path, terms_path: Path | None = None, so_far: tuple[float, int] | None = None
    ) -> None:
        """`so_far` is the seconds and the steps in files that are to be continued. Others must not exist."""
        self._episodes_path, self._terms_path = episodes_path, terms_path
        if so_far:
            self.t_start, self.total_steps = time.time() - so_far[0], so_far[1]
        else:
            header = {"t_start": self.t_start, "env_id": self.spec.id if self.spec else "None"}
            self.append(episodes_path, f"#{json.dumps(header)}\n{_csv_line(self._columns)}")

    @contextlib.contextmanager
    def off_the_record(self) -> Iterator[None]:
        kept = self._episodes_path, self._terms_path, self.total_steps
        self._episodes_path = self._terms_path = None
        try:
            yield
        finally:
            self._episodes_path, self._terms_path, self.total_steps = kept

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        self._terms.clear()
        for kept in (self.episode_returns, self.episode_lengths, self.episode_times):
            del kept[:-REMEMBERED_EPISODES]
        return super().reset(**kwargs)

    def step(self, action: Any) -> tuple[Any, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = super().step(action)
        if self._terms_path:
            for key, value in info.items():
                if str(key).startswith(TERM_PREFIX) and (type(value) is float or isinstance(value, Real)):
                    self._terms[key] += float(value)
        if terminated or truncated:
            info["episode"] = {key: info[key] for key in self._columns if key in info} | info["episode"]
            self._write(info["episode"])
        return observation, reward, terminated, truncated, info

    def cut_short(self, last_info: dict[str, Any]) -> None:
        """Log an episode that the player ends."""
        totals = {"r": round(sum(self.rewards), 6), "l": len(self.rewards), "t": round(time.time() - self.t_start, 6)}
        self._write(last_info | totals)

    def _write(self, episode: dict[str, Any]) -> None:
        if self._episodes_path:
            self.append(self._episodes_path, _csv_line(episode.get(column, "") for column in self._columns))
        if self._terms_path and self._terms:
            terms = {key.removeprefix(TERM_PREFIX): total for key, total in self._terms.items()}
            line = {"format_version": TERMS_FORMAT_VERSION, "step": self.total_steps, "terms": terms}
            self.append(self._terms_path, json.dumps(line) + "\n")


def monitor_of(env: gym.Env[Any, Any]) -> RunMonitor:
    monitor = unwrap_wrapper(env, RunMonitor)
    assert isinstance(monitor, RunMonitor)
    return monitor


def _csv_line(cells: Iterable[Any]) -> str:
    csv.writer(line := io.StringIO(), lineterminator="\n").writerow(cells)
    return line.getvalue()


def append_to_file(path: Path, text: str) -> None:
    try:
        with path.open("ab") as file:
            file.write(text.encode())
    except OSError as error:
        raise RunError(f"cannot write {path}: {error.strerror}.") from None
