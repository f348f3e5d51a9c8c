# skill_ddpg's presets. docs/configuration.md explains the keys, and the comment beside each entry.
# With a skill set, n_timesteps counts env steps, and train_freq counts choices of a skill.

default: &default  # unmeasured: after Agarwal, Muelling and Fragkiadaki (2019)
  n_timesteps: 500_000
  layer_norm: true
  noise: pepsnorm_0.1_0.2
  normalize: {norm_reward: false, clip_obs: 5}
  batch_size: 128
  gamma: 0.98
  learning_starts: 1000
  policy_kwargs: {net_arch: [64, 64, 64]}
  tau: 0.05

PickPlaceBullet-v0:  # measured: tuned with seed 10
  <<: *default
  n_timesteps: 100_000
  n_envs: 8
  eval_episodes: 50
  eval_freq: 20_000
  skillset: pick_place
  batch_size: 256
  buffer_size: 100_000
  gamma: 0.95
  gradient_steps: 2
  learning_rate: lin_2e-3
  policy_kwargs: {net_arch: [128, 128]}
  replay_buffer_class: HerReplayBuffer
