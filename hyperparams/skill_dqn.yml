# skill_dqn's presets. docs/configuration.md explains the keys, and the comment beside each entry.
# n_timesteps counts env steps. train_freq and target_update_interval count choices of a skill.

default: &default  # unmeasured: the values of Agarwal, Muelling and Fragkiadaki (2019)
  n_timesteps: 500_000
  prioritized_replay: true
  batch_size: 32
  buffer_size: 50_000
  exploration_final_eps: 0.002
  exploration_fraction: 0.1
  gamma: 0.98
  learning_rate: 0.001
  learning_starts: 500
  policy_kwargs: {net_arch: [64]}
  target_update_interval: 100
  train_freq: 1

PickPlaceBullet-v0:  # measured
  <<: *default
  n_timesteps: 200_000
  n_envs: 8
  eval_episodes: 50
  eval_freq: 20_000
  normalize: {norm_reward: false, clip_obs: 5}
  skillset: pick_place
