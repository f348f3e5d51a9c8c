"""Joins envs into a VecEnv. An `EnvGroup` steps its envs in turn, and `GroupedVecEnv` steps groups in parallel."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from stable_baselines3.common.env_util import unwrap_wrapper
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from canter.vec_env.memory import EnvMemory
from canter.vec_env.monitor import RunMonitor
from canter.wrappers.base import Env, Wrapper

MakeEnv = Callable[[], Env]
Call = tuple[str, tuple[Any, ...]]  # a method of a group, and its arguments
IMMUTABLE_TYPES = {float, int, bool, str, type(None), np.float32, np.float64, np.int64, np.bool_}


class EnvGroup(DummyVecEnv):
    """A DummyVecEnv that copies less."""

    def __init__(self, make_env: MakeEnv, count: int, on_this_machine: int | None = None) -> None:
        """Make `count` envs. The memory check uses `on_this_machine`, which counts other groups' envs too."""
        memory = EnvMemory("n_envs", on_this_machine or count)
        with contextlib.ExitStack() as cleanup:
            super().__init__([lambda: memory.count(cleanup.enter_context(contextlib.closing(make_env())))] * count)
            self._cleanup = cleanup.pop_all()
        self._monitors: list[Any] = [unwrap_wrapper(env, RunMonitor) for env in self.envs]

    def step_wait(self) -> VecEnvStepReturn:
        rewards, dones, infos = np.empty(self.num_envs, np.float32), np.zeros(self.num_envs, bool), []
        buffer = self.buf_obs.get(None)  # type: ignore[call-overload] # None for a Dict space
        for index, env in enumerate(self.envs):
            observation, rewards[index], terminated, truncated, info = env.step(self.actions[index])
            # An env may later change the objects that it returned.
            info = dict(info) if IMMUTABLE_TYPES.issuperset(map(type, info.values())) else _copied(info)
            info["TimeLimit.truncated"] = truncated and not terminated
            if terminated or truncated:
                dones[index], info["terminal_observation"] = True, copy.deepcopy(observation)
                observation, self.reset_infos[index] = env.reset()
                # An episode that a wrapper ended is logged by that reset.
                if (monitor := self._monitors[index]) and (episode := monitor.pop_episode()):
                    info.setdefault("episode", episode)
            infos.append(info)
            if buffer is None:
                self._save_obs(index, observation)
            else:
                buffer[index] = observation
        return self._obs_from_buf() if buffer is None else buffer.copy(), rewards, dones, infos

    def close(self) -> None:
        self._cleanup.close()  # every env, even if one of them raises

    def answer(self, call: Call) -> Any:
        return getattr(self, call[0])(*call[1])

    def work_until(self, is_called: Callable[[], bool]) -> None:
        """A hook for a worker's own work, until `is_called()` says that the next call has arrived."""

    def _describe(self) -> tuple[int, gym.Space[Any], gym.Space[Any]]:
        return self.num_envs, self.observation_space, self.action_space

    def _reset_with(self, seeds: list[int | None], options: list[dict[str, Any]]) -> tuple[VecEnvObs, list[Any]]:
        self._seeds, self._options = seeds, options
        return self.reset(), self.reset_infos

    def _step_with(self, actions: np.ndarray) -> tuple[VecEnvObs, list[float], list[Any], dict[int, Any]]:
        """Step, and reply in a form that pickles quickly: the envs that are done are the keys of `reset_infos`."""
        observations, rewards, dones, infos = self.step(actions)
        reset_infos = {index: self.reset_infos[index] for index in dones.nonzero()[0].tolist()}
        return observations, rewards.tolist(), infos, reset_infos

    def _env_method_at(self, name: str, args: Any, kwargs: Any, indices: list[int]) -> list[Any]:
        return self.env_method(name, *args, indices=indices, **kwargs)


class WorkerEnvGroup(EnvGroup):
    """A group in a worker process. It also seeds that process's global random generators."""

    def _reset_with(self, seeds: list[int | None], options: list[dict[str, Any]]) -> tuple[VecEnvObs, list[Any]]:
        if seeds[0] is not None:
            set_random_seed(seeds[0])
        return super()._reset_with(seeds, options)


class Remote(Protocol):
    """A connection to a group, wherever the group runs."""

    def send(self, call: Call, /) -> None: ...

    def recv(self) -> Any: ...


class InProcessRemote:
    """A `Remote` for a group in this process. It does the work in `recv`, when the other groups have started."""

    def __init__(self, group: EnvGroup) -> None:
        self._group = group

    def send(self, call: Call) -> None:
        self._call = call

    def recv(self) -> Any:
        return self._group.answer(self._call)


class GroupedVecEnv(VecEnv):
    """A VecEnv made of several groups. A step is one message to each group, and one reply."""

    def __init__(self, remotes: Sequence[Remote], cleanup: contextlib.ExitStack) -> None:
        """Take over `cleanup`, which closes the groups, once all of them have answered."""
        self.remotes = remotes
        counts, observation_spaces, action_spaces = zip(*self.ask(("_describe", ()) for _ in remotes), strict=True)
        self._ranks = [slice(*edges) for edges in itertools.pairwise([0, *itertools.accumulate(counts)])]
        super().__init__(sum(counts), observation_spaces[0], action_spaces[0])
        self._cleanup = cleanup.pop_all()

    def reset(self) -> VecEnvObs:
        replies = self.ask(("_reset_with", (self._seeds[ranks], self._options[ranks])) for ranks in self._ranks)
        self.reset_infos = [info for _, infos in replies for info in infos]
        self._reset_seeds()
        self._reset_options()
        return _concatenate([observations for observations, _ in replies])

    def step_async(self, actions: np.ndarray) -> None:
        for remote, ranks in zip(self.remotes, self._ranks, strict=True):
            remote.send(("_step_with", (actions[ranks],)))

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, infos, ended = zip(*[remote.recv() for remote in self.remotes], strict=True)
        dones = np.zeros(self.num_envs, bool)
        for ranks, reset_infos in zip(self._ranks, ended, strict=True):
            for index, info in reset_infos.items():
                dones[ranks.start + index], self.reset_infos[ranks.start + index] = True, info
        return _concatenate(observations), np.concatenate(rewards, dtype=np.float32), dones, [*itertools.chain(*infos)]

    def close(self) -> None:
        self._cleanup.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        return [*itertools.chain(*self.ask(("get_images", ()) for _ in self.remotes))]

    def has_attr(self, attr_name: str) -> bool:
        """Check without fetching the attribute, which for a method would pickle its whole env."""
        return all(self.env_method("has_wrapper_attr", attr_name))

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self._ask_envs("get_attr", indices, attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._ask_envs("set_attr", indices, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        if method_name == "action_masks" and indices is None and not (args or kwargs):  # at every step, so in parallel
            return [*itertools.chain(*self.ask(("env_method", (method_name,)) for _ in self.remotes))]
        return self._ask_envs("_env_method_at", indices, method_name, args, kwargs)

    def env_is_wrapped(self, wrapper_class: type[Wrapper], indices: VecEnvIndices = None) -> list[bool]:
        return self._ask_envs("env_is_wrapped", indices, wrapper_class)

    def ask(self, calls: Iterable[Call]) -> list[Any]:
        """Send one call to each group, and return their replies."""
        for remote, call in zip(self.remotes, calls, strict=True):
            remote.send(call)
        return [remote.recv() for remote in self.remotes]

    def _ask_envs(self, method: str, indices: VecEnvIndices, *arguments: Any) -> list[Any]:
        """Call `method` on the groups that hold `indices`. It takes indices last, and returns one item for each."""
        wanted = [range(self.num_envs)[rank] for rank in self._get_indices(indices)]
        answers: dict[int, Any] = {}
        for remote, ranks in zip(self.remotes, self._ranks, strict=True):
            if own := [rank for rank in wanted if ranks.start <= rank < ranks.stop]:
                remote.send((method, (*arguments, [rank - ranks.start for rank in own])))
                answers.update(zip(own, remote.recv() or (), strict=False))
        return [answers.get(rank) for rank in wanted]


def _copied(info: dict[str, Any]) -> dict[str, Any]:
    """Copy as `deepcopy` does, but faster where the values are numbers and arrays, such as action masks."""
    copies = dict(info)
    for key, value in info.items():
        if type(value) is np.ndarray and not value.dtype.hasobject:
            copies[key] = value.copy("K")
        elif type(value) not in IMMUTABLE_TYPES:
            return copy.deepcopy(info)
    return copies


def _concatenate(batches: Sequence[Any]) -> VecEnvObs:
    if isinstance(batches[0], dict):
        return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}
    return np.concatenate(batches)
