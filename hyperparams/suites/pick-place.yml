# canter benchmark pick-place --n-jobs 2 -o results/
# The three ddpg methods share one preset. It has no schedules, so plain HER's longer run also compares at equal steps.
algos:
  - {name: HER with plain noise, algo: ddpg, hyperparams: {n_timesteps: 600_000}}
  - {name: HER with look-ahead, algo: ddpg, hyperparams: {skillset: pick_place, look_ahead: true}}
  - {name: HER with parameter noise, algo: ddpg, hyperparams: {noise: adaptive-param_0.2}}
  - skill_dqn
  - {algo: skill_ddpg, hyperparams: {n_timesteps: 100_000}}
envs: [PickPlaceBullet-v0]
seeds: 3
n_timesteps: 200_000
hyperparams: {eval_freq: 20_000}
episodes: 100
score: success
