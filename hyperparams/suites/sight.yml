# canter benchmark sight --n-jobs 2 -o results/
algos:
  - {name: fused, algo: ppo}
  - {name: state only, algo: ppo, hyperparams: {policy: StateOnlyPolicy}}
  - {policy: random}
envs: [PointBullet-v0]
seeds: 3
episodes: 200
score: success
