# PPO with a plain Gaussian. The presets of these envs have gSDE, and hyperparameters that were tuned for it.
default: &default  # SB3's defaults, which are those of the PPO paper, with its rollout spread over four envs
  n_timesteps: 300_000
  n_envs: 4
  normalize: true
  n_steps: 512

Pendulum-v1:
  <<: *default
  n_timesteps: 100_000
  gamma: 0.9
  learning_rate: 0.001
