AidaBullet-v0:
  n_timesteps: 120000
  n_envs: 4
  policy_kwargs: {net_arch: [128, 128]}
  batch_size: 128
  n_steps: 3
  train_freq: 8
  gradient_steps: 16
  overlap: true
  learning_starts: 3000
  gamma: 0.97
  tau: 0.02
  noise_type: normal
  noise_std: 0.2
default:
  n_timesteps: 1e6
