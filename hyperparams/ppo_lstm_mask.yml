# ppo_lstm_mask's presets. docs/configuration.md explains the keys, and the comment beside each entry.
# ppo_lstm_mask needs an env with action_masks(), which few envs have.

default:  # unmeasured
  n_timesteps: 1_000_000

SensorTasking-v0:  # unmeasured: ppo's values
  n_timesteps: 100_000
  n_envs: 8
  eval_episodes: 100
  eval_freq: 20_000
  normalize: true
  batch_size: 256
  gamma: 0.95
  learning_rate: lin_1e-3
  policy_kwargs: {lstm_hidden_size: 64, net_arch: {pi: [64], vf: [64]}}

# Toy text
Taxi-v4:  # unmeasured: ppo_mask's values, in fewer steps
  n_timesteps: 200_000
  eval_episodes: 50
  eval_freq: 50_000
  n_envs: 16
  env_wrapper: [canter.wrappers.ActionMaskFromInfo]
  normalize: {norm_obs: false}
  batch_size: 256
  ent_coef: 0.03
  gamma: 0.95
  learning_rate: 0.002
  n_epochs: 5
  n_steps: 64
  policy_kwargs: {lstm_hidden_size: 64, net_arch: {pi: [64], vf: [64]}}
