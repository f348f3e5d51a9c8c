"""Canter's own Gymnasium envs, and fixes for other packages' envs. Nothing in this package imports torch or JAX."""

import gymnasium as gym

from canter.envs.atari_arguments import note_vector_env_arguments
from canter.envs.quiet_bullet import quiet_pybullet

# For each env that has a NoVel variant, the indices of the velocities in its observation.
VELOCITIES = {
    "CartPole-v1": [1, 3],
    "MountainCar-v0": [1],
    "MountainCarContinuous-v0": [1],
    "Pendulum-v1": [2],
    "LunarLander-v3": [2, 3, 5],
    "LunarLanderContinuous-v3": [2, 3, 5],
}
GRIPPER_TASKS = {"PickPlace": 50, "Reach": 20, "Grasp": 20, "Transfer": 20, "Stack": 50}  # time limits, in steps


def register_envs() -> None:
    quiet_pybullet()
    note_vector_env_arguments()
    gym.register("AidaBullet-v0", "canter.envs.aida.env:AidaEnv", max_episode_steps=1000)
    for simulator in ("Bullet", "Mujoco"):
        entry_point = f"canter.envs.quadruped.env:Quadruped{simulator}"
        gym.register(f"Quadruped{simulator}-v0", entry_point, max_episode_steps=1000)
    gym.register("DriveBullet-v0", "canter.envs.drive.env:DriveEnv", max_episode_steps=1000)
    gym.register("SensorTasking-v0", "canter.envs.sensor.env:SensorTaskingEnv", max_episode_steps=480)
    for task, steps in GRIPPER_TASKS.items():
        gym.register(f"{task}Bullet-v0", f"canter.envs.gripper.env:{task}", max_episode_steps=steps)
    from_pixels = {"camera": "rgb", "camera_size": 32, "state": "robot", "reward": "dense"}
    gym.register("PointBullet-v0", "canter.envs.gripper.env:Point", max_episode_steps=10, kwargs=from_pixels)
    for base, hidden in VELOCITIES.items():
        env_id = base.replace("-v", "NoVel-v")
        if env_id not in gym.registry:  # RL Zoo registers the same envs
            gym.register(env_id, "canter.envs.no_velocity:make", kwargs={"base": base, "hidden": hidden})
