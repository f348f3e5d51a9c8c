# a3c's presets. docs/configuration.md explains the keys, and the comment beside each entry.
# n_envs counts the worker processes, and --workers sets it.

default: &default  # unmeasured
  n_timesteps: 1_000_000
  n_envs: 2
  normalize: true
  gae_lambda: 0.95
  learning_rate: lin_0.0005
  policy_kwargs: {embedding_size: 64, lstm_hidden_size: 64}

CartPoleNoVel-v1: &cartpole  # measured
  <<: *default
  n_timesteps: 300_000  # most runs need a sixth of this, but some are slow to learn to use the LSTM
  eval_freq: 15_000
  eval_episodes: 10
  gamma: 0.98
  learning_rate: lin_0.001
  max_grad_norm: 10
  n_steps: 32

CartPole-v1:  # measured
  <<: *cartpole
  n_timesteps: 100_000
Acrobot-v1:  # measured
  <<: *default
  n_timesteps: 250_000
  gae_lambda: 1
  learning_rate: 0.0003
  max_grad_norm: 10
  n_steps: 16
  vf_coef: 0.05
  policy_kwargs: {embedding_size: 64, lstm_hidden_size: 64, net_arch: {pi: [], vf: [64]}}
LunarLander-v3:  # measured
  <<: *cartpole
  n_timesteps: 400_000
  eval_freq: 40_000
  gamma: 0.99
Pendulum-v1:  # measured
  <<: *cartpole
  n_timesteps: 250_000
  gae_lambda: 0.9
  gamma: 0.9
  learning_rate: lin_0.0015
  policy_kwargs: {embedding_size: 64, lstm_hidden_size: 64, log_std_init: -0.3}

InvertedPendulumBulletEnv-v0:  # measured
  <<: *default
  n_timesteps: 150_000
  eval_freq: 15_000
  gamma: 0.98
  learning_rate: lin_0.001
  max_grad_norm: 10
  n_steps: 32
  policy_kwargs: {embedding_size: 64, lstm_hidden_size: 64, log_std_init: -0.5}
