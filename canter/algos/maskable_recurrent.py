"""ppo_lstm_mask: RecurrentPPO that never takes an action which the env's `action_masks()` forbids.

Its update is RecurrentPPO's own, and its zip names the policy without masks, so that sb3-contrib can open it.
"""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib.common.maskable.utils import get_action_masks, is_masking_supported
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.utils import obs_as_tensor
from stable_baselines3.common.vec_env import VecEnv

from canter.algos.buffers.maskable_recurrent import MaskableRecurrentDictRolloutBuffer, MaskableRecurrentRolloutBuffer
from canter.algos.policies.maskable_recurrent import with_masks
from canter.algos.recurrent import RecurrentPPO
from canter.common.patching import replaced


class MaskableRecurrentPPO(RecurrentPPO):
    """It takes RecurrentPPO's arguments, and an env with Discrete or MultiDiscrete actions and `action_masks()`."""

    policy: Any
    _last_lstm_states: Any

    def predict(
        self,
        observation: Any,
        state: tuple[np.ndarray, ...] | None = None,
        episode_start: np.ndarray | None = None,
        deterministic: bool = False,
        action_masks: np.ndarray | None = None,
    ) -> Any:
        """Choose actions, and return them with the next state.

        :param observation: One observation, or one for each env.
        :param state: The state that the last call returned.
        :param episode_start: Whether each env has just been reset, which clears its state.
        :param deterministic: Whether to take the most likely actions, rather than sample them.
        :param action_masks: Which actions are valid in each env. Without them, all are.
        """
        return self.policy.predict(observation, state, episode_start, deterministic, action_masks=action_masks)

    def collect_rollouts(self, env: VecEnv, callback: BaseCallback, rollout_buffer: Any, n_rollout_steps: int) -> bool:
        """Fill the buffer. Callbacks find the local variables of RecurrentPPO's loop, and `action_masks`."""
        if not is_masking_supported(env):
            raise ValueError("MaskableRecurrentPPO needs an env with action_masks().")
        self.policy.set_training_mode(False)
        rollout_buffer.reset()
        callback.on_rollout_start()
        lstm_states = self._last_lstm_states
        for n_steps in range(n_rollout_steps):  # noqa: B007
            action_masks = get_action_masks(env)
            obs_tensor = obs_as_tensor(self._last_obs, self.device)  # type: ignore[arg-type]
            episode_starts = self._as_tensor(self._last_episode_starts)
            with torch.no_grad():
                outputs = self.policy(obs_tensor, lstm_states, episode_starts, action_masks=action_masks)
            actions, values, log_probs, lstm_states = outputs
            actions = clipped_actions = actions.cpu().numpy()
            new_obs, rewards, dones, infos = env.step(clipped_actions)
            self.num_timesteps += env.num_envs
            callback.update_locals(locals())
            if not callback.on_step():
                return False
            self._update_info_buffer(infos, dones)
            for index in dones.nonzero()[0]:
                if infos[index].get("TimeLimit.truncated") and infos[index].get("terminal_observation") is not None:
                    # A time limit ends an episode, but not what it would have earned.
                    last = self.policy.obs_to_tensor(infos[index]["terminal_observation"])[0]
                    memory = tuple(part[:, index : index + 1].contiguous() for part in lstm_states.vf)
                    rewards[index] += self.gamma * self._values(last, memory, [False]).item()
            transition = self._last_obs, actions, rewards, self._last_episode_starts, values, log_probs
            rollout_buffer.add(*transition, lstm_states=self._last_lstm_states, action_masks=action_masks)
            self._last_obs, self._last_episode_starts, self._last_lstm_states = new_obs, dones, lstm_states  # type: ignore[assignment]
        values = self._values(obs_as_tensor(new_obs, self.device), lstm_states.vf, dones)  # type: ignore[arg-type]
        rollout_buffer.compute_returns_and_advantage(last_values=values, dones=dones)
        callback.on_rollout_end()
        return True

    def _setup_model(self) -> None:
        if not isinstance(self.action_space, spaces.Discrete | spaces.MultiDiscrete):
            raise ValueError(f"masks need Discrete or MultiDiscrete actions, not {self.action_space}.")
        with replaced(self, "policy_class", with_masks(self.policy_class)):
            super()._setup_model()
        is_dict = isinstance(self.observation_space, spaces.Dict)
        kind: Any = MaskableRecurrentDictRolloutBuffer if is_dict else MaskableRecurrentRolloutBuffer
        self.rollout_buffer = kind(
            self.n_steps,
            self.observation_space,
            self.action_space,
            self.rollout_buffer.hidden_state_shape,  # type: ignore[attr-defined]
            self.device,
            gae_lambda=self.gae_lambda,
            gamma=self.gamma,
            n_envs=self.n_envs,
        )

    @torch.no_grad()
    def _values(self, observation: Any, memory: tuple[torch.Tensor, ...], starts: Any) -> Any:
        return self.policy.predict_values(observation, memory, self._as_tensor(starts))

    def _as_tensor(self, starts: Any) -> torch.Tensor:
        return torch.tensor(starts, dtype=torch.float32, device=self.device)
