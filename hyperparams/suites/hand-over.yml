# canter benchmark hand-over --n-jobs 2 -o results/
# The teacher has had a fifth of td3's usual training. PPO from scratch gets twice the steps of the hand-over.
algos:
  - {name: teacher, algo: td3, hyperparams: {n_timesteps: 25_000, eval_freq: -1}}
  - {algo: marwil, data_from: teacher, data_episodes: 30}
  - {name: marwil then ppo, algo: ppo, init_from: marwil, hyperparams: {n_timesteps: 100_000, eval_freq: 10_000}}
  - {name: ppo from scratch, algo: ppo, hyperparams: {n_timesteps: 200_000, eval_freq: 20_000}}
envs: [AidaBullet-v0]
seeds: 6
episodes: 20
