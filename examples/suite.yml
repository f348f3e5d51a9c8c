# The suite of docs/paper.md: how many epochs does PPO need, and how does it compare with A2C?
algos:
  - {algo: ppo, grid: {n_epochs: [1, 4, 16]}}
  - a2c
envs:
  - CartPole-v1
  - Acrobot-v1
  - {env: LunarLander-v3, name: Windy LunarLander, env_kwargs: {enable_wind: true}}
seeds: 5
n_timesteps: {CartPole-v1: 50_000, Acrobot-v1: 100_000, Windy LunarLander: 100_000}
references: {CartPole-v1: [25, 475], Acrobot-v1: [-500, -100], Windy LunarLander: [-320, 200]}
