# qrdqn's presets. docs/configuration.md explains the keys, and the comment beside each entry.
# Values marked zoo were published by RL Baselines3 Zoo 2.9.2 (MIT licence). SB3's defaults are left out.

default:  # unmeasured, zoo
  n_timesteps: 1_000_000

# Classic control
CartPole-v1:  # measured, zoo
  n_timesteps: 50_000
  batch_size: 64
  buffer_size: 100_000
  exploration_final_eps: 0.04
  exploration_fraction: 0.16
  gradient_steps: 128
  learning_rate: 0.0023
  learning_starts: 1000
  target_update_interval: 10
  train_freq: 256
  policy_kwargs: {net_arch: [256, 256], n_quantiles: 10}
MountainCar-v0:  # unmeasured, zoo
  n_timesteps: 120_000
  batch_size: 128
  buffer_size: 10_000
  exploration_final_eps: 0.07
  exploration_fraction: 0.2
  gamma: 0.98
  gradient_steps: 8
  learning_rate: 0.004
  learning_starts: 1000
  target_update_interval: 600
  train_freq: 16
  policy_kwargs: {net_arch: [256, 256], n_quantiles: 25}
Acrobot-v1: &acrobot  # measured
  n_timesteps: 100_000
  n_envs: 4
  batch_size: 128
  buffer_size: 100_000
  exploration_final_eps: 0.05
  exploration_fraction: 0.15
  gradient_steps: 8
  learning_rate: lin_1e-3
  learning_starts: 2000
  n_steps: 5
  target_update_interval: 500
  train_freq: 8
  policy_kwargs: {net_arch: [128, 128], n_quantiles: 10}

# Toy text
FrozenLake-v1: &toytext  # measured
  eval_episodes: 50
  n_timesteps: 50_000
  n_envs: 4
  batch_size: 128
  buffer_size: 100_000
  exploration_fraction: 0.3
  learning_rate: 0.001
  learning_starts: 1000
  target_update_interval: 500
  train_freq: 2
  policy_kwargs: {n_quantiles: 10}
CliffWalking-v1:  # measured
  <<: *toytext
  gamma: 0.95
  env_kwargs: {max_episode_steps: 200}
Blackjack-v1:  # measured
  <<: *toytext
  n_timesteps: 20_000
  env_wrapper: [gymnasium.wrappers.FlattenObservation]

# Box2D
LunarLander-v3:  # measured
  <<: *acrobot
  n_timesteps: 300_000
  exploration_final_eps: 0.03
  exploration_fraction: 0.1
  gamma: 0.995
  n_steps: 8

# Atari
atari:  # unmeasured, zoo
  n_timesteps: 10_000_000
  policy: CnnPolicy
  env_wrapper:
    - stable_baselines3.common.atari_wrappers.AtariWrapper
  frame_stack: 4
  exploration_fraction: 0.025
  learning_starts: 50_000
  env_kwargs: {frameskip: 1}  # AtariWrapper skips frames, and ALE/*-v5 would skip them again
