"""Canter's own Gymnasium envs, and the lookup of others. Nothing in this package imports torch or JAX."""

import gymnasium as gym

from canter.envs.quiet_bullet import quiet_pybullet

# The entries of each env's observation that are velocities.
VELOCITIES = {
    "CartPole-v1": [1, 3],
    "MountainCar-v0": [1],
    "MountainCarContinuous-v0": [1],
    "Pendulum-v1": [2],
    "LunarLander-v3": [2, 3, 5],
    "LunarLanderContinuous-v3": [2, 3, 5],
}
GRIPPER_TASKS = {"PickPlace": 50, "Reach": 20, "Grasp": 20, "Transfer": 20, "Stack": 50}  # and their time limits


def register_envs() -> None:
    quiet_pybullet()
    gym.register("AidaBullet-v0", "canter.envs.aida.env:AidaEnv", max_episode_steps=1000)
    gym.register("DriveBullet-v0", "canter.envs.drive.env:DriveEnv", max_episode_steps=1000)
    gym.register("SensorTasking-v0", "canter.envs.sensor.env:SensorTaskingEnv", max_episode_steps=480)
    for task, steps in GRIPPER_TASKS.items():
        gym.register(f"{task}Bullet-v0", f"canter.envs.gripper.env:{task}", max_episode_steps=steps)
    seen_only = {"camera": "rgb", "camera_size": 32, "state": "robot", "reward": "dense"}
    gym.register("PointBullet-v0", "canter.envs.gripper.env:Point", max_episode_steps=10, kwargs=seen_only)
    for base, hidden in VELOCITIES.items():
        env_id = base.replace("-v", "NoVel-v")
        if env_id not in gym.registry:  # RL Zoo registers the same envs
            gym.register(env_id, "canter.envs.no_velocity:make", kwargs={"base": base, "hidden": hidden})
