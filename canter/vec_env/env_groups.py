"""Several envs as one VecEnv: a group that is stepped in turn, and groups that are stepped at the same time."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from stable_baselines3.common.env_util import unwrap_wrapper
from stable_baselines3.common.utils import set_random_seed
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvObs, VecEnvStepReturn

from canter.vec_env.memory import EnvMemory
from canter.vec_env.monitor import RunMonitor

MakeEnv = Callable[[], gym.Env[Any, Any]]
Call = tuple[str, tuple[Any, ...]]  # a method of a group, and its arguments
UNCHANGING = {float, int, bool, str, type(None), np.float32, np.float64, np.int64, np.bool_}


class Group(DummyVecEnv):
    """SB3's, with less copying."""

    def __init__(self, make_env: MakeEnv, count: int, on_this_machine: int | None = None) -> None:
        """`on_this_machine` counts the envs of other groups too."""
        watch = EnvMemory("n_envs", on_this_machine or count)
        with contextlib.ExitStack() as cleanup:
            super().__init__([lambda: watch.count(cleanup.enter_context(contextlib.closing(make_env())))] * count)
            self._cleanup = cleanup.pop_all()
        self._monitors: list[Any] = [unwrap_wrapper(env, RunMonitor) for env in self.envs]

    def step_wait(self) -> VecEnvStepReturn:
        rewards, dones, infos = np.empty(self.num_envs, np.float32), np.zeros(self.num_envs, bool), []
        column = self.buf_obs.get(None)  # type: ignore[call-overload]
        for index, env in enumerate(self.envs):
            observation, rewards[index], terminated, truncated, info = env.step(self.actions[index])
            # An env may go on to change what it returned.
            info = dict(info) if UNCHANGING.issuperset(map(type, info.values())) else copy.deepcopy(info)
            info["TimeLimit.truncated"] = truncated and not terminated
            if terminated or truncated:
                dones[index], info["terminal_observation"] = True, copy.deepcopy(observation)
                observation, self.reset_infos[index] = env.reset()
                # An episode that a wrapper ended is logged by that reset.
                if (monitor := self._monitors[index]) and (episode := monitor.claim_episode()):
                    info.setdefault("episode", episode)
            infos.append(info)
            if column is None:
                self._save_obs(index, observation)
            else:
                column[index] = observation
        return self._obs_from_buf() if column is None else column.copy(), rewards, dones, infos

    def close(self) -> None:
        self._cleanup.close()  # every env, even if one of them raises

    def answer(self, call: Call) -> Any:
        return getattr(self, call[0])(*call[1])

    def work_until(self, is_called: Callable[[], bool]) -> None:
        """In a worker, between calls."""

    def _describe(self) -> tuple[int, gym.Space[Any], gym.Space[Any]]:
        return self.num_envs, self.observation_space, self.action_space

    def _reset_with(self, seeds: list[int | None], options: list[dict[str, Any]]) -> tuple[VecEnvObs, list[Any]]:
        self._seeds, self._options = seeds, options
        return self.reset(), self.reset_infos

    def _step_with(self, actions: np.ndarray) -> tuple[Any, ...]:
        observations, rewards, dones, infos = self.step(actions)
        return (
            observations,
            rewards.tolist(),
            infos,
            {index: self.reset_infos[index] for index in dones.nonzero()[0].tolist()},
        )

    def _call_each(self, name: str, args: Any, kwargs: Any, indices: list[int]) -> list[Any]:
        return self.env_method(name, *args, indices=indices, **kwargs)


class WorkersGroup(Group):
    """It has its process to itself, whose global generators nothing else would seed."""

    def _reset_with(self, seeds: list[int | None], options: list[dict[str, Any]]) -> tuple[VecEnvObs, list[Any]]:
        if seeds[0] is not None:
            set_random_seed(seeds[0])
        return super()._reset_with(seeds, options)


class Remote(Protocol):
    """The way to a group."""

    def send(self, call: Call, /) -> None: ...

    def recv(self) -> Any: ...


class Nearby:
    """A group in this process. It works when it is asked for its answer, by which time the others have started."""

    def __init__(self, group: Group) -> None:
        self._group = group

    def send(self, call: Call) -> None:
        self._call = call

    def recv(self) -> Any:
        return self._group.answer(self._call)


class Groups(VecEnv):
    """A step is one message to each group, and one back."""

    def __init__(self, remotes: Sequence[Remote], cleanup: contextlib.ExitStack) -> None:
        """Once this has worked, `cleanup` is its own."""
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
        return _joined([observations for observations, _ in replies])

    def step_async(self, actions: np.ndarray) -> None:
        for remote, ranks in zip(self.remotes, self._ranks, strict=True):
            remote.send(("_step_with", (actions[ranks],)))

    def step_wait(self) -> VecEnvStepReturn:
        observations, rewards, infos, restarts = zip(*[remote.recv() for remote in self.remotes], strict=True)
        dones = np.zeros(self.num_envs, bool)
        for ranks, reset_infos in zip(self._ranks, restarts, strict=True):
            for index, info in reset_infos.items():
                dones[ranks.start + index], self.reset_infos[ranks.start + index] = True, info
        return _joined(observations), np.concatenate(rewards, dtype=np.float32), dones, [*itertools.chain(*infos)]

    def close(self) -> None:
        self._cleanup.close()

    def get_images(self) -> Sequence[np.ndarray | None]:
        return [*itertools.chain(*self.ask(("get_images", ()) for _ in self.remotes))]

    def has_attr(self, attr_name: str) -> bool:
        """Without fetching it, which for a method would pickle its whole env."""
        return all(self.env_method("has_wrapper_attr", attr_name))

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return self._ask_envs("get_attr", indices, attr_name)

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        self._ask_envs("set_attr", indices, attr_name, value)

    def env_method(self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any) -> list[Any]:
        return self._ask_envs("_call_each", indices, method_name, args, kwargs)

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper[Any, Any, Any, Any]], indices: VecEnvIndices = None
    ) -> list[bool]:
        return self._ask_envs("env_is_wrapped", indices, wrapper_class)

    def ask(self, calls: Any) -> list[Any]:
        """One call for each group."""
        for remote, call in zip(self.remotes, calls, strict=True):
            remote.send(call)
        return [remote.recv() for remote in self.remotes]

    def _ask_envs(self, method: str, indices: VecEnvIndices, *arguments: Any) -> list[Any]:
        """`method` takes indices last, and gives something for each of them."""
        wanted, answers = [range(self.num_envs)[rank] for rank in self._get_indices(indices)], dict[int, Any]()
        for remote, ranks in zip(self.remotes, self._ranks, strict=True):
            if own := [rank for rank in wanted if ranks.start <= rank < ranks.stop]:
                remote.send((method, (*arguments, [rank - ranks.start for rank in own])))
                answers.update(zip(own, remote.recv() or (), strict=False))
        return [answers.get(rank) for rank in wanted]


def _joined(batches: Sequence[Any]) -> VecEnvObs:
    if isinstance(batches[0], dict):
        return {key: np.concatenate([batch[key] for batch in batches]) for key in batches[0]}
    return np.concatenate(batches)
