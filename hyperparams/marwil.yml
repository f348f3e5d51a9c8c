# marwil's presets. docs/configuration.md explains the keys, and the comment beside each entry.
# With a dataset, a timestep is one gradient update.

default: &default  # unmeasured
  n_timesteps: 10_000
  eval_episodes: 10
  eval_freq: 1000
  normalize: true
  learning_rate: lin_1e-3
  policy_kwargs: {net_arch: [128, 128]}

SensorTasking-v0:  # measured
  <<: *default
  n_timesteps: 1000  # more would overfit a dataset of 1,000 episodes
  eval_episodes: 100
  eval_freq: 250
CartPole-v1:  # measured
  <<: *default
  n_timesteps: 4000
  eval_freq: 500
  policy_kwargs: {net_arch: [64, 64]}
AidaBullet-v0:  # measured: tuned with seed 10
  <<: *default
  n_timesteps: 5000
  eval_episodes: 5
  eval_freq: 5000
  gamma: 0.94
  learning_rate: lin_3e-3
  policy_kwargs: {net_arch: [128, 128], activation_fn: nn.ELU, log_std_init: -1}

atari:  # unmeasured
  n_timesteps: 100_000
  eval_freq: 10_000
  env_wrapper: [stable_baselines3.common.atari_wrappers.AtariWrapper]
  env_kwargs: {frameskip: 1}  # AtariWrapper skips frames, and ALE/*-v5 would skip them again
  frame_stack: 4
  batch_size: 64
  learning_rate: lin_2.5e-4
