"""Canter's own Gymnasium envs. Nothing in this package imports torch or JAX."""

import gymnasium as gym


def register_envs() -> None:
    gym.register("AidaBullet-v0", "canter.envs.aida.env:AidaEnv", max_episode_steps=1000)
