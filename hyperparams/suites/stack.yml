# canter benchmark stack --n-jobs 2 -o results/
algos:
  - {name: HER with look-ahead, algo: ddpg, hyperparams: {skillset: stack, look_ahead: true}}
envs: [StackBullet-v0]
seeds: 3
episodes: 100
score: success
