"""An env of EnvPool as a `Batch`. Canter does not import EnvPool."""

from typing import Any

import numpy as np

from canter.common.patching import replaced
from canter.vec_env.native.batch import LOST_LIFE, BatchStep, Info, map_arrays, stack_rows
from canter.vec_env.native.gymnasium_batch import GymnasiumBatch


class EnvPoolBatch(GymnasiumBatch):
    notes = ("EnvPool takes its seed when it is made, so the run's seed does not choose the episodes.",)

    def __init__(self, env: Any, name: str, is_borrowed: bool) -> None:
        super().__init__(env, name, is_borrowed)
        config = self.bare.config
        self._clips, self._ends_lives = config.get("reward_clip", False), config.get("episodic_life", False)
        self.has_own_scores = self._clips or self._ends_lives

    def _single_spaces(self) -> tuple[Any, Any]:
        is_old = not hasattr(self.env, "single_observation_space")
        return (self.env.observation_space, self.env.action_space) if is_old else super()._single_spaces()

    def _reset(self, seed: int | None, options: Info | None) -> Any:
        return super()._reset(None, options) if len(self.layers) > 1 else self._copied(self.env.reset()[0])

    def _step(self, actions: Any) -> BatchStep:
        step = super()._step(actions)
        infos = step.infos or []
        for row in step.last_observations if self._ends_lives else ():
            infos[row][LOST_LIFE] = not (infos[row]["terminated"] or step.truncated[row])
        return step._replace(scores=np.array([info["reward"] for info in infos], float)) if self._clips else step

    def _reset_some(self, mask: np.ndarray, actions: Any) -> tuple[Any, Any]:
        """Step only the envs that ended, which resets them. EnvPool's `reset` would start a new game at a lost life."""

        def reset(**_: Any) -> tuple[Any, Info]:
            rows = np.flatnonzero(mask).astype(np.int32)
            ignored = self.bare.action_space.sample()
            observations, *_rest, info = self.bare.step(stack_rows([ignored] * len(rows)), rows)

            def among_all(array: np.ndarray) -> np.ndarray:
                whole = np.zeros((self.num_envs, *array.shape[1:]), array.dtype)
                whole[info["env_id"]] = array
                return whole

            return map_arrays(among_all, observations), {}

        if len(self.layers) == 1:
            return reset()
        with replaced(self.bare, "reset", reset):  # so that the wrappers see a partial reset
            return self._partial_reset(mask, actions)

    def render(self, row: int) -> Any:
        frames = self.bare.render(row)
        return frames if frames is None else frames[0]
