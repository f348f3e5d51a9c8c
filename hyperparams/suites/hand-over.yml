# canter benchmark hand-over --n-jobs 2 -o results/
algos:
  - {name: teacher, algo: td3, hyperparams: {n_timesteps: 12_000, eval_freq: -1}}
  - {algo: marwil, data_from: teacher, data_episodes: 30}
  - {name: marwil then ppo, algo: ppo, init_from: marwil, hyperparams: {n_timesteps: 100_000, eval_freq: 10_000}}
envs: [AidaBullet-v0]
seeds: [10]
episodes: 10
