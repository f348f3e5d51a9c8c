# xqc's presets. docs/configuration.md explains the keys, and the comment beside each entry.
# They are sized for a CPU. `-conf xqc-published` has the published size.

default:  # unmeasured
  n_timesteps: 100_000
  batch_size: 128
  eval_freq: 10_000
  gradient_steps: 8
  learning_rate: lin_1e-3
  tau: 0.01
  train_freq: 8
  policy_kwargs: {net_arch: [128, 128, 128, 128]}

# Classic control
Pendulum-v1:  # unmeasured
  n_timesteps: 10_000
  batch_size: 64
  eval_freq: 2000
  gamma: 0.98
  gradient_steps: 1
  learning_rate: 0.002
  learning_starts: 500
  tau: 0.02
  policy_kwargs: {net_arch: [64, 64]}
