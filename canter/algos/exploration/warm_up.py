"""An agent that is fine-tuned fills its replay buffer itself, where SB3 would act at random."""

import numpy as np
from stable_baselines3.common.noise import ActionNoise
from stable_baselines3.common.off_policy_algorithm import OffPolicyAlgorithm


class WithoutRandomSteps(OffPolicyAlgorithm):
    """It goes before an off-policy class. Updates still wait for `learning_starts`."""

    def _sample_action(
        self, learning_starts: int, action_noise: ActionNoise | None = None, n_envs: int = 1
    ) -> tuple[np.ndarray, np.ndarray]:
        return super()._sample_action(0, action_noise, n_envs)
