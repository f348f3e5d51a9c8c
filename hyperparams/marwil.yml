# marwil's presets. docs/configuration.md explains the keys, and the source that stands beside each entry.
# A step is one update.

default: &default  # untuned
  n_timesteps: 10_000
  eval_freq: 1000
  eval_episodes: 10
  normalize: true
  learning_rate: lin_1e-3
  policy_kwargs: {net_arch: [128, 128]}
