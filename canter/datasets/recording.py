"""Records steps as episodes, and opens the writer for `--record`."""

import contextlib
import copy
import json
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec

from canter.common.errors import CanterError
from canter.common.files import MINARI, expand_home, prepare_output
from canter.common.finite import check_finite
from canter.common.spaces import LEAF_SPACES, Leaf, RawSpaces, describe, leaves_of
from canter.config.credentials import SECRET, hide_secrets
from canter.config.spec import RunSpec
from canter.config.typed_values import to_data
from canter.datasets import minari_store
from canter.datasets.checks import DatasetCheck
from canter.datasets.dataset import read_episodes
from canter.datasets.episodes import Episode, header_of
from canter.datasets.minari_writer import MinariWriter
from canter.datasets.rllib_writer import RllibWriter
from canter.datasets.sources import files_in, sources_in
from canter.vec_env.monitor import monitor_of
from canter.wrappers.base import Env, Reset, Step, Wrapper

# In a step's `info`: the action that a person gave in place of the one that was sent.
MANUAL_ACTION = "manual_action"
Writer = MinariWriter | RllibWriter


def open_writer(
    output: str, spec: RunSpec, env: Env, flatten_actions: bool = False, recorded_in: RunSpec | None = None
) -> Writer:
    """Open a dataset for adding episodes. Any data that it already holds must fit the env.

    :param output: A folder of JSON lines, or `minari:ID`.
    :param flatten_actions: Whether to write nested actions as flat rows.
    :param recorded_in: The spec for the header, if the episodes come from another env than `spec`'s.
    """
    spec = recorded_in or spec
    spaces, header = RawSpaces.of(env), header_of(spec)
    for leaf in (*leaves_of(spaces.observation), *leaves_of(spaces.action)):
        if not isinstance(leaf.space, LEAF_SPACES):
            raise CanterError(f"a dataset holds only numbers, and {spec.env_id} has the space {describe(leaf.space)}.")
    if output.startswith(MINARI):
        if flatten_actions:
            raise CanterError("Minari stores actions nested. Leave --flatten-actions out.")
        folder = minari_store.folder_of(output)
        if minari_store.is_minari(folder) and (notes := _check_existing_data([folder], spec, env)):
            raise CanterError(f"a Minari dataset states one env for all its episodes. {notes[0]} Choose another id.")
        return MinariWriter(output, spaces, header, None if recorded_in else _recoverable_env_spec(spec, env))
    folder = expand_home(output)
    if minari_store.is_minari(folder):
        raise CanterError(f"{folder} is a Minari dataset. To add to it, name it as {MINARI}ID.")
    prepare_output(folder / "episodes")
    _check_existing_data(files_in(folder), spec, env)
    return RllibWriter(folder, spaces, header, flatten_actions)


def _recoverable_env_spec(spec: RunSpec, env: Env) -> EnvSpec | None:
    """The spec for Minari's `recover_environment`, or None if that would make another env or store a secret."""
    made = monitor_of(env).env.spec
    if not (made and isinstance(made.entry_point, str)) or spec.env_wrapper or spec.is_encoded:
        return None
    with contextlib.suppress(TypeError, ValueError):  # JSON cannot hold them
        arguments = [made.kwargs, *(wrapper.kwargs for wrapper in made.additional_wrappers)]
        as_json = json.loads(json.dumps(arguments))
        # A secret that came from a variable may have any name, and only the spec knows it.
        if as_json == hide_secrets(to_data(arguments), "env_kwargs", {}) and SECRET not in json.dumps(spec.env_kwargs):
            return made
    return None


def _check_existing_data(paths: list[Path], spec: RunSpec, env: Env) -> list[str]:
    """Check the first episode in `paths` against the env, and return the notes about it."""
    lenient, notes = spec.model_copy(update={"actions_normalized": True}), list[str]()
    try:
        next(read_episodes(sources_in(paths), DatasetCheck.of(lenient, env, notes.append)), None)
    except CanterError as error:
        raise CanterError(f"cannot add to the data that is there. {error} Choose another place.") from None
    return notes


class EpisodeRecorder:
    def __init__(self, writer: Writer, env: Env) -> None:
        self._writer = writer
        self._observed, self._acted = leaves_of(env.observation_space), leaves_of(env.action_space)
        self._observations: list[list[np.ndarray]] = []
        self._actions: list[list[np.ndarray]] = []
        self._rewards: list[float] = []
        self.episodes = self.steps = 0  # written so far

    @property
    def has_begun(self) -> bool:
        return bool(self._observations)

    def begin(self, observation: Any) -> None:
        """Start an episode, and drop any steps that were not written."""
        self._observations, self._actions, self._rewards = [_copies(self._observed, observation)], [], []

    def add(self, action: Any, step: Step) -> None:
        observation, reward, terminated, truncated, _ = step
        self._observations.append(_copies(self._observed, observation))
        self._actions.append(_copies(self._acted, action))
        self._rewards.append(float(reward))
        if terminated or truncated:
            self.end(bool(terminated))

    def end(self, terminated: bool = False) -> None:
        observations, actions, rewards = self._observations, self._actions, np.array(self._rewards)
        self._observations, self._actions, self._rewards = [], [], []
        if len(rewards):
            seen, taken = ([np.stack(column) for column in zip(*rows, strict=True)] for rows in (observations, actions))
            for field, columns in (("observation", seen), ("action", taken), ("reward", [rewards])):
                for column in columns:
                    check_finite(f"recorded {field}", column)
            self._writer.add(Episode(seen, taken, rewards, terminated))
            self.episodes, self.steps = self.episodes + 1, self.steps + len(rewards)


class RecordEpisodes(Wrapper):
    """Records each episode when it ends. It goes outside the spec's wrappers, before stacking and normalisation."""

    def __init__(self, env: Env, writer: Writer) -> None:
        super().__init__(env)
        self.recorder = EpisodeRecorder(copy.copy(writer), env)  # the copy writes a file of its own

    def end_recorded_episode(self) -> None:
        """Store the episode so far as truncated. An evaluation calls this when it cuts an endless episode."""
        self.recorder.end()

    def reset(self, **kwargs: Any) -> Reset:
        observation, info = self.env.reset(**kwargs)
        self.recorder.begin(observation)
        return observation, info

    def step(self, action: Any) -> Step:
        sent = copy.deepcopy(action)  # an env may change it in place
        step = self.env.step(action)
        self.recorder.add(step[4].get(MANUAL_ACTION, sent), step)
        return step


def _copies(leaves: list[Leaf], value: Any) -> list[np.ndarray]:
    return [np.array(leaf.of(value), leaf.space.dtype).reshape(leaf.space.shape) for leaf in leaves]
