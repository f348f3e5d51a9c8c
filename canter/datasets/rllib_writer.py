"""Writes episodes as RLlib's JSON lines: one episode on each line, in plain lists."""

import contextlib
import json
import re
import time
from pathlib import Path
from typing import Any

import numpy as np
import orjson

from canter.common.files import writing
from canter.common.spaces import RawSpaces, is_nested, join_columns, nest
from canter.datasets.episodes import Episode

LARGEST_FILE = 64 * 2**20
IDS_PER_WORKER = 10**9


class RllibWriter:
    """Each writer makes its own files, so any number of them can share a folder. No file is held open."""

    def __init__(self, folder: Path, spaces: RawSpaces, header: dict[str, Any], flatten_actions: bool) -> None:
        self._folder, self._spaces = folder.absolute(), spaces
        self._is_flat = flatten_actions and is_nested(spaces.action)
        # The header is not written by orjson, which would write an infinite argument as null.
        self._header = json.dumps(header | ({"action_layout": "flat"} if self._is_flat else {}), separators=(",", ":"))
        self._file: Path | None = None
        self._worker = self._files = self._episodes = self._size = 0

    def add(self, episode: Episode) -> None:
        with writing(self._file or self._folder):
            if self._file is None or self._size >= LARGEST_FILE:
                self._file, self._size = self._new_file(), 0
            line = self._line(episode)
            with self._file.open("ab", buffering=0) as file:
                try:
                    if file.write(line) < len(line):
                        raise OSError("the disk took only a part of an episode")
                except BaseException:
                    file.truncate(self._size)
                    raise
        self._size, self._episodes = self._size + len(line), self._episodes + 1

    def _new_file(self) -> Path:
        if self._file is None:
            taken = (re.search(r"_worker-(\d{1,6})_", path.name) for path in self._folder.iterdir())
            self._worker = max((int(match[1]) + 1 for match in taken if match), default=0)
        while True:
            name = f"output-{time.strftime('%Y-%m-%d_%H-%M-%S')}_worker-{self._worker}_{self._files}.json"
            with contextlib.suppress(FileExistsError):
                (self._folder / name).touch(exist_ok=False)
                self._files += 1
                return self._folder / name
            self._worker += 1

    def _line(self, episode: Episode) -> bytes:
        steps = len(episode.rewards)
        observations, actions = self._spaces
        is_last = np.arange(steps) == steps - 1
        # RLlib takes every key for a column, and leaves only the dicts in `infos` alone. So the header goes there.
        batch = {
            "type": "SampleBatch",
            "infos": [{"canter": orjson.Fragment(self._header)}, *[{}] * (steps - 1)],
            "obs": nest(observations, [column[:-1] for column in episode.observations]),
            "new_obs": nest(observations, [column[1:] for column in episode.observations]),
            "actions": join_columns(episode.actions) if self._is_flat else nest(actions, episode.actions),
            "rewards": episode.rewards,
            "terminateds": is_last & episode.terminated,
            "truncateds": is_last & (not episode.terminated),
            "eps_id": np.full(steps, self._worker * IDS_PER_WORKER + self._episodes),
            "t": np.arange(steps),
        }
        options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS | orjson.OPT_APPEND_NEWLINE
        return orjson.dumps(batch, np.ndarray.tolist, options)
