# canter benchmark parameter-noise --n-jobs 2 -o results/
# The reward is sparse and moving costs a little, so an agent that never finds the flag learns to stand still.
algos:
  - {name: Gaussian noise, algo: ddpg, hyperparams: {noise: normal_0.4}}
  - {name: Ornstein-Uhlenbeck noise, algo: ddpg, hyperparams: {noise: ou_0.4}}
  - {name: parameter noise, algo: ddpg, hyperparams: {noise: adaptive-param_0.4}}
envs: [MountainCarContinuous-v0]
seeds: 5
n_timesteps: 40_000
hyperparams:
  eval_freq: 10_000
  eval_episodes: 3
  layer_norm: true
  normalize: {norm_reward: false}
  batch_size: 128
  gradient_steps: 4
  learning_starts: 1000
  tau: 0.01
  train_freq: 8
  policy_kwargs: {net_arch: [64, 64]}
episodes: 10
