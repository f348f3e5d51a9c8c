# xqc's presets. docs/configuration.md explains the keys, and the comment beside each entry.
# They are sized for a CPU. `-conf xqc-published` has the published size.

default: &default  # unmeasured: the MuJoCo presets' recipe with one env, tuned there with seeds 10 and 11
  n_timesteps: 100_000
  eval_freq: 20_000
  normalize: {norm_reward: false, clip_obs: 5}
  recency_bias: 1
  batch_size: 128
  gradient_steps: 16
  learning_rate: lin_1e-3
  n_steps: 3
  policy_delay: 2
  tau: 0.03
  train_freq: 16
  policy_kwargs: {net_arch: [128, 128, 128, 128], balance_inputs: true}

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

# MuJoCo
Walker2d-v5: &mujoco  # measured
  <<: *default
  n_envs: 2
  train_freq: 8
Hopper-v5: *mujoco  # measured
Ant-v5: &ant  # measured
  <<: *mujoco
  gamma: 0.98
Humanoid-v5: *ant  # measured
HalfCheetah-v5:  # measured
  <<: *ant
  n_steps: 1
