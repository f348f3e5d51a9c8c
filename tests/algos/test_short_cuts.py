"""The short cuts outside the engine's updates give way to the user's own code."""

import meddling
import numpy as np
import pytest
import sb3_contrib
import torch
from harness import small_spec
from meddling import Meddler
from parity import build
from pybullet_envs_gymnasium.robot_bases import Joint

from canter.algos.ars import ARS
from canter.envs import walkers
from canter.vec_env.single import make_env

CHANGES_TO_ACTING = (
    *(meddling.hook_a_module, meddling.replace_an_activation, meddling.prune_a_layer, meddling.parametrize_a_layer),
    *(meddling.patch_forward, meddling.replace_data),
)


@pytest.mark.parametrize("deed", CHANGES_TO_ACTING)
def test_ars_scores_the_policy_as_a_callback_has_changed_it(deed):
    def weights(kind):
        model = kind(
            "MlpPolicy", build("sb3", "ppo").env, 2, zero_policy=False, seed=0, policy_kwargs={"net_arch": [4]}
        )
        return model.learn(60, Meddler((deed, "training_start", 0))).weights

    if deed is meddling.prune_a_layer:  # stock ARS cannot copy a pruned policy either
        with pytest.raises(RuntimeError, match="deepcopy"):
            weights(ARS)
    else:
        torch.testing.assert_close(weights(ARS), weights(sb3_contrib.ARS), atol=1e-4, rtol=1e-3)


def test_a_walkers_patched_joints_are_called(monkeypatch):
    with make_env(small_spec(env="HopperBulletEnv-v0")) as env, monkeypatch.context() as patch:
        env.reset(seed=0)
        robot, torques = env.unwrapped.robot, []
        assert walkers._are_stock(robot.ordered_joints, walkers.DRIVING | walkers.READING_JOINTS)
        assert walkers._are_stock(robot.parts.values(), walkers.READING_PARTS)
        robot.ordered_joints[0].set_motor_torque = torques.append
        patch.setattr(Joint, "current_relative_position", lambda _: (0.25, 0.5))
        assert env.step(np.ones(3, np.float32))[0][8:14].tolist() == [0.25, 0.5] * 3
        assert len(torques) == 1
