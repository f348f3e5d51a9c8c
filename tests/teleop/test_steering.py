"""In an env that takes commands, the person steers and the agent walks."""

import numpy as np
from harness import small_spec, train_in
from windows import press, tap, until

from canter.envs.quadruped.env import Quadruped


def test_keys_give_the_commands_and_the_agent_the_motors_actions(drive, tmp_path, monkeypatch):
    spec = small_spec(env="QuadrupedBullet-v0", n_timesteps=8, env_kwargs={"max_episode_steps": 5}, eval_episodes=0)
    run, steps, step = train_in(tmp_path, spec).run.path, [], Quadruped.step
    monkeypatch.setattr(
        Quadruped, "step", lambda env, action: steps.append((env.command, action, env._steps)) or step(env, action)
    )

    def script():
        yield from until(lambda _: steps)
        press("up"), press("d"), press("left")
        yield from until(lambda shown: shown.action is not None and shown.action.tolist() == [1, -1, 1])
        tap("q")

    assert drive(script, "teleop", run)[0] == 0
    assert steps[0][0] == (0, 0, 0)
    np.testing.assert_allclose(steps[-1][0], [0.5**0.5, -(0.5**0.5), 1])
    assert steps[-1][1].shape == (12,)
    assert max(count for *_, count in steps) > 5  # no time limit


def test_steering_needs_a_run(cli):
    assert "you steer a trained agent" in cli("teleop", "--env", "QuadrupedBullet-v0")[2]
