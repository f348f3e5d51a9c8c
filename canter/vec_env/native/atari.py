"""`--vec-env native` for Atari: ale-py's `AtariVectorEnv` does the work of SB3's `AtariWrapper`, in C++.

It gives the wrapper's frames, so the agent is evaluated and played on the usual env. For that, frames are made grey
here: ale-py would take the maximum of two grey frames, where SB3 takes that of two coloured ones. Rewards are clipped
and lives are ended here too, since C++ would hide the game's true score. Episodes still start differently: ale-py draws
its own no-ops, and cannot press FIRE in one env alone after a lost life.
"""

import inspect
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec
from stable_baselines3.common.atari_wrappers import AtariWrapper, WarpFrame

from canter.common.errors import CanterError, SettingError
from canter.config.classes import find_factory, fit_to_signature
from canter.config.spec import RunSpec
from canter.config.typed_values import from_data
from canter.envs.atari_arguments import MADE_WITH
from canter.vec_env.native.batch import LOST_LIFE, BatchStep, Info, row_of
from canter.vec_env.native.gymnasium_batch import GymnasiumBatch

SHARED_ARGUMENTS = ("game", "repeat_action_probability", "full_action_space", "max_num_frames_per_episode")
REQUIRED_ARGUMENTS = {"frameskip": 1, "obs_type": "rgb"}


class AtariBatch(GymnasiumBatch):
    """An `AtariVectorEnv` of the user's own. It does not report the rewards that it clips, so it must not clip."""

    def __init__(self, env: Any, name: str, is_borrowed: bool) -> None:
        super().__init__(env, name, is_borrowed)
        made_with = getattr(self.bare, MADE_WITH, self.registration.kwargs if self.registration else None)
        if made_with is None:
            problem = "was made before Canter was imported, so it is unknown whether it clips rewards. Import it first"
        elif made_with.get("reward_clipping", True) or made_with.get("episodic_life"):
            problem = (
                "hides the game's true score. Make it with reward_clipping=False and episodic_life=False. To learn "
                "from clipped rewards and single lives, pass the game's id instead, such as PongNoFrameskip-v4"
            )
        else:
            return
        self.close()
        raise CanterError(f"this AtariVectorEnv {problem}.")


class WrappedAtariBatch(GymnasiumBatch):
    has_env_wrappers = True

    def __init__(self, registration: EnvSpec, spec: RunSpec, count: int) -> None:
        from ale_py.env import AtariEnv
        from ale_py.vector_env import AtariVectorEnv

        wrapper, arguments = _wrapper_arguments(spec), _game_arguments(registration, spec)
        self._warp = WarpFrame(AtariEnv(arguments["game"]), wrapper["screen_size"], wrapper["screen_size"])
        height, width, _ = self._warp.env.observation_space.shape or ()
        arguments |= {"img_height": height, "img_width": width, "grayscale": False, "stack_num": 1}
        skip = wrapper["frame_skip"]
        arguments |= {"frameskip": skip, "maxpool": skip > 1, "noop_max": wrapper["noop_max"]}
        env = AtariVectorEnv(num_envs=count, reward_clipping=False, num_threads=spec.env_processes or 0, **arguments)
        super().__init__(env, spec.env_id, is_borrowed=False)
        self.registration, self.has_own_scores = registration, True
        self.observation_space = self._warp.observation_space
        self._clips, self._ends_lives = wrapper["clip_reward"], wrapper["terminal_on_life_loss"]
        self._lives = np.zeros(count, int)

    def _copied(self, observations: Any, space: Any = None) -> Any:
        return super()._copied([self._warp.observation(stack[0]) for stack in observations])

    def _reset_some(self, mask: np.ndarray, actions: Any) -> tuple[Any, Any]:
        observations, infos = super()._reset_some(mask, actions)
        return self._copied(observations), infos

    def _reset(self, seed: int | None, options: Info | None) -> Any:
        observations = super()._reset(seed, options)
        self._lives[:] = [info["lives"] for info in self.reset_infos]
        return observations

    def _step(self, actions: Any) -> BatchStep:
        step = super()._step(actions)
        for row, info in enumerate(step.infos or ()):
            if row in step.last_observations:
                self._lives[row] = self.reset_infos[row]["lives"]
                continue
            if self._ends_lives and 0 < info["lives"] < self._lives[row]:
                step.terminated[row] = info[LOST_LIFE] = True
                step.last_observations[row] = row_of(step.observations, row)
            self._lives[row] = info["lives"]
        return step._replace(rewards=np.sign(step.rewards)) if self._clips else step


def _wrapper_arguments(spec: RunSpec) -> dict[str, Any]:
    if [find_factory("env_wrapper", call.path, object) for call in spec.env_wrapper] != [AtariWrapper]:
        raise SettingError(
            "env_wrapper", "with --vec-env native, an Atari game needs AtariWrapper as its only env_wrapper."
        )
    signature = inspect.signature(AtariWrapper)
    arguments = signature.bind(None, **fit_to_signature(spec.env_wrapper[0].kwargs, signature))
    arguments.apply_defaults()
    if arguments.arguments["action_repeat_probability"]:
        raise SettingError(
            "env_wrapper", "with --vec-env native, give sticky actions as env_kwargs.repeat_action_probability."
        )
    return dict(arguments.arguments)


def _game_arguments(registration: EnvSpec, spec: RunSpec) -> dict[str, Any]:
    given = {"frameskip": 4, "repeat_action_probability": 0.25} | registration.kwargs
    given |= {name: from_data(data, spec.secrets) for name, data in spec.env_kwargs.items()}
    for name, value in given.items():
        if name not in SHARED_ARGUMENTS and (name not in REQUIRED_ARGUMENTS or value != REQUIRED_ARGUMENTS[name]):
            raise SettingError(
                f"env_kwargs.{name}", f"ale-py's vector env cannot have {name}={value!r}. Leave --vec-env native out."
            )
    return {name: given[name] for name in SHARED_ARGUMENTS if given.get(name) is not None}
